"""An ONNX graph under construction. Equal steps are merged, and those that nothing reads are dropped at the end."""

from __future__ import annotations

import contextlib
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from samediff.core.dtypes import DataType
from samediff.core.sizes import Atom, Shape
from samediff.ops.primitives.sources import Literal

LONG, BOOL = DataType.LONG, DataType.BOOL
_COMPARISONS = ("Equal", "Less", "LessOrEqual")
_ORDERED = ("Less", "LessOrEqual", "Max", "Min", "ReduceMax", "ReduceMin")


@dataclass(eq=False)
class Value:
    """A tensor of the ONNX graph. Most get their names when it is written."""

    dtype: DataType
    step: Step | None = None
    name: str = ""
    finite: bool = False  # whether it is known to hold no infinity and no NaN

    def made_by(self, op: str) -> Step | None:
        """The step that gives the value, if that is of this type."""
        return self.step if self.step and self.step.op == op else None


@dataclass(eq=False)
class Step:
    """A node. An input that is left out is None."""

    op: str
    inputs: Sequence[Any]
    attributes: dict[str, Any]
    label: str
    outputs: list[Value] = field(default_factory=list)


@dataclass(eq=False)
class Scope:
    """The main graph, a loop's body or a branch."""

    inputs: list[tuple[Value, Shape]] = field(default_factory=list)
    outputs: list[tuple[Value, Shape]] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    rare: bool = False  # whether it hardly ever runs, so that it should take in the steps that only it needs


def carrier(dtype: DataType) -> DataType:
    """The type to compute in. Runtimes have kernels for FLOAT, DOUBLE, INT and LONG, and gaps for the others."""
    if dtype.is_float:
        return dtype.working
    return DataType.INT if dtype.width() < 4 or dtype is DataType.INT else LONG


class Writer:
    """Adds steps to the innermost open scope."""

    def __init__(self) -> None:
        self.scope = Scope()
        self.label = ""  # the user's op that the next steps stem from
        self.atoms: ChainMap[Atom, Value] = ChainMap()  # each unknown size, as a LONG vector of one
        self._known: ChainMap[Hashable, Step] = ChainMap()

    @contextlib.contextmanager
    def nested(self) -> Iterator[Scope]:
        """A scope inside the current one. It sees the values of those around it."""
        outer = self.scope, self.label, self.atoms, self._known
        self.scope, self.atoms, self._known = Scope(), self.atoms.new_child(), self._known.new_child()
        yield self.scope
        self.scope, self.label, self.atoms, self._known = outer

    def step(self, op: str, inputs: Sequence[Any], dtypes: Sequence[DataType], **attributes: Any) -> list[Value]:
        """The results of a step, exactly as it is given."""
        # Shape inference reads only the constants of a node's own graph.
        key = (op, *inputs, *attributes.items(), self.scope if op == "Constant" else None)
        if key not in self._known:
            step = self._known[key] = Step(op, inputs, attributes, f"{self.label}/{op}".lstrip("/"))
            step.outputs = [Value(dtype, step) for dtype in dtypes]
            self.scope.steps.append(step)
        return self._known[key].outputs

    def op(self, op: str, *inputs: Value | None, gives: DataType | None = None, **attributes: Any) -> Value:
        """The result of a step, which has the dtype of the first input unless it `gives` another."""
        first: Any = inputs[0]
        return self.step(op, inputs, [gives or first.dtype], **attributes)[0]

    def constant(self, value: Any, dtype: DataType = LONG) -> Value:
        """A number or an array."""
        return self.step("Constant", (), [dtype], value=Literal.of(value, dtype))[0]

    def cast(self, x: Value, dtype: DataType) -> Value:
        """ONNX's cast, which is undefined for a float that the integer cannot hold."""
        earlier = x.made_by("Cast")
        if earlier and x.dtype.is_integer and dtype.is_integer and x.dtype.width() >= dtype.width():
            # Integers wrap, so the bits that are kept do not depend on the detour.
            x = earlier.inputs[0] if earlier.inputs[0].dtype.is_integer else x
        return x if x.dtype is dtype else self.op("Cast", x, gives=dtype, to=dtype)

    def carried(self, x: Value, ordered: bool = False) -> Value:
        """`x` in its `carrier`. With `ordered`, a UINT64 is moved into the range of LONG, to keep its order."""
        if constant := x.made_by("Constant"):
            wide = self.constant(
                constant.attributes["value"].compute().astype(carrier(x.dtype).numpy), carrier(x.dtype)
            )
        else:
            wide = self.cast(x, carrier(x.dtype))
        return self._turned(wide) if ordered and x.dtype is DataType.UINT64 else wide

    def restored(self, wide: Value, dtype: DataType, ordered: bool = False) -> Value:
        """Undoes `carried`."""
        return self.cast(self._turned(wide) if ordered and dtype is DataType.UINT64 else wide, dtype)

    def _turned(self, x: Value) -> Value:
        return self.op("BitwiseXor", x, self.constant(np.iinfo(np.int64).min))

    def compute(self, op: str, *operands: Value, settings: Sequence[Value] = (), **attributes: Any) -> Value:
        """An op on operands of one dtype, done in its `carrier`. `settings` are further inputs, such as axes."""
        ordered = op in _ORDERED
        wide = [self.carried(x, ordered) for x in operands]
        if op in _COMPARISONS:
            return self.op(op, *wide, gives=BOOL)
        return self.restored(self.op(op, *wide, *settings, **attributes), operands[0].dtype, ordered)

    def where(self, condition: Value, then: Value, otherwise: Value) -> Value:
        """`Where`, for any dtype."""
        wide = self.op("Where", condition, self.carried(then), self.carried(otherwise), gives=carrier(then.dtype))
        return self.restored(wide, then.dtype)

    def is_nan(self, x: Value) -> Value:
        """`IsNaN`."""
        return self.op("IsNaN", self.carried(x), gives=BOOL)

    def may_hold_nan(self, x: Value) -> Value:
        """A BOOL scalar that is true if there is a NaN, or both infinities. It costs one fast pass."""
        return self.is_nan(self.op("ReduceSum", self.carried(x), keepdims=0))

    def mended(self, usual: Value, shape: Shape, needed: Value, exact: Callable[[], Value]) -> Value:
        """`usual`, or in the rare runs where it is `needed`, what `exact` adds."""
        branches = []
        for result in (exact, lambda: usual):
            with self.nested() as scope:
                scope.outputs = [(result(), shape)]
            branches.append(scope)
        branches[0].rare = True
        return self.op("If", needed, gives=usual.dtype, then_branch=branches[0], else_branch=branches[1])

    def checked(self, x: Value, conditions: Sequence[tuple[Value, str]]) -> Value:
        """`x`, or a failed run unless each BOOL scalar holds.

        ONNX has no assertion, but a `Gather` out of range is an error, which names its node: here, the complaint.
        """
        for holds, complaint in conditions:
            fails = self.cast(self.op("Not", holds), LONG)
            x = self.op("Gather", self.op("Unsqueeze", x, self.constant([0])), fails)
            assert x.step
            x.step.label = f"{self.label}: {complaint}".lstrip(": ")
        return x
