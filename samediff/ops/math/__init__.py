"""`sd.math`."""

from samediff.ops.base.values import Clipping
from samediff.ops.math.arithmetic import Arithmetic
from samediff.ops.math.functions import Functions
from samediff.ops.math.reductions import Reductions

__all__: list[str] = []


class SDMath(Arithmetic, Clipping, Functions, Reductions):
    """Arithmetic, elementary functions, norms and distances."""
