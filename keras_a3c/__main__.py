"""The entry point of `python -m keras_a3c`."""

import os
import sys
import sysconfig

# `python -m` searches the working directory first, where a user's `queue.py` would hide the
# standard library's. So the working directory is moved behind the standard library.
if sys.path[0] == os.getcwd() and (stdlib := sysconfig.get_path("stdlib")) in sys.path:
    sys.path.insert(sys.path.index(stdlib), sys.path.pop(0))

from keras_a3c.cli.main import main

sys.exit(main())
