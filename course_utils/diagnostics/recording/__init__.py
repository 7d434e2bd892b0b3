"""Hook into PyTorch and write a `Record`. Nothing here decides whether the loop is wrong."""
