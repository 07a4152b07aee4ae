"""The recurrent cores: `interface.py`, and a file for each. Private."""
