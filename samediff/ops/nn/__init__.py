"""`sd.nn`."""

from samediff.ops.nn.activations import Activations
from samediff.ops.nn.layers import Layers
from samediff.ops.nn.padding import Padding, PadMode

__all__ = ["PadMode"]


class SDNN(Activations, Layers, Padding):
    """Activations and the layers of dense networks."""
