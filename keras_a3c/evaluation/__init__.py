"""Whole episodes and their scores: `evaluate`, `play`, and evaluation during a run. Private."""
