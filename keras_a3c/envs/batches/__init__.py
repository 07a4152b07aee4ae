"""Batches of environments, with a file for each kind."""
