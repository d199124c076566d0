"""The speed suite: the same jobs timed in samediff and in its peers. See `python -m benchmarks --help`."""
