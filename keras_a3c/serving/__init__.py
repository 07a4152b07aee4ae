"""Loads, exports and serves trained policies. This package is private."""
