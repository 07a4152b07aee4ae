"""One run: its plan, the trainer's loop and its history. Private."""
