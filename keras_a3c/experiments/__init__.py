"""Many runs at once. Private."""

DEFAULT_TRIALS = 30
