"""Writes LLVM IR as text, which takes a tenth of the time that building it as objects does.

The writer merges equal instructions and places each in the outermost loop where its operands are known, so
that the result needs no optimisation passes.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

import numpy as np

from samediff.compiler.cpu.target import Target


class Value(NamedTuple):
    """A register or a constant: a scalar of `kind`, or a vector if `lanes` is above 1."""

    name: str
    kind: str
    lanes: int = 1
    depth: int = 0  # of the scope that defines it

    @property
    def type(self) -> str:
        """The LLVM type."""
        return type_of(self.kind, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


Integer: TypeAlias = Value | int
NULL = Value("null", "ptr")


def type_of(kind: str, lanes: int) -> str:
    """The type of a scalar or a vector."""
    return kind if lanes == 1 else f"<{lanes} x {kind}>"


def mangled(value: Value) -> str:
    """A type as the names of intrinsics spell it."""
    kind = {"float": "f32", "double": "f64", "ptr": "p0"}.get(value.kind, value.kind)
    return kind if value.lanes == 1 else f"v{value.lanes}{kind}"


def literal(number: float, kind: str = "i64") -> Value:
    """A constant."""
    if kind in ("float", "double"):
        with np.errstate(over="ignore"):
            rounded = float(np.float32(number)) if kind == "float" else float(number)
        return Value(f"0x{struct.pack('>d', rounded).hex()}", kind)
    half = 1 << (int(kind[1:]) - 1)
    return Value(str(int(number) & 1 if kind == "i1" else (int(number) + half) % (2 * half) - half), kind)


def vector(numbers: Sequence[int], kind: str) -> Value:
    """A constant vector of integers."""
    return Value(f"<{', '.join(f'{kind} {int(number)}' for number in numbers)}>", kind, len(numbers))


def as_value(number: Integer, kind: str = "i64") -> Value:
    """`number`, with a Python integer made a constant."""
    return number if isinstance(number, Value) else literal(number, kind)


class Module:
    """Functions, declarations and tables. Functions with equal text are kept once."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.declarations: dict[str, None] = {}
        self._definitions: dict[str, str] = {}
        self._functions: dict[str, str] = {}
        self._tables: list[str] = []

    def define(self, function: Function, name: str | None = None) -> Value:
        """Add a function, and return its address. One that is given a name can be looked up once linked."""
        text = function.text()
        if name or text not in self._definitions:
            symbol = self._definitions[text] = f"@{name or f'nest{len(self._definitions)}'}"
            self._functions[symbol] = f"define {function.result} {symbol}{text}"
        return Value(self._definitions[text], "ptr")

    def table(self, items: Sequence[Value]) -> Value:
        """Add a constant array, and return its address."""
        name = f"@table{len(self._tables)}"
        kind = items[0].kind if items else "i64"
        self._tables.append(f"{name} = private constant [{len(items)} x {kind}] [{', '.join(map(str, items))}]")
        return Value(name, "ptr")

    def text(self) -> str:
        """The whole module."""
        return self.pieces(1)[0]

    def size(self) -> int:
        """The length of the functions' text, which is what takes time to compile."""
        return sum(map(len, self._functions.values()))

    def pieces(self, count: int) -> list[str]:
        """The module as several of about equal size. Only the last function may use tables."""
        *others, last = self._functions
        groups = [{last: None}, *({} for _ in range(count - 1))]
        sizes = [len(self._functions[last]), *[0] * (count - 1)]
        for symbol in sorted(others, key=lambda symbol: -len(self._functions[symbol])):
            least = sizes.index(min(sizes))
            groups[least][symbol] = None
            sizes[least] += len(self._functions[symbol])
        attributes = 'attributes #0 = { nounwind "prefer-vector-width"="512" "min-legal-vector-width"="512" }'
        texts = []
        for group in groups:
            # A call states its own signature.
            functions = [text if x in group else f"declare void {x}()" for x, text in self._functions.items()]
            texts.append("\n".join([*self.declarations, *functions, *self._tables * (last in group), attributes, ""]))
        return texts


class _Scope:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.known: dict[str, Value] = {}


class Function:
    """A function being written."""

    def __init__(self, module: Module, result: str, *parameters: str) -> None:
        self.module, self.result = module, result
        self.parameters = [Value(f"%p{number}", kind) for number, kind in enumerate(parameters)]
        self._scopes = [_Scope()]
        self._count = 0

    def text(self) -> str:
        """The signature and the body."""
        (scope,) = self._scopes
        ending = "ret void" if self.result == "void" else "unreachable"
        return "\n".join([f"({', '.join(map(str, self.parameters))}) #0 {{", *scope.lines, ending, "}"])

    def _fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def pure(self, text: str, kind: str, lanes: int, *operands: Value) -> Value:
        """An instruction that is safe to run early, and once for all its equals."""
        depth = max([operand.depth for operand in operands], default=0)
        scope = self._scopes[depth]
        value = scope.known.get(text)
        if value is None:
            value = scope.known[text] = Value(self._fresh("%v"), kind, lanes, depth)
            scope.lines.append(f"{value.name} = {text}")
        return value

    def effect(self, text: str, kind: str = "void", lanes: int = 1) -> Value:
        """An instruction that runs just where it is written."""
        value = Value(self._fresh("%v"), kind, lanes, len(self._scopes) - 1)
        self._scopes[-1].lines.append(text if kind == "void" else f"{value.name} = {text}")
        return value

    def call(self, name: str, kind: str, lanes: int, *arguments: Integer, pure: bool = False) -> Value:
        """A call of a function from outside the module."""
        values, result = [as_value(argument) for argument in arguments], type_of(kind, lanes)
        self.module.declarations[f"declare {result} @{name}({', '.join(value.type for value in values)})"] = None
        text = f"call {result} @{name}({', '.join(map(str, values))})"
        return self.pure(text, kind, lanes, *values) if pure else self.effect(text, kind, lanes)

    def invoke(self, address: Value, kind: str, *arguments: Integer) -> Value:
        """A call through an address."""
        return self.effect(f"call {kind} {address.name}({', '.join(str(as_value(each)) for each in arguments)})", kind)

    def intrinsic(self, name: str, *arguments: Value) -> Value:
        """One of LLVM's elementwise functions."""
        values = self.level(*arguments)
        return self.call(f"llvm.{name}.{mangled(values[0])}", values[0].kind, values[0].lanes, *values, pure=True)

    def splat(self, value: Value, lanes: int) -> Value:
        """`value` in every lane."""
        if value.lanes == lanes:
            return value
        if not value.name.startswith("%"):
            return Value(f"splat ({value})", value.kind, lanes)
        text = f"insertelement {type_of(value.kind, lanes)} poison, {value}, i32 0"
        return self.shuffle(self.pure(text, value.kind, lanes, value), [0] * lanes)

    def shuffle(self, value: Value, lanes: Sequence[int], other: Value | None = None) -> Value:
        """The chosen lanes of a vector, or of two end to end; for one lane, a scalar."""
        if len(lanes) == 1:
            return self.pure(f"extractelement {value}, i32 {lanes[0]}", value.kind, 1, value)
        text = f"shufflevector {value}, {other or value.type + ' poison'}, {vector(lanes, 'i32')}"
        return self.pure(text, value.kind, len(lanes), value, other or value)

    def level(self, *values: Value) -> list[Value]:
        """The values, as vectors if any is one."""
        lanes = max([value.lanes for value in values])
        return [self.splat(value, lanes) for value in values]

    def binary(self, operation: str, first: Integer, second: Integer, kind: str | None = None) -> Value:
        """An instruction with two operands of one type. `kind` is that of the result, if it differs."""
        model = first if isinstance(first, Value) else as_value(second)
        a, b = self.level(as_value(first, model.kind), as_value(second, model.kind))
        return self.pure(f"{operation} {a}, {b.name}", kind or a.kind, a.lanes, a, b)

    def compare(self, relation: str, first: Integer, second: Integer) -> Value:
        """A comparison of integers or pointers."""
        return self.binary(f"icmp {relation}", first, second, "i1")

    def select(self, condition: Value, then: Integer, otherwise: Integer) -> Value:
        """`then` where `condition` holds, else `otherwise`."""
        kind = (then if isinstance(then, Value) else as_value(otherwise)).kind
        c, a, b = self.level(condition, as_value(then, kind), as_value(otherwise, kind))
        return self.pure(f"select {c}, {a}, {b}", kind, a.lanes, c, a, b)

    def convert(self, operation: str, value: Value, kind: str) -> Value:
        """A conversion of each lane."""
        return self.pure(f"{operation} {value} to {type_of(kind, value.lanes)}", kind, value.lanes, value)

    def any(self, mask: Value) -> Value:
        """Whether any lane is true."""
        return (
            mask if mask.lanes == 1 else self.call(f"llvm.vector.reduce.or.{mangled(mask)}", "i1", 1, mask, pure=True)
        )

    def add(self, first: Integer, second: Integer) -> Integer:
        """The sum of two indices."""
        if isinstance(first, int) and isinstance(second, int):
            return first + second
        return second if first == 0 else first if second == 0 else self.binary("add nsw", first, second)

    def subtract(self, first: Integer, second: Integer) -> Integer:
        """The difference of two indices."""
        return self.add(first, self.multiply(second, -1))

    def multiply(self, first: Integer, second: Integer) -> Integer:
        """The product of two indices."""
        if isinstance(first, int) and isinstance(second, int):
            return first * second
        if 0 in (first, second):
            return 0
        return second if first == 1 else first if second == 1 else self.binary("mul nsw", first, second)

    def extreme(self, kind: str, first: Integer, second: Integer) -> Integer:
        """The `"max"` or `"min"` of two indices."""
        if isinstance(first, int) and isinstance(second, int):
            return max(first, second) if kind == "max" else min(first, second)
        return self.intrinsic(f"s{kind}", as_value(first), as_value(second))

    def at(self, pointer: Value, offset: Integer, kind: str = "i64") -> Value:
        """The address `offset` elements past `pointer`."""
        if offset == 0:
            return pointer
        step = as_value(offset)
        return self.pure(f"getelementptr {kind}, {pointer}, {step}", "ptr", step.lanes, pointer, step)

    def load(self, pointer: Value, kind: str = "i64", lanes: int = 1, fixed: bool = False) -> Value:
        """Read memory. If it is `fixed` while the function runs, the load may move and merge."""
        text = f"load {type_of(kind, lanes)}, {pointer}, align 1"
        return self.pure(text, kind, lanes, pointer) if fixed else self.effect(text, kind, lanes)

    def store(self, pointer: Value, value: Integer) -> None:
        """Write memory."""
        self.effect(f"store {as_value(value)}, {pointer}, align 1")

    def reserve(self, kind: str, count: int) -> Value:
        """The address of room on the stack."""
        pointer = Value(self._fresh("%v"), "ptr")
        self._scopes[0].lines.insert(0, f"{pointer.name} = alloca {kind}, i64 {count}, align 64")
        return pointer

    def spill(self, values: Sequence[Value]) -> Value:
        """The address of the values, written one after another to the stack."""
        kind, pointer = values[0].type, self.reserve(values[0].type, len(values))
        for number, value in enumerate(values):
            self.store(self.at(pointer, number, kind), value)
        return pointer

    def leave(self, value: Value | None = None) -> None:
        """Return."""
        self.effect(f"ret {value or 'void'}\n{self._fresh('after')}:")

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        """Run what the block writes only if `condition` holds."""
        label = self._fresh("when")
        self._scopes.append(_Scope())
        yield
        inner = self._scopes.pop().lines
        branch = f"br {condition}, label %{label}, label %{label}.end"
        self._scopes[-1].lines += [branch, f"{label}:", *inner, f"br label %{label}.end", f"{label}.end:"]

    def rarely(self, condition: Value, usual: Value, special: Callable[[], Value]) -> Value:
        """`usual`, or what `special` writes if `condition` holds, which it seldom does."""
        key, scope = f"rarely {condition} {usual}", self._scopes[-1]
        if key not in scope.known:
            label = self._fresh("rare")
            self._scopes.append(_Scope())
            value, inner = special(), self._scopes.pop().lines
            scope.lines += [
                f"br label %{label}.before\n{label}.before:",
                f'br {condition}, label %{label}, label %{label}.end, !prof !{{!"branch_weights", i32 1, i32 9999}}',
                f"{label}:",
                *inner,
                f"br label %{label}.done\n{label}.done:\nbr label %{label}.end\n{label}.end:",
            ]
            sources = f"[{usual.name}, %{label}.before], [{value.name}, %{label}.done]"
            scope.known[key] = self.effect(f"phi {usual.type} {sources}", usual.kind, usual.lanes)
        return scope.known[key]

    def repeat(
        self,
        initial: Sequence[Value],
        body: Callable[[list[Value]], tuple[Sequence[Value], Value]],
        entry: Value | None = None,
    ) -> list[Value]:
        """If `entry` holds, run `body` until it says to stop. It maps the carried values to new ones and "again"."""
        label, depth = self._fresh("loop"), len(self._scopes)
        carried = [Value(self._fresh("%v"), value.kind, value.lanes, depth) for value in initial]
        self._scopes.append(_Scope())
        updated, again = body(carried)
        inner = self._scopes.pop().lines
        final = [Value(self._fresh("%v"), value.kind, value.lanes, depth - 1) for value in initial]

        def merges(values: Sequence[Value]) -> list[str]:
            return [
                f"{value.name} = phi {value.type} [{first.name}, %{label}.before], [{last.name}, %{label}.again]"
                for value, first, last in zip(values, initial, updated, strict=True)
            ]

        self._scopes[-1].lines += [
            f"br label %{label}.before\n{label}.before:",
            f"br {entry or 'i1 true'}, label %{label}, label %{label}.end\n{label}:",
            *merges(carried),
            *inner,
            f"br label %{label}.again\n{label}.again:",
            f"br {again}, label %{label}, label %{label}.end\n{label}.end:",
            *merges(final),
        ]
        return final

    def loop(
        self,
        start: Integer,
        stop: Integer,
        step: Integer,
        body: Callable[[Integer, list[Value]], Sequence[Value] | None],
        initial: Sequence[Value] = (),
    ) -> list[Value]:
        """`for index in range(start, stop, step): carried = body(index, carried)`."""
        known = isinstance(start, int) and isinstance(stop, int)
        if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int) and stop - start <= step:
            return list((body(start, list(initial)) or ()) if start < stop else initial)

        def once(values: list[Value]) -> tuple[list[Value], Value]:
            updated = body(values[0], values[1:]) or ()
            following = as_value(self.add(values[0], step))
            return [following, *updated], self.compare("slt", following, stop)

        return self.repeat([as_value(start), *initial], once, None if known else self.compare("slt", start, stop))[1:]
