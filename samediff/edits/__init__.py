"""Changing a graph that is already built, and telling its weights from its other constants."""
