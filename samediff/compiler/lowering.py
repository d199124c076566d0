"""From a program to statements. Each value becomes an expression of its index; moving it is index arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from samediff.compiler.expressions import (
    Access,
    Buffer,
    Expr,
    constant,
    guarded,
    index_value,
    load,
    open_guards,
    select,
    walk,
)
from samediff.compiler.placement import Placement, is_library, is_patch, storage_of
from samediff.compiler.program import Item, Node, Program, Several
from samediff.compiler.simplify import solid
from samediff.compiler.statements import Library, Product, Statement, Store, box, estimate, extent
from samediff.core.dtypes import DataType
from samediff.core.shapes import without
from samediff.core.sizes import Atom, Dim, Shape, as_atom, linear_in, product
from samediff.ops.primitives.elementwise import Cast, Elementwise
from samediff.ops.primitives.indexed import Check, Gather, Scatter
from samediff.ops.primitives.movement import Assume, Broadcast, Concat, Reshape, Slice, Transpose, Update, inverse
from samediff.ops.primitives.reduction import ArgReduce, Cumulative, MatMul, Recurrence, Reduce, identity
from samediff.ops.primitives.sources import Iota, Literal, SizeValue

Guards = tuple[Dim, ...]


class Lowered(NamedTuple):
    """Statements that fill the buffers `outputs` from the buffers `inputs`."""

    inputs: list[Buffer]
    statements: list[Statement]
    outputs: list[Buffer]


def lower(program: Program) -> Lowered:
    """The statements of a program, in an order in which they can run."""
    return _Lowering(program).lowered


@lru_cache(maxsize=1 << 12)
def flatten(index: Shape, shape: Shape) -> Dim:
    """The position of an element in C order."""
    position: Dim = 0
    for coordinate, size in zip(index, shape, strict=True):
        position = position * size + coordinate
    return position


def _unflatten(position: Dim, shape: Shape) -> Shape:
    index = []
    for number, size in enumerate(shape):
        stride = product(shape[number + 1 :])
        index.append(0 if size == 1 else position // stride)
        position = position - index[-1] * stride
    return tuple(index)


def _atoms(index: Sequence[Dim]) -> tuple[Atom, ...]:
    return tuple(atom for coordinate in index if (atom := as_atom(coordinate)))


def _argument(node: Node) -> Buffer:
    return Buffer(node.dtype, product(node.shape), "argument")


class _Lowering:
    def __init__(self, program: Program) -> None:
        self.placement = Placement(program)
        self.statements: list[Statement] = []
        self.buffers = {node: _argument(node) for node in program.inputs}
        self._values: dict[tuple[Node, Shape, Guards], Expr] = {}
        self._steps: dict[Node, Library] = {}
        self._homes: dict[Node, Buffer] = {}
        outputs = [_argument(node) for node in program.outputs]
        for node, buffer in zip(program.outputs, outputs, strict=True):
            self._house(storage_of(node), buffer)
        for node in program.nodes:
            if node in self.placement.stored:
                self._values.clear()
                self._store(node)
        for node, buffer in zip(program.outputs, outputs, strict=True):
            if self.buffer(node) is not buffer:
                self._copy(buffer, self.buffer(node))
        self.lowered = Lowered([self.buffers[node] for node in program.inputs], self.statements, outputs)

    def _house(self, node: Node, output: Buffer) -> None:
        """Have an output computed in the caller's array, from the first of a chain of updates on."""
        while node in self.placement.overwritten:
            node = self.placement.overwritten[node]
        self._homes.setdefault(node, output)

    def buffer(self, node: Node) -> Buffer:
        return self.buffers[storage_of(node)]

    def _allocate(self, node: Node) -> Buffer:
        buffer = self.buffers[node] = self._homes.get(node) or Buffer(node.dtype, product(node.shape))
        return buffer

    def _emit(self, axes: tuple[Atom, ...], target: Access, value: Expr, **settings: Any) -> None:
        if 0 not in map(extent, axes):
            self.statements.append(Store(axes, target, value, **settings))

    def _copy(self, target: Buffer, source: Buffer) -> None:
        axes, (position,) = box((target.size,))
        self._emit(axes, Access(target, position), load(Access(source, position)))

    def _fill(self, buffer: Buffer, shape: Shape, value: Callable[[Shape], Expr]) -> None:
        axes, index = box(shape)
        self._emit(axes, Access(buffer, flatten(index, shape)), value(index))

    def _temporary(self, node: Node) -> Buffer:
        """A copy of `node` in a buffer of its own."""
        buffer = Buffer(node.dtype, product(node.shape))
        self._fill(buffer, node.shape, lambda index: self.value(node, index))
        return buffer

    # The value of one element.

    def value(self, node: Node, index: Shape, guards: Guards = ()) -> Expr:
        key = (node, index, guards)
        if key not in self._values:
            if isinstance(node.primitive, Literal) and not solid(node.shape):
                self._values[key] = constant(node.primitive.compute().item(), node.dtype)
            elif storage_of(node) in self.buffers:
                self._values[key] = load(Access(self.buffer(node), flatten(index, node.shape), guards))
            else:
                self._values[key] = self._compute(node, index, guards)
        return self._values[key]

    def _compute(self, node: Node, index: Shape, guards: Guards = ()) -> Expr:
        primitive = node.primitive
        if isinstance(primitive, (Elementwise, Cast)):
            return Expr(primitive.name(), node.dtype, tuple([self.value(x, index, guards) for x in node.inputs]))
        if isinstance(primitive, (Iota, SizeValue)):
            return index_value(primitive.size if isinstance(primitive, SizeValue) else index[0])
        if isinstance(primitive, Update):
            return self._updated(primitive, node, index, guards)
        if isinstance(primitive, Gather):
            return load(
                self._indexed(
                    self.buffer(node.inputs[0]), primitive.axes, node.inputs[0].shape, node.inputs[1:], index, guards
                )
            )
        (source,) = node.inputs
        return self.value(source, _source_index(node, source.shape, index), guards)

    def _updated(self, primitive: Update, node: Node, index: Shape, guards: Guards) -> Expr:
        base, piece = node.inputs
        inner = tuple(coordinate - start for coordinate, start in zip(index, primitive.starts, strict=True))
        inside = open_guards((*inner, *(size - 1 - at for size, at in zip(piece.shape, inner, strict=True))))
        old = self.value(base, index, guards)
        if inside is None:
            return old
        new = self.value(piece, inner, guards + inside)
        return guarded(
            inside, new if primitive.mode == "set" or (old.op == "const" and old.detail == 0) else old + new, old
        )

    def _indexed(
        self, buffer: Buffer, axes: Sequence[int], shape: Shape, indices: Sequence[Node], index: Shape, guards: Guards
    ) -> Access:
        """Where a gather reads, or a scatter writes, for one index of the gathered shape."""
        split = len(indices[0].shape)
        offsets = [
            self.value(node, index[:split], guards) * index_value(product(shape[axis + 1 :]))
            for axis, node in zip(axes, indices, strict=True)
        ]
        rest = iter(index[split:])
        position = flatten(tuple(0 if axis in axes else next(rest) for axis in range(len(shape))), shape)
        return Access(buffer, position, guards, sum(offsets[1:], offsets[0]))

    # The statements for a node that has a buffer.

    def _store(self, node: Node) -> None:
        primitive = node.primitive
        if isinstance(primitive, Literal):
            self.buffers[node] = Buffer(node.dtype, product(node.shape), "literal", primitive.compute())
        elif is_library(node):
            self._library(node)
        elif type(primitive) in _STORES:
            _STORES[type(primitive)](self, primitive, node)
        else:
            self._elementwise(node)

    def _elementwise(self, node: Node) -> None:
        self._fill(self._allocate(node), node.shape, lambda index: self._compute(node, index))

    def _library(self, node: Node) -> None:
        primitive = node.primitive
        if isinstance(primitive, Item):
            step = self._steps[node.inputs[0]]
            step.outputs, step.items = [*step.outputs, self._allocate(node)], [*step.items, primitive.position]
            return
        inputs = [self.buffer(each) for each in node.inputs]
        if isinstance(primitive, Check):
            # Counting the value as written makes its readers wait for the check.
            step = Library(inputs, inputs[:1], node, unless=inputs[1])
        else:
            step = Library(inputs, [] if isinstance(primitive, Several) else [self._allocate(node)], node)
        self._steps[node] = step
        self.statements.append(step)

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
                    self._values[key] = load(Access(self._temporary(operand), flatten(key[1], operand.shape)))
        elif isinstance(primitive, Update) and not is_patch(node):
            return self._elementwise(node)
        else:
            buffer = self._allocate(node)
            self._fill(buffer, node.shape, lambda at: self.value(base, at))
        if isinstance(primitive, Update):
            target = Access(buffer, flatten(_strided(primitive, index), node.shape))
        else:
            target = self._indexed(buffer, primitive.axes, node.shape, indices, index, ())
        value = self.value(piece, index)
        ordered = _atoms(index[: len(indices[0].shape)]) if indices else ()
        self._emit(axes, target, value if primitive.mode == "set" else load(target) + value, ordered=ordered)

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
}


def _strided(window: Slice | Update, index: Shape) -> Shape:
    return tuple(start + step * at for start, step, at in zip(window.starts, window.steps, index, strict=True))


def _source_index(view: Node, shape: Shape, index: Shape) -> Shape:
    """Which element of its input, which has `shape`, a movement primitive takes."""
    primitive = view.primitive
    if isinstance(primitive, Broadcast):
        return tuple(0 if size == 1 else at for size, at in zip(shape, index[len(index) - len(shape) :], strict=True))
    if isinstance(primitive, Transpose):
        return tuple(index[axis] for axis in inverse(primitive.order))
    if isinstance(primitive, Slice):
        return _strided(primitive, index)
    if isinstance(primitive, Assume):
        return index
    assert isinstance(primitive, Reshape)
    if solid(shape) != solid(view.shape):
        return _unflatten(flatten(index, view.shape), shape)
    coordinates = (at for at, size in zip(index, view.shape, strict=True) if size != 1)
    return tuple(0 if size == 1 else next(coordinates) for size in shape)


def _stride(value: Expr, coordinate: Dim) -> int:
    atom = as_atom(coordinate)
    parts = linear_in(value.detail.position, atom) if atom and value.op == "load" else None
    return abs(estimate(parts[0])) if parts else 0


def _is_strided(value: Expr, axes: Sequence[Atom]) -> bool:
    return value.op == "load" and not value.args and all(linear_in(value.detail.position, each) for each in axes[-3:])
