"""The trainer's loop, its metrics and periodic evaluation. Private."""
