"""The policies that a name can stand for: a rule, random play, or a stored network."""
