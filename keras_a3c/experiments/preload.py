"""Imported only by the process from which trials are forked, so that none imports TensorFlow."""

import signal

from keras_a3c.model.backend import claim_process, import_tensorflow

signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the study's to handle
claim_process()
import_tensorflow()
