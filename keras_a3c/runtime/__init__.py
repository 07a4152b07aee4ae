"""Runners, the weights buffer, queues and supervision. Private."""
