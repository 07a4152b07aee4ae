"""Returns, losses and the four update rules. Private."""
