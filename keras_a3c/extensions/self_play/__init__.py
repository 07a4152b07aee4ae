"""Games, whose policy plays every seat and is rated by matches: `--opponent`."""
