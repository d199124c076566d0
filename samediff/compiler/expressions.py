"""Expressions of the loop IR: the value of one element, in terms of loop axes and loads from buffers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from samediff.core.dtypes import Array, DataType, Number
from samediff.core.sizes import Dim, never_negative


@dataclass(eq=False)
class Buffer:
    """Flat memory. A `"temporary"` is the plan's own; an `"argument"` is pointed at memory from outside.

    One that is `"kept"` is the plan's own too, but holds its contents from one call to the next. Of a `"scratch"`,
    each thread has a copy.
    """

    dtype: DataType
    size: Dim
    role: str = "temporary"
    data: Array | None = None  # the contents of a `"literal"`


class Access(NamedTuple):
    """An element of a buffer. It is touched only where every guard is at least 0."""

    buffer: Buffer
    position: Dim
    guards: tuple[Dim, ...] = ()
    offset: Expr | None = None  # a LONG from data, added to `position`


class Expr:
    """An operation on elements. Python's operators build further expressions, with numbers taking its dtype.

    `op` is the name of an elementwise primitive, or one of:

    - `const`, `index`, `load`, `inside`: the number, size, `Access` or guards in `detail`;
    - `cast`, as the primitive; `truncate`, a cast of a float that is known to fit; `bitcast`;
    - `accumulate`: an addition onto a total, where the sign of a zero does not matter;
    - `fma`: `a * b + c`, rounded once where the target can;
    - `libm`: the C library's function `detail`; `patch`: `args[1]`, but where `args[0]` holds that function.
    """

    __slots__ = ("args", "detail", "dtype", "op")

    def __init__(self, op: str, dtype: DataType, args: tuple[Expr, ...] = (), detail: Any = None) -> None:
        self.op, self.dtype, self.args, self.detail = op, dtype, args, detail

    def like(self, value: Expr | Number) -> Expr:
        """`value`, with a number made a constant of this dtype."""
        return value if isinstance(value, Expr) else constant(value, self.dtype)

    def apply(self, op: str, *others: Expr | Number) -> Expr:
        """An operation that keeps the dtype, with this as its first operand."""
        return Expr(op, self.dtype, (self, *map(self.like, others)))

    def test(self, op: str, other: Expr | Number) -> Expr:
        """A comparison: `eq`, `ne`, `lt` or `le`."""
        return Expr(op, DataType.BOOL, (self, self.like(other)))

    def to(self, dtype: DataType, how: str = "cast") -> Expr:
        """The value in another dtype, by `cast`, `truncate` or `bitcast`."""
        return self if dtype is self.dtype else Expr(how, dtype, (self,))

    def __add__(self, other: Expr | Number) -> Expr:
        return self.apply("add", other)

    def __sub__(self, other: Expr | Number) -> Expr:
        return self.apply("sub", other)

    def __rsub__(self, other: Number) -> Expr:
        return self.like(other) - self

    def __mul__(self, other: Expr | Number) -> Expr:
        return self.apply("mul", other)

    def __truediv__(self, other: Expr | Number) -> Expr:
        return self.apply("div", other)

    def __rtruediv__(self, other: Number) -> Expr:
        return self.like(other) / self

    def __and__(self, other: Expr | Number) -> Expr:
        return self.apply("and", other)

    def __or__(self, other: Expr | Number) -> Expr:
        return self.apply("or", other)

    def __xor__(self, other: Expr | Number) -> Expr:
        return self.apply("xor", other)

    def __lshift__(self, other: Expr | Number) -> Expr:
        return self.apply("shl", other)

    def __rshift__(self, other: Expr | Number) -> Expr:
        return self.apply("shr", other)

    def __neg__(self) -> Expr:
        return self.apply("neg")

    def __abs__(self) -> Expr:
        return self.apply("abs")

    def __invert__(self) -> Expr:
        return self.apply("not")

    def __lt__(self, other: Expr | Number) -> Expr:
        return self.test("lt", other)

    def __le__(self, other: Expr | Number) -> Expr:
        return self.test("le", other)

    def __gt__(self, other: Expr | Number) -> Expr:
        return self.like(other) < self

    def __ge__(self, other: Expr | Number) -> Expr:
        return self.like(other) <= self

    __radd__, __rmul__ = __add__, __mul__


def constant(value: Number, dtype: DataType) -> Expr:
    """A number."""
    return Expr("const", dtype, (), value)


def index_value(index: Dim) -> Expr:
    """Arithmetic on axes and sizes, as a LONG."""
    return constant(index, DataType.LONG) if isinstance(index, int) else Expr("index", DataType.LONG, (), index)


def load(access: Access) -> Expr:
    """The element at `access`; anything at all where a guard fails."""
    return Expr("load", access.buffer.dtype, (access.offset,) if access.offset else (), access)


def select(condition: Expr, then: Expr | Number, otherwise: Expr | Number) -> Expr:
    """`then` where `condition` holds, else `otherwise`. Both are computed, and one may be a number."""
    model = then if isinstance(then, Expr) else otherwise
    assert isinstance(model, Expr)
    return Expr("select", model.dtype, (condition, model.like(then), model.like(otherwise)))


def open_guards(guards: tuple[Dim, ...]) -> tuple[Dim, ...] | None:
    """The guards that may fail, or None if one is sure to."""
    if any(never_negative(-guard - 1) for guard in guards):
        return None
    return tuple(dict.fromkeys(guard for guard in guards if not never_negative(guard)))


def guarded(guards: tuple[Dim, ...], then: Expr, otherwise: Expr) -> Expr:
    """`then` where every guard is at least 0, else `otherwise`."""
    undecided = open_guards(guards)
    if not undecided:
        return otherwise if undecided is None else then
    return select(Expr("inside", DataType.BOOL, (), undecided), then, otherwise)


def walk(*roots: Expr) -> Iterator[Expr]:
    """Each distinct expression in `roots`, once."""
    seen = set(roots)
    stack = list(dict.fromkeys(roots))
    while stack:
        expression = stack.pop()
        yield expression
        for argument in expression.args:
            if argument not in seen:
                seen.add(argument)
                stack.append(argument)


def sizes_in(expressions: Iterable[Expr]) -> Iterator[Dim]:
    """The index arithmetic that the expressions themselves hold."""
    for each in expressions:
        if each.op == "load":
            yield from (each.detail.position, *each.detail.guards)
        yield from each.detail if each.op == "inside" else [each.detail] if each.op == "index" else ()


class Rewriter:
    """Copies expressions with their index arithmetic, then their accesses, passed through functions."""

    def __init__(
        self, size: Callable[[Dim], Dim] = lambda size: size, place: Callable[[Access], Access] = lambda access: access
    ) -> None:
        self._size, self._place = size, place
        self._done: dict[Expr, Expr] = {}

    def access(self, access: Access) -> Access:
        """The rewritten access."""
        guards = tuple(guard for guard in map(self._size, access.guards) if not never_negative(guard))
        offset = access.offset and self(access.offset)
        return self._place(Access(access.buffer, self._size(access.position), guards, offset))

    def __call__(self, old: Expr) -> Expr:
        if old not in self._done:
            self._done[old] = self._rewrite(old)
        return self._done[old]

    def _rewrite(self, old: Expr) -> Expr:
        if old.op == "load":
            return load(self.access(old.detail))
        if old.op == "index":
            return index_value(self._size(old.detail))
        if old.op == "select" and old.args[0].op == "inside":
            return guarded(tuple(map(self._size, old.args[0].detail)), self(old.args[1]), self(old.args[2]))
        return Expr(old.op, old.dtype, tuple(map(self, old.args)), old.detail) if old.args else old
