"""Speed against the peers, side by side. Each module named in __main__ has `run_benchmarks()`."""
