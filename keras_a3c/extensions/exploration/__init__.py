"""`--exploration_bonus`: a reward for states that have seldom been seen."""
