"""`sd.linalg`."""

from samediff.ops.namespace import Namespace

__all__: list[str] = []


class SDLinalg(Namespace):
    """The ops of `sd.linalg`."""
