"""Imports TensorFlow in the fork server of trials, so that each trial starts without that delay.

No other process imports this module.
"""

import signal

from keras_a3c.model.backend import claim_process, import_tensorflow

signal.signal(signal.SIGINT, signal.SIG_IGN)  # the study's own process handles Ctrl-C
claim_process()
import_tensorflow()
