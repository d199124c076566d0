"""Runs the user's ops one at a time, just as they were written: nothing is fused, merged or moved out of a loop."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from samediff.compiler.expand import call_of
from samediff.compiler.program import Call, blamed
from samediff.compiler.simplify import computes_narrow
from samediff.core.body import Body, ops_behind
from samediff.core.dtypes import Array, DataType
from samediff.core.errors import SameDiffError, UnknownNameError
from samediff.core.function import DifferentialFunction
from samediff.core.graph import descriptor_of
from samediff.core.shapes import Requirement, substitute_shape
from samediff.core.sizes import Atom, Dim, substitute, unknowns
from samediff.ops.composite import Expanded
from samediff.ops.control.conditional import Cond, While
from samediff.ops.control.scans import Scan
from samediff.ops.primitives.base import Apply, Primitive
from samediff.ops.primitives.elementwise import Cast
from samediff.ops.primitives.movement import Assume, Reshape, Slice
from samediff.ops.primitives.printing import Print, Prints
from samediff.ops.primitives.sources import Iota, Literal, Measure, RandomKey, Training

if TYPE_CHECKING:
    from samediff.variable import SDVariable

Sizes: TypeAlias = dict[Atom, int]
UNTAGGED = np.iinfo(np.int64).max


class MissingSizeError(UnknownNameError):
    """An op needs a size of a placeholder that has no array."""


class Value(NamedTuple):
    """An array, with what a subclass of `Stepper` knows of each element."""

    array: Array
    tags: Array | None = None  # LONG, in the array's shape
    counts: bool = False  # whether it is a piece of 0, 1, 2, ...

    def all_tags(self) -> Array:
        """The tags, with `UNTAGGED` for an element that has none."""
        return np.broadcast_to(UNTAGGED, self.array.shape) if self.tags is None else self.tags

    def row(self, number: int) -> Value:
        """One slice along the first axis."""
        return Value(self.array[number, ...], None if self.tags is None else self.tags[number, ...], self.counts)


class Visit(NamedTuple):
    """One run of one of the user's ops."""

    op: DifferentialFunction
    inputs: Sequence[Value]
    iterations: tuple[int, ...]  # of the loops around it, outermost first


class _Outline(NamedTuple):
    requirements: list[Requirement]  # less those that the user's ops in the body answer for
    freed: list[list[SDVariable]]  # after each op


class Stepper:
    """Walks ops down to their primitives, and runs each by its NumPy kernel. Subclasses watch."""

    def __init__(self, key: Array, training: bool) -> None:
        self._given = {RandomKey(): key, Training(): np.array(training)}
        self.visit: Visit | None = None  # the innermost
        self.iterations: tuple[int, ...] = ()
        self._waiting: list[tuple[Requirement, Visit | None]] = []  # for sizes that come from data
        self._outlines: dict[Body, _Outline] = {}
        self._backward = False
        self._prints = Prints()

    def before(self, visit: Visit) -> None:
        """One of the user's ops is about to run."""

    def after(self, visit: Visit, results: Sequence[Value]) -> None:
        """It has run."""

    def read(self, variable: SDVariable, array: Array) -> Value:
        """The value of a stored or fed variable."""
        return Value(array)

    def apply(self, primitive: Primitive, inputs: Sequence[Value]) -> list[Value]:
        """The results of a primitive whose sizes are known."""
        results = primitive.compute(*[each.array for each in inputs])
        counts = isinstance(primitive, Iota) or (isinstance(primitive, (Assume, Reshape, Slice)) and inputs[0].counts)
        return [Value(np.asarray(x), None, counts) for x in (results if isinstance(primitive, Call) else [results])]

    def evaluate(self, outputs: Sequence[SDVariable], arrays: dict[SDVariable, Array], sizes: Sizes) -> list[Value]:
        """The values of `outputs`, given `arrays` for some variables. Other stored ones are read from the graph."""
        with np.errstate(all="ignore"):
            values = {variable: self.read(variable, array) for variable, array in arrays.items()}
            ops = ops_behind(outputs, values)
            for op, freed in zip(ops, _last_reads(ops, outputs), strict=True):
                self._step(op, values, freed, sizes, top=True)
            return [self._value(each, values) for each in outputs]

    def _value(self, variable: SDVariable, values: dict[SDVariable, Value]) -> Value:
        if variable not in values:
            assert variable.cell
            if variable.hidden:
                return self.apply(Literal.of(variable.cell.array, variable.dataType()), [])[0]
            values[variable] = self.read(variable, variable.cell.view())
        return values[variable]

    def _step(
        self,
        op: DifferentialFunction,
        values: dict[SDVariable, Value],
        freed: Iterable[SDVariable],
        sizes: Sizes,
        top: bool = False,
    ) -> None:
        inputs = [self._value(each, values) for each in op.arguments]
        outer = self.visit, self._backward
        self._backward = self._backward or op.forward is not None
        # A loop or a branch that the user adds is one op, with the bare one inside it.
        bare = isinstance(op, (Scan, While, Cond)) and self.visit and self.visit.op.source == op.source
        visit = Visit(op, inputs, self.iterations) if op.source and not bare else None
        if visit:
            self.visit = visit
            self.before(visit)
        if (top or op.source) and not isinstance(op, (Scan, While)):
            self._require(self._outline(op.body()).requirements if isinstance(op, Expanded) else op.requirements, sizes)
        results = self._results(op, inputs, sizes)
        if visit:
            self.after(visit, results)
        self.visit, self._backward = outer
        for result, value in zip(op.results, results, strict=True):
            values.setdefault(result, value)
        for variable in freed:
            values.pop(variable, None)

    def _blamed(self, error: BaseException, visit: Visit | None) -> BaseException:
        return blamed(error, visit.op if visit else None)

    def _require(self, requirements: Iterable[Requirement], sizes: Sizes) -> None:
        self._waiting += self._unsettled([(each, self.visit) for each in requirements], sizes)

    def _unsettled(self, entries: list[tuple[Requirement, Visit | None]], sizes: Sizes) -> list[Any]:
        left = []
        for requirement, visit in entries:
            try:
                left += [] if requirement.settled(sizes) else [(requirement, visit)]
            except SameDiffError as error:
                raise self._blamed(error, visit) from None
        return left

    def _outline(self, body: Body) -> _Outline:
        if body not in self._outlines:
            inner = {each for op in body.ops if op.source for each in op.requirements}
            own = [each for each in body.requirements if each not in inner]
            self._outlines[body] = _Outline(own, _last_reads(body.ops, body.results))
        return self._outlines[body]

    def _body(self, body: Body, inputs: Sequence[Value], sizes: Sizes) -> list[Value]:
        values = dict(zip(body.inputs, inputs, strict=True))
        for op, freed in zip(body.ops, self._outline(body).freed, strict=True):
            self._step(op, values, freed, sizes)
        return [self._value(each, values) for each in body.results]

    def _inner(self, body: Body, inputs: Sequence[Value], sizes: Sizes, iteration: int | None = None) -> list[Value]:
        """Run a branch, or one step of a loop. The sizes that it finds out stay inside."""
        outer = self.iterations, self._waiting
        self.iterations, self._waiting = (*self.iterations, *(() if iteration is None else [iteration])), []
        self._require(self._outline(body).requirements, sizes)
        results = self._body(body, inputs, dict(sizes))
        self.iterations, self._waiting = outer
        return results

    def _results(self, op: DifferentialFunction, inputs: list[Value], sizes: Sizes) -> list[Value]:
        if isinstance(op, Expanded):
            return self._body(op.body(), inputs, sizes)
        if isinstance(op, Cond):
            return self._inner(op.then if inputs[0].array else op.otherwise, inputs[1:], sizes)
        if isinstance(op, Scan):
            return self._scan(op, inputs, sizes)
        if isinstance(op, While):
            carries, shared = inputs[: len(op.results)], inputs[len(op.results) :]
            while carries[0].array:
                carries = self._inner(op.body, carries + shared, sizes, int(carries[1].array))
            return carries
        primitive = op.primitive if isinstance(op, Apply) else call_of(op)
        if isinstance(primitive, (RandomKey, Training)):
            return [Value(self._given[primitive])]
        if isinstance(primitive, Print) and not self._prints.admit(self.visit and self.visit.op, self._backward):
            return inputs
        if isinstance(primitive, Measure):
            sizes[primitive.atom] = count = int(inputs[0].array)
            self._require([Requirement(count, ">=", 0, "the size {}, which comes from data, is negative")], sizes)
            self._waiting = self._unsettled(self._waiting, sizes)
        try:
            return self._sized(primitive, inputs, sizes)
        except Exception as error:
            raise self._blamed(error, self.visit) from error.__cause__

    def _sized(self, primitive: Primitive, inputs: Sequence[Value], sizes: Sizes) -> list[Value]:
        if primitive.sizes():
            primitive = primitive.with_sizes(_complete(sizes, *primitive.sizes()))
        dtypes = [DataType.of(each.array.dtype) for each in inputs]
        if isinstance(primitive, Call) or not computes_narrow(primitive, dtypes):
            return self.apply(primitive, inputs)
        dtype = primitive.infer(*[descriptor_of(each.array) for each in inputs]).dataType
        wide = [
            self.apply(Cast(DataType.FLOAT), [x])[0] if t.is_narrow else x for x, t in zip(inputs, dtypes, strict=True)
        ]
        return self.apply(Cast(dtype), self.apply(primitive, wide))

    def _scan(self, op: Scan, inputs: list[Value], sizes: Sizes) -> list[Value]:
        split = op.carries + op.sequences
        carries, sequences, shared = inputs[: op.carries], inputs[op.carries : split], inputs[split:]
        # A checkpointed loop is several scans. Each has its part of the step numbers, the outer one as rows.
        numbers = next((each.array for each in reversed(sequences) if each.counts), None)
        rows: list[Sequence[Value]] = []
        order = slice(None, None, -1 if op.reverse else 1)
        for step in range(int(substitute(op.length, _complete(sizes, op.length))))[order]:
            iteration = step if numbers is None else int(numbers[step]) if numbers.ndim == 1 else None
            results = self._inner(op.body, [*carries, *(x.row(step) for x in sequences), *shared], sizes, iteration)
            carries = results[: op.carries]
            rows.append(results[op.carries :])
        if rows:
            return carries + [_stacked(column[order]) for column in zip(*rows, strict=True)]
        described = (result.descriptor for result in op.results[op.carries :])
        return carries + [Value(np.empty([*map(int, substitute_shape(s, sizes))], t.numpy)) for s, t in described]


def _complete(sizes: Sizes, *needed: Dim) -> Sizes:
    for atom in (atom for size in needed for atom in unknowns(size) if atom not in sizes):
        raise MissingSizeError(f"it needs the size {atom}, which no input has")
    return sizes


def _stacked(rows: Sequence[Value]) -> Value:
    tagged = any(row.tags is not None for row in rows)
    return Value(np.stack([row.array for row in rows]), np.stack([row.all_tags() for row in rows]) if tagged else None)


def _last_reads(ops: Sequence[DifferentialFunction], kept: Iterable[SDVariable]) -> list[list[SDVariable]]:
    """For each op, the computed variables that nothing needs after it."""
    needed, found = set(kept), []
    for op in reversed(ops):
        found.append([each for each in (*op.arguments, *op.results) if each.creator and each not in needed])
        needed.update(op.arguments)
    return found[::-1]
