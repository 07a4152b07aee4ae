"""Limits on numbers in `info`: `--constraints` and `--episode_constraints`."""
