"""`python -m keras_a3c`."""

import os
import sys
import sysconfig

# `python -m` looks in the working directory first, where a `queue.py` would hide Python's own.
if sys.path[0] == os.getcwd() and (library := sysconfig.get_path("stdlib")) in sys.path:
    sys.path.insert(sys.path.index(library), sys.path.pop(0))

from keras_a3c.cli.main import main

sys.exit(main())
