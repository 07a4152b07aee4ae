"""Plays and scores whole episodes, for `evaluate`, `play` and training runs. Private."""
