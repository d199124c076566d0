"""The graph as text tables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from samediff.core.enums import VariableType
from samediff.core.shapes import shape_text
from samediff.core.text import table, visible

if TYPE_CHECKING:
    from samediff.samediff import SameDiff
    from samediff.variable import SDVariable


def summary(sd: SameDiff) -> str:
    """The counts and the losses, a table of the variables, and a table of the ops."""
    variables, ops = sd.variables(), sd.ops()
    readers: dict[SDVariable, list[str]] = {variable: [] for variable in variables}
    for op in ops:
        for argument in dict.fromkeys(op.arguments):
            readers[argument].append(op.own_name)
    kinds = Counter(variable.kind for variable in variables)
    by_kind = ", ".join(f"{kinds[kind]:,} {kind.name}" for kind in VariableType if kinds[kind])
    parameters = sum(variable.cell.array.size for variable in sd.trainableVariables() if variable.cell)
    # An imported model's weights are constants until they are unfrozen.
    arrays = (x.cell.array for x in variables if x.cell and x.isConstant() and x.dataType().is_float)
    frozen = sum(array.size for array in arrays if array.ndim)
    counts = [
        f"Variables:  {len(variables):,}" + (f" ({by_kind})" if by_kind else ""),
        f"Ops:        {len(ops):,}",
        f"Parameters: {parameters:,}" + (f" trainable, {frozen:,} in float constants" if frozen else ""),
        f"Losses:     {visible(', '.join(sd.getLossVariables())) or '-'}",
    ]
    variable_rows = [
        [
            variable.label,
            shape_text(variable.getShape()),
            variable.kind.name,
            str(variable.dataType()),
            variable.creator.own_name if variable.creator else "",
            ", ".join(readers[variable]),
        ]
        for variable in variables
    ]
    op_rows = [
        [op.own_name, op.opName(), ", ".join(op.argNames()), ", ".join(result.label for result in op.results)]
        for op in ops
    ]
    return "\n\n".join(
        [
            "\n".join(counts),
            _table(["Variable", "Shape", "Type", "Data type", "Output of", "Input to"], variable_rows),
            _table(["Op", "Op name", "Inputs", "Outputs"], op_rows),
        ]
    )


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return table([header, *([cell or "-" for cell in row] for row in rows)], rule=True)
