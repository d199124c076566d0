"""The part of `SameDiff` that shows the graph."""

from samediff.ops.namespace import Namespace


class Showing(Namespace):
    """Tables and pictures."""
