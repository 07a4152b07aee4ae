"""The public suite, on which the defaults are judged. Run it as `python -m benchmarks.suite`."""
