"""`sd.rnn`."""

from samediff.ops.namespace import Namespace

__all__: list[str] = []


class SDRNN(Namespace):
    """The ops of `sd.rnn`."""
