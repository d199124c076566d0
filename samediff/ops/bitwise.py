"""`sd.bitwise`."""

from samediff.ops.namespace import Namespace


class SDBitwise(Namespace):
    """Ops on the bits of integers."""
