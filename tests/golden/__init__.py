"""Fixed-seed golden outputs. Record them again with `python -m tests.golden.record`."""
