"""The commands that handle many runs: `tune`, `compare` and `plot`. This package is private."""

DEFAULT_TRIALS = 30
