"""Evaluates a run's policies, chooses the best, and tests it."""
