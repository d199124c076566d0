"""Elementary functions as expressions, written once for every target. Those not here come from the C library.

Each is within 4 ulp for FLOAT and DOUBLE, whether or not the target fuses `fma`.
"""

from collections.abc import Callable

from samediff.compiler.expressions import Expr
from samediff.compiler.functions import exponential, logarithmic

FUNCTIONS: dict[str, Callable[..., Expr]] = {
    "exp": exponential.exp,
    "expm1": exponential.expm1,
    "sinh": exponential.sinh,
    "cosh": exponential.cosh,
    "tanh": exponential.tanh,
    "log": logarithmic.log,
    "log1p": logarithmic.log1p,
    "asinh": logarithmic.asinh,
    "acosh": logarithmic.acosh,
    "atanh": logarithmic.atanh,
}
