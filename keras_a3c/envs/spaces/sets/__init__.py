"""Entries of an observation that are rows in no order, and actions that answer those rows."""
