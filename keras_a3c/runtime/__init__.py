"""Runners, and the processes, queues and supervision that keep them playing. Private."""
