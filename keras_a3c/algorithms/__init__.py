"""Returns, losses, and a file for each algorithm. Private.

A run reads its algorithm's defaults before TensorFlow is imported, so that a mistake is refused
at once and runners start while the trainer imports it. So these modules, except `learner`, take
`tf` from `model.backend`, which imports it on first use.
"""
