"""`sd.nn`."""

from samediff.ops.nn.activations import Activations
from samediff.ops.nn.layers import Layers

__all__: list[str] = []


class SDNN(Activations, Layers):
    """Activations and the layers of dense networks."""
