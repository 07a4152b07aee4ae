"""The recurrent cores. `interface.py` has their base class, and each core has its own file."""
