"""A run's settings: their flags, defaults and presets. Private."""
