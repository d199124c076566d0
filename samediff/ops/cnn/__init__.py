"""`sd.cnn`."""

from samediff.ops.namespace import Namespace

__all__: list[str] = []


class SDCNN(Namespace):
    """The ops of `sd.cnn`."""
