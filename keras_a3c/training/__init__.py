"""Trains one run: its plan, the trainer's loop and its history. This package is private."""
