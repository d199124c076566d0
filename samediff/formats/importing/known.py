"""Values that constants and shapes determine, worked out during an import so that they can become settings of ops."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from samediff.core.dtypes import Array
from samediff.core.function import DifferentialFunction
from samediff.core.sizes import Size
from samediff.ops.composite import Expanded
from samediff.ops.folding import is_short, on_sizes
from samediff.ops.primitives.base import Apply
from samediff.ops.primitives.sources import SizeValue

if TYPE_CHECKING:
    from samediff.variable import SDVariable


def _read_by(op: DifferentialFunction | None) -> Sequence[SDVariable]:
    """The arguments whose values, and not only shapes, matter to an op that can be worked out."""
    if isinstance(op, Expanded):
        body = op.body()
        return [each for each, formal in zip(op.arguments, body.inputs, strict=True) if formal in body.needed]
    return op.arguments if isinstance(op, Apply) else ()


def _stored(variable: SDVariable) -> Array | None:
    return variable.cell.array if variable.cell and variable.isConstant() and is_short(variable) else None


def _primitive(op: Apply, inputs: Sequence[Any]) -> Array | None:
    (result,) = op.results
    if not is_short(result) or any(each is None for each in inputs):
        return None
    if isinstance(op.primitive, SizeValue) or any(each.dtype == object for each in inputs):
        value = on_sizes(op.primitive, result, [each.astype(object) for each in inputs])
        if value is None or any(isinstance(each, Size) for each in value.flat):
            return value
        return value.astype(np.int64).astype(result.dataType().numpy)
    try:
        return np.asarray(op.primitive.compute(*inputs), result.dataType().numpy)
    except (NotImplementedError, ValueError):  # it needs the call, or fails a check: both are left to the run
        return None


def _results(op: DifferentialFunction, inputs: Sequence[Array | None]) -> Sequence[Array | None]:
    if isinstance(op, Apply):
        return [_primitive(op, inputs)]
    if not isinstance(op, Expanded):
        return [None] * len(op.results)
    body = op.body()
    values = dict(zip(body.inputs, inputs, strict=True))
    for inner in body.ops:
        arguments = [values[each] if each in values else _stored(each) for each in inner.arguments]
        values.update(zip(inner.results, _results(inner, arguments), strict=True))
    return [values[each] if each in values else _stored(each) for each in body.results]


class Known:
    """Works out each short variable at most once. A value that holds symbolic sizes is an array of objects."""

    def __init__(self) -> None:
        self._values: dict[SDVariable, Array | None] = {}
        self.consulted: set[SDVariable] = set()  # those whose values have gone into settings

    def value(self, variable: SDVariable) -> Array | None:
        """The value, or None if it comes from data. The constants behind it can no longer change."""
        values, stack = self._values, [variable]
        while stack:
            top = stack[-1]
            if top in values:
                stack.pop()
            elif not top.creator or not is_short(top):
                values[top] = _stored(top)
            elif waiting := [each for each in _read_by(top.creator) if each not in values]:
                stack += waiting
            else:
                with np.errstate(all="ignore"):
                    results = _results(top.creator, [values.get(each) for each in top.creator.arguments])
                values.update(zip(top.creator.results, results, strict=True))
        self._consult(variable)
        return values[variable]

    def _consult(self, variable: SDVariable) -> None:
        stack = [variable]
        while stack:
            top = stack.pop()
            if top not in self.consulted and self._values.get(top) is not None:
                self.consulted.add(top)
                stack += _read_by(top.creator)
                if top.cell:
                    top.cell.pinned = True


def inputs_behind(variables: Iterable[SDVariable]) -> list[str]:
    """The placeholders whose values the variables depend on."""
    stack, seen = list(variables), set()
    while stack:
        top = stack.pop()
        if top not in seen:
            seen.add(top)
            op = top.creator
            stack += _read_by(op) if isinstance(op, Expanded) or not op else op.arguments
    return sorted(each.label for each in seen if each.isPlaceHolder())
