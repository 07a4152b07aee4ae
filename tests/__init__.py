import os

# As in a runner. Before NumPy loads: its threads spin when tests share the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
