"""From a program to statements: the stores and steps that fill the buffer of each node that has one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from samediff.compiler.control import Branch, Loop, measured_within
from samediff.compiler.elements import Elements, flatten, in_image, strided
from samediff.compiler.expressions import (
    Access,
    Buffer,
    Expr,
    constant,
    guarded,
    index_value,
    load,
    select,
    walk,
)
from samediff.compiler.placement import Placement, is_library, is_patch, storage_of
from samediff.compiler.program import Item, Node, Program
from samediff.compiler.statements import (
    Choose,
    Library,
    Product,
    Repeat,
    Scope,
    Sizing,
    Statement,
    Store,
    box,
    estimate,
    extent,
)
from samediff.core.dtypes import DataType
from samediff.core.shapes import without
from samediff.core.sizes import Atom, Dim, Shape, as_atom, linear_in, product, unknowns
from samediff.ops.primitives.indexed import Check, Scatter
from samediff.ops.primitives.movement import Concat, Update
from samediff.ops.primitives.reduction import ArgReduce, Cumulative, MatMul, Recurrence, Reduce, identity
from samediff.ops.primitives.sources import Literal, Measure
from samediff.ops.primitives.windows import Overlap


class Lowered(NamedTuple):
    """Statements that fill the buffers `outputs` from the buffers `inputs`."""

    inputs: list[Buffer]
    statements: list[Statement]
    outputs: list[Buffer]


def lower(program: Program) -> Lowered:
    """The statements of a program, in an order in which they can run."""
    inputs, outputs = ([_argument(node) for node in nodes] for nodes in (program.inputs, program.outputs))
    return Lowered(inputs, _Lowering(Scope(program, frozenset()), inputs, outputs).statements, outputs)


def _atoms(index: Sequence[Dim]) -> tuple[Atom, ...]:
    return tuple(atom for coordinate in index if (atom := as_atom(coordinate)))


def _argument(node: Node) -> Buffer:
    return Buffer(node.dtype, product(node.shape), "argument")


class _Lowering(Elements):
    """In the body of a loop, the first `carries` inputs are also the first outputs."""

    def __init__(self, scope: Scope, inputs: Sequence[Buffer], outputs: Sequence[Buffer], carries: int = 0) -> None:
        program = scope.program
        super().__init__(dict(zip(program.inputs, inputs, strict=True)))
        self.scope, self.placement = scope, Placement(program, carries)
        self.statements: list[Statement] = []
        self._items = program.items()
        self._homes: dict[Node, Buffer] = {}
        results = list(zip(program.outputs, outputs, strict=True))
        for node, buffer in results[carries:]:
            self._house(storage_of(node), buffer)
        for node in program.nodes:
            if node in self.placement.stored and node not in self.buffers:
                self.known.clear()
                self._store(node)
        sources = [self.buffer(node) for node in program.outputs]
        for position, (node, buffer) in enumerate(results[:carries]):
            # Carries that change places must all be read before any is written.
            if sources[position] is not buffer and sources[position] in inputs[:carries]:
                sources[position] = self._temporary(node)
        for position in (*range(carries, len(results)), *range(carries)):
            self._copy(outputs[position], sources[position], program.outputs[position].shape)

    def _house(self, node: Node, output: Buffer) -> None:
        """Have an output computed in the caller's array, from the first of a chain of updates on."""
        while node in self.placement.overwritten:
            node = self.placement.overwritten[node]
        self._homes.setdefault(node, output)

    def _allocate(self, node: Node) -> Buffer:
        buffer = self.buffers[node] = self._homes.get(node) or Buffer(node.dtype, product(node.shape))
        return buffer

    def _emit(self, axes: tuple[Atom, ...], target: Access, value: Expr, **settings: Any) -> None:
        if 0 not in map(extent, axes):
            self.statements.append(Store(axes, target, value, **settings))

    def _copy(self, target: Buffer, source: Buffer, shape: Shape) -> None:
        if target is not source:
            self._fill(target, shape, lambda index: load(Access(source, flatten(index, shape))))

    def _fill(self, buffer: Buffer, shape: Shape, value: Callable[[Shape], Expr]) -> None:
        axes, index = box(shape)
        self._emit(axes, Access(buffer, flatten(index, shape)), value(index))

    def _temporary(self, node: Node) -> Buffer:
        """A copy of `node` in a buffer of its own."""
        buffer = Buffer(node.dtype, product(node.shape))
        self._fill(buffer, node.shape, lambda index: self.value(node, index))
        return buffer

    def _store(self, node: Node) -> None:
        primitive = node.primitive
        if isinstance(primitive, Literal):
            self.buffers[node] = Buffer(node.dtype, product(node.shape), "literal", primitive.compute())
        elif isinstance(primitive, (Loop, Branch, Measure)) or not is_library(node):
            _STORES.get(type(primitive), _Lowering._elementwise)(self, primitive, node)
        else:
            self._library(node)

    def _elementwise(self, primitive: object, node: Node) -> None:
        self._fill(self._allocate(node), node.shape, lambda index: self.compute(node, index))

    def _library(self, node: Node) -> None:
        inputs = [self.buffer(each) for each in node.inputs]
        if isinstance(node.primitive, Check):
            # Counting the value as written makes its readers wait for the check.
            self.statements.append(Library(inputs, inputs[:1], self.scope, node, unless=inputs[1]))
            return
        items = self._results(node)
        outputs = [self._allocate(each) for each in items.values() or [node]]
        self.statements.append(Library(inputs, outputs, self.scope, node, items=list(items)))

    def _results(self, node: Node) -> dict[int, Node]:
        return {each.primitive.position: each for each in self._items.get(node, ()) if isinstance(each.primitive, Item)}

    def _measure(self, primitive: Measure, node: Node) -> None:
        self.scope = self.scope._replace(measured=self.scope.measured | {primitive.atom})
        self.statements.append(Sizing([self.buffer(node)], [], self.scope, node, primitive.atom))

    def _outputs(self, control: Loop | Branch, node: Node) -> list[Buffer]:
        items, buffers = self._results(node), []
        for position, (shape, dtype) in enumerate(control.results()):
            item = items.get(position)
            if item in self.placement.overwritten:
                self.buffers[item] = self.buffer(self.placement.overwritten[item])
            buffers.append(self.buffers.get(item) or self._allocate(item) if item else Buffer(dtype, product(shape)))
        return buffers

    def _branch(self, branch: Branch, node: Node) -> None:
        inputs, outputs = [self.buffer(each) for each in node.inputs], self._outputs(branch, node)
        bodies = []
        for program in branch.programs:
            scope, later = self.scope._replace(program=program), measured_within(program) - self.scope.measured
            ready = [
                each for each in program.requirements if later.isdisjoint(unknowns(each.left) | unknowns(each.right))
            ]
            checks = [Sizing([], [], scope, requirements=ready)] if ready else []
            bodies.append([*checks, *_Lowering(scope, inputs[1:], outputs).statements])
        self.statements.append(Choose(inputs, outputs, bodies))

    def _loop(self, loop: Loop, node: Node) -> None:
        body, carries, split = loop.body, loop.carries, loop.carries + loop.sequences
        inputs, outputs = [self.buffer(each) for each in node.inputs], self._outputs(loop, node)
        for state, first, formal in zip(outputs[:carries], inputs, body.inputs, strict=False):
            self._copy(state, first, formal.shape)
        read, written = (
            [_argument(each) for each in part] for part in (body.inputs[carries:split], body.outputs[carries:])
        )
        states, scope = outputs[:carries], self.scope._replace(program=body)
        statements = _Lowering(scope, states + read + inputs[split:], states + written, carries).statements
        slices = list(zip(read + written, inputs[carries:split] + outputs[carries:], strict=True))
        self.statements.append(
            Repeat(states + inputs[carries:], outputs, [statements], loop.length, loop.reverse, slices)
        )

    def _reduce_into(
        self,
        target: Buffer,
        kind: str,
        shape: Shape,
        along: Sequence[int],
        value: Callable[[Shape], Expr],
        order: Sequence[int] | None = None,
    ) -> None:
        if order is None:
            # Work is split along the first axis. That need not be a kept one unless it is short.
            order = [axis for axis, size in enumerate(shape) if size != 1]
            if order and order[0] in along and estimate(shape[order[0]]) < 16:
                order.sort(key=lambda axis: axis in along)
        axes, index = box(shape, order)
        reduced = _atoms([index[axis] for axis in order if axis in along])
        target_at = Access(target, flatten(without(index, along), without(shape, along)))
        if 0 not in without(shape, along):
            self.statements.append(Store(axes, target_at, value(index), kind if reduced else None, reduced))

    def _reduce(self, primitive: Reduce, node: Node) -> None:
        (x,) = node.inputs
        self._reduce_into(self._allocate(node), primitive.kind, x.shape, primitive.axes, lambda at: self.value(x, at))

    def _arg_reduce(self, primitive: ArgReduce, node: Node) -> None:
        (x,), along = node.inputs, primitive.axes
        best = Buffer(x.dtype, product(node.shape))
        self._reduce_into(best, primitive.kind, x.shape, along, lambda index: self.value(x, index))

        def candidate(index: Shape) -> Expr:
            element = self.value(x, index)
            winner = load(Access(best, flatten(without(index, along), without(x.shape, along))))
            position = flatten(*(tuple(each[axis] for axis in along) for each in (index, x.shape)))
            wins = element.test("eq", winner) | element.test("ne", element)
            return select(wins, index_value(position), identity("min", DataType.LONG))

        self._reduce_into(self._allocate(node), "min", x.shape, along, candidate)

    def _running(self, primitive: Cumulative | Recurrence, node: Node) -> None:
        buffer, (axes, index) = self._allocate(node), box(node.shape)
        position, before = flatten(index, node.shape), (index[primitive.axis] - 1,)
        previous = load(Access(buffer, position - product(node.shape[primitive.axis + 1 :]), before))
        *factor, term = (self.value(each, index) for each in node.inputs)
        value = (
            previous.apply(primitive.kind, term)
            if isinstance(primitive, Cumulative)
            else previous.apply("chain", *factor) + term
        )
        self._emit(
            axes, Access(buffer, position), guarded(before, value, term), ordered=_atoms([index[primitive.axis]])
        )

    def _concat(self, primitive: Concat, node: Node) -> None:
        buffer = self._allocate(node)
        start: Dim = 0
        for piece in node.inputs:
            axes, index = box(piece.shape)
            position = flatten(index, node.shape) + start * product(node.shape[primitive.axis + 1 :])
            self._emit(axes, Access(buffer, position), self.value(piece, index))
            start = start + piece.shape[primitive.axis]

    def _update(self, primitive: Update | Scatter, node: Node) -> None:
        base, piece, *indices = node.inputs
        axes, index = box(piece.shape)
        if node in self.placement.overwritten:
            buffer = self.buffers[node] = self.buffer(base)
            for operand in (piece, *indices):
                # An operand that reads the buffer must not see it half overwritten.
                key = (operand, index[: len(operand.shape)], ())
                if any(each.op == "load" and each.detail.buffer is buffer for each in walk(self.value(*key))):
                    self.known[key] = load(Access(self._temporary(operand), flatten(key[1], operand.shape)))
        elif isinstance(primitive, Update) and not is_patch(node):
            return self._elementwise(primitive, node)
        else:
            buffer = self._allocate(node)
            self._fill(buffer, node.shape, lambda at: self.value(base, at))
        if isinstance(primitive, Update):
            target = Access(buffer, flatten(strided(primitive, index), node.shape))
        else:
            target = self.indexed(buffer, primitive.axes, node.shape, indices, index, ())
        value = self.value(piece, index)
        ordered = _atoms(index[: len(indices[0].shape)]) if indices else ()
        self._emit(
            axes,
            target,
            value
            if primitive.mode == "set"
            else load(target).apply("accumulate" if primitive.mode == "add" else primitive.mode, value),
            ordered=ordered,
        )

    def _overlap(self, primitive: Overlap, node: Node) -> None:
        (patches,), start, rank = node.inputs, primitive.axis, len(primitive.image)
        buffer, order = self._allocate(node), list(range(len(patches.shape)))
        self._fill(buffer, node.shape, lambda _: constant(0, node.dtype))
        if len(order) == start + 2 * rank:
            # With no axis after the image, run along that for each tap, so that a vector overlaps no recent one.
            order[start:] = order[start + rank :] + order[start : start + rank]
        axes, index = box(patches.shape, order)
        target = Access(buffer, flatten(in_image(primitive, index), node.shape))
        # Windows overlap, so their additions must not be split among threads, nor be read before they are done.
        sliding = _atoms(index[start : start + 2 * rank])
        ordered = tuple(axis for axis in axes if axis in sliding)[:1]
        self._emit(axes, target, load(target).apply("accumulate", self.value(patches, index)), ordered=ordered)

    def _matmul(self, primitive: MatMul, node: Node) -> None:
        left, right = node.inputs
        shape, depth = (*node.shape, left.shape[-1]), len(node.shape)
        target = self._allocate(node)

        def factors(index: Shape) -> list[Expr]:
            *batch, row, column, inner = index
            return [self.value(left, (*batch, row, inner)), self.value(right, (*batch, inner, column))]

        def term(first: Expr, second: Expr) -> Expr:
            if primitive.guard is None:
                return first * second
            return second.apply("chain", first) if primitive.guard else first.apply("chain", second)

        axes, index = box(shape)
        if shape[-1] == 1:
            return self._fill(target, node.shape, lambda at: term(*factors((*at, 0))))
        if 1 in node.shape[-2:] or not node.dtype.is_float:
            # With a vector, walk the matrix in the order of its memory, as statements beside this one will.
            matrix = factors(index)[node.shape[-2] == 1]
            order = sorted(range(depth - 2, depth + 1), key=lambda axis: -_stride(matrix, index[axis]))
            return self._reduce_into(
                target, "add", shape, [depth], lambda at: term(*factors(at)), [*range(depth - 2), *order]
            )
        values = factors(index)
        for side, (operand, at) in enumerate(
            [(left, (*index[:-2], index[-1])), (right, (*index[:-3], index[-1], index[-2]))]
        ):
            if not _is_strided(values[side], axes):
                values[side] = load(Access(self._temporary(operand), flatten(at, operand.shape)))
        marked = Product(values[0].detail, values[1].detail, primitive.guard)
        element = Access(target, flatten(index[:-1], node.shape))
        self._emit(axes, element, term(*values), combine="add", reduced=axes[-1:], product=marked)


_STORES: dict[type, Callable[..., None]] = {
    Reduce: _Lowering._reduce,
    ArgReduce: _Lowering._arg_reduce,
    Cumulative: _Lowering._running,
    Recurrence: _Lowering._running,
    Concat: _Lowering._concat,
    Update: _Lowering._update,
    Scatter: _Lowering._update,
    MatMul: _Lowering._matmul,
    Overlap: _Lowering._overlap,
    Measure: _Lowering._measure,
    Branch: _Lowering._branch,
    Loop: _Lowering._loop,
}


def _stride(value: Expr, coordinate: Dim) -> int:
    atom = as_atom(coordinate)
    parts = linear_in(value.detail.position, atom) if atom and value.op == "load" else None
    return abs(estimate(parts[0])) if parts else 0


def _is_strided(value: Expr, axes: Sequence[Atom]) -> bool:
    return value.op == "load" and not value.args and all(linear_in(value.detail.position, each) for each in axes[-3:])
