"""`sd.nn`."""

from samediff.ops.nn.activations import Activations
from samediff.ops.nn.attention import Attention
from samediff.ops.nn.layers import Layers
from samediff.ops.nn.normalisation import Normalisation
from samediff.ops.nn.padding import Padding, PadMode
from samediff.ops.nn.selection import Selection

__all__ = ["PadMode"]


class SDNN(Activations, Attention, Layers, Normalisation, Padding, Selection):
    """Activations, attention, normalisation and the layers of dense networks."""
