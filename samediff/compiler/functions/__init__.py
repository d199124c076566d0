"""Elementary functions as expressions, written once for every target. Those not here come from the C library.

Each but `ndtr` is within 4 ulp for FLOAT and DOUBLE, whether or not the target fuses `fma`.
"""

from collections.abc import Callable

from samediff.compiler.expressions import Expr
from samediff.compiler.functions import circular, exponential, logarithmic, power, remainder

FUNCTIONS: dict[str, Callable[..., Expr]] = {
    "exp": exponential.exp,
    "expm1": exponential.expm1,
    "sinh": exponential.sinh,
    "cosh": exponential.cosh,
    "tanh": exponential.tanh,
    "sech2": exponential.sech2,
    "erf": exponential.erf,
    "erfc": exponential.erfc,
    "ndtr": exponential.ndtr,
    "log": logarithmic.log,
    "log1p": logarithmic.log1p,
    "asinh": logarithmic.asinh,
    "acosh": logarithmic.acosh,
    "atanh": logarithmic.atanh,
    "pow": power.power,
    "rem": remainder.fmod,
    "sin": circular.sin,
    "cos": circular.cos,
    "tan": circular.tan,
    "asin": circular.asin,
    "acos": circular.acos,
    "atan": circular.atan,
    "atan2": circular.atan2,
}
