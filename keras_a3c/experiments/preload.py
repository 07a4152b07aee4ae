"""Imported only by the process from which trials are forked, so that none imports TensorFlow."""

from keras_a3c.model.backend import claim_process, import_tensorflow

claim_process()
import_tensorflow()
