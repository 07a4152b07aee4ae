"""Traces, compiles and converts graphs, and keeps the results in the cache."""
