"""`sd.math`."""

from samediff.ops.base.values import Clipping
from samediff.ops.math.arithmetic import Arithmetic
from samediff.ops.math.combining import Combining, PartitionMode
from samediff.ops.math.functions import Functions
from samediff.ops.math.gamma import Gamma
from samediff.ops.math.matrices import Matrices
from samediff.ops.math.reductions import Reductions
from samediff.ops.math.searching import Searching
from samediff.ops.math.statistics import Statistics

__all__ = ["PartitionMode"]


class SDMath(Arithmetic, Clipping, Combining, Functions, Gamma, Matrices, Reductions, Searching, Statistics):
    """Arithmetic, elementary functions, norms, distances, statistics and matrices."""
