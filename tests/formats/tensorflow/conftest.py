"""`peer/` needs TensorFlow itself, so only `make check-tensorflow` runs it."""

collect_ignore = ["peer"]
