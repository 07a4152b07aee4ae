"""A trained policy as a function: `Policy` and the export. Private."""
