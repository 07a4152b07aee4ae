"""An environment's spaces as named arrays, and the reading of its observations."""
