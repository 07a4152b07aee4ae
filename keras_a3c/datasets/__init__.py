"""Logs of steps: writing them as CSV, drawing them, and reading them to imitate."""
