"""`sd.random`."""

from samediff.ops.random.bits import fresh_key, unit_uniform
from samediff.ops.random.continuous import Continuous
from samediff.ops.random.discrete import Discrete

__all__ = ["SDRandom", "fresh_key", "unit_uniform"]


class SDRandom(Continuous, Discrete):
    """Random numbers, new on every run. Sizes may be symbolic, and parameters variables that broadcast to them.

    A parameter outside its range is an error if it is a number, and gives NaN if it is a variable.
    """
