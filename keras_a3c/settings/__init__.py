"""The Config, its flags, defaults and presets. Private."""
