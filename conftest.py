import os

# Whether a progress bar appears depends on the clock. Kernels that nbval starts inherit this.
os.environ["TQDM_DISABLE"] = "1"
# Tests run side by side, and torch's threads would fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
