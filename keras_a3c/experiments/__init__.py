"""Many runs at once. Private."""
