"""Features that plug into a run, each in a folder behind `training.extension.Extension`."""
