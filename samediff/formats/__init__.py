"""The files that graphs are written to and read from."""
