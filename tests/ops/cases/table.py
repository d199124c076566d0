"""The table of op cases. Every op needs a row in the file of its namespace."""

from tests.ops.cases import base, classes, draws, loss, maths, nn
from tests.ops.cases.rows import Case, Draw, Refusal

ROWS = [*base.ROWS, *maths.ROWS, *nn.ROWS, *loss.ROWS, *draws.ROWS, *classes.ROWS]
CASES, DRAWS, REFUSALS = ([row for row in ROWS if isinstance(row, kind)] for kind in (Case, Draw, Refusal))
