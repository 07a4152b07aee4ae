"""`python -m keras_a3c`."""

import sys

from keras_a3c.cli.main import main

sys.exit(main())
