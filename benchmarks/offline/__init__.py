"""Learning from a log alone, judged in the simulators that the logs came from."""
