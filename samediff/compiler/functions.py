"""Elementary functions as expressions, written once for every target. Those not here come from the C library."""

from collections.abc import Callable

from samediff.compiler.expressions import Expr

FUNCTIONS: dict[str, Callable[..., Expr]] = {}
