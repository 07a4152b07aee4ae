"""The table of steps, returns, losses, replay, and a file for each algorithm. Private.

An algorithm's settings and defaults are read before TensorFlow is imported. That way `--help` and
mistakes are answered at once, and runners can start while the trainer is still importing. For that
reason these modules, except `learner`, take `tf` from `model.backend`, which imports it lazily.
"""
