"""One HTML page of evidence on a policy."""
