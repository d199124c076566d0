"""`sd.image`."""

from samediff.ops.namespace import Namespace

__all__: list[str] = []


class SDImage(Namespace):
    """The ops of `sd.image`."""
