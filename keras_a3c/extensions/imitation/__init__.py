"""Starting from a rule, a stored policy or a log: `--imitate` and `--load`."""
