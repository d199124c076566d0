"""Every op, checked and timed beside PyTorch. See `python -m benchmarks.catalogue --help`."""
