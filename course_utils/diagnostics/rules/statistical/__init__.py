"""Rules whose evidence is how training went: its losses, steps and error against baselines."""
