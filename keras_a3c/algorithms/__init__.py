"""The table of steps, returns, losses, replay, and a file for each algorithm. Private.

An algorithm's settings and defaults are read before TensorFlow is imported, so that `--help` and
mistakes are answered at once, and runners start while the trainer imports it. So these modules,
except `learner`, take `tf` from `model.backend`, which imports it on first use.
"""
