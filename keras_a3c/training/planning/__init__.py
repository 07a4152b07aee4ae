"""Decides what a run will do, before any worker starts."""
