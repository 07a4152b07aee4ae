"""Learning from a log alone, with no environment, and the evidence on what was learned."""
