"""The run folder, checkpoints and format versions. Private."""
