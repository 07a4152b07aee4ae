"""Agents with several roles: what tells them apart, and the score of each."""
