"""The text of one kernel as it is written, and the values of expressions at one index in it."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from samediff.compiler.cuda import scalars
from samediff.compiler.cuda.forms import Atomic
from samediff.compiler.cuda.hints import Hints
from samediff.compiler.expressions import Access, Buffer, Expr
from samediff.compiler.functions import FUNCTIONS
from samediff.compiler.statements import Store, extent
from samediff.core.dtypes import DataType
from samediff.core.sizes import Atom, Dim, atoms, never_negative, substitute, terms_of


class Home(NamedTuple):
    """An array that stands in for a buffer, from one of its elements on."""

    name: str
    first: Dim = 0


class Code:
    """Lines of a kernel's body. Buffers and sizes become parameters as they are used, so equal kernels are equal text.

    `idx` is the type of index arithmetic, and `t` the number of the thread in its block.
    """

    def __init__(self, threads: int, hints: Hints) -> None:
        self.threads, self.hints = threads, hints
        self.lines: list[str] = []
        self.parameters: dict[Buffer | Atom, str] = {}
        self.written: set[Buffer] = set()
        self.homes: dict[Buffer, Home] = {}
        self.names: dict[Atom, str] = {}  # of the unknowns that are not parameters
        self.shared = self.scratch = 0  # bytes of the two arrays in shared memory
        self._depth, self._numbers = 1, itertools.count()

    def line(self, text: str) -> None:
        """Add a line."""
        self.lines.append("    " * self._depth + text)

    @contextmanager
    def under(self, heading: str = "", unroll: int | None = None) -> Iterator[None]:
        """Put lines in braces after `heading`."""
        if unroll:
            self.line(f"#pragma unroll {unroll}")
        self.line(f"{heading} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    def fresh(self, stem: str) -> str:
        """A new name."""
        return f"{stem}{next(self._numbers)}"

    def let(self, kind: str, text: str, stem: str = "v", constant: bool = True) -> str:
        """Declare a variable, and return its name."""
        name = self.fresh(stem)
        self.line(f"{'const ' * constant}{kind} {name} = {text};")
        return name

    def pointer(self, buffer: Buffer, write: bool = False) -> str:
        """The array that holds a buffer."""
        if buffer in self.homes:
            return self.homes[buffer].name
        self.written.update([buffer] * write)
        return self.parameters.setdefault(buffer, f"p{len(self.parameters)}")

    def size(self, size: Dim) -> str:
        """A size, as an expression that needs no brackets."""
        return Point(self).index(size)

    def definition(self) -> str:
        """The kernel from its parameters on. Only what no thread writes may go through the read-only cache."""
        parameters = [
            f"i64 {name}"
            if isinstance(key, Atom)
            else f"{scalars.stored_type(key.dtype)}* {name}"
            if key in self.written
            else f"const {scalars.stored_type(key.dtype)}* __restrict__ {name}"
            for key, name in self.parameters.items()
        ]
        arrays = {"shared": self.shared, "scratch": self.scratch}
        start = [f"    __shared__ Four<u32> {name}[{-(-count // 16)}];" for name, count in arrays.items() if count]
        start.append(f"    const int t = threadIdx.x % {self.threads};")
        return "\n".join([f"({', '.join(parameters)}) {{", *start, *self.lines, "}"])


class Point:
    """Evaluates expressions in one scope. `names` holds loop variables, and `axes` the axes in terms of those."""

    def __init__(
        self,
        code: Code,
        names: Mapping[Atom, str] | None = None,
        axes: Mapping[Atom, Dim] | None = None,
        transient: Collection[Buffer] = (),
    ) -> None:
        self.code, self._names, self._axes, self._transient = code, names or {}, axes or {}, transient
        self.values: dict[Expr, str] = {}
        self.stored: dict[Buffer, dict[Dim, str]] = {}
        self._known: dict[tuple[str, str], str] = {}

    def _let(self, kind: str, text: str) -> str:
        if (kind, text) not in self._known:
            self._known[kind, text] = self.code.let(kind, text)
        return self._known[kind, text]

    def index(self, size: Dim, kind: str = "idx") -> str:
        """Index arithmetic. Where axes follow each other in memory, the loop variable is not taken apart."""
        whole = substitute(size, self._axes) if self._axes else size
        return self._polynomial(whole if _divisions(whole) <= _divisions(size) else size, kind)

    def _polynomial(self, size: Dim, kind: str) -> str:
        if isinstance(size, int):
            return scalars.number(size, DataType.LONG) if _is_long(size) else f"({size})" if size < 0 else str(size)
        # The terms of a remainder, times a stride, may overflow though their sum cannot. Unsigned ones wrap back.
        wraps = kind == "idx" and any(m and factor < 0 for m, factor in size.terms) and _divisions(size)
        cast, parts = "uidx({})" if wraps else "i64({})" if kind == "i64" else "{}", []
        for monomial, factor in sorted(size.terms, key=lambda term: (term[1] < 0, not term[0])):
            factors = [cast.format(self._atom(atom, kind)) for atom in monomial]
            factors += [self._polynomial(abs(factor), kind)] if abs(factor) != 1 or not factors else []
            parts.append(f"{'-' if factor < 0 else '+'} {' * '.join(factors)}")
        text = " ".join(parts).removeprefix("+ ")
        return text if text.isidentifier() else self._let(kind, text)

    def _atom(self, atom: Atom, kind: str) -> str:
        code = self.code
        if atom in self._axes:
            return self._polynomial(self._axes[atom], "idx")
        if atom.kind == "axis":
            return self._names[atom]
        if atom.kind == "symbol":
            return code.names.get(atom) or f"{kind}({code.parameters.setdefault(atom, f'n{len(code.parameters)}')})"
        sizes = atom.arguments()
        # What is clipped, such as the end of a slice, may be far beyond any array.
        exact = "i64" if atom.kind != "div" or any(map(_is_long, sizes)) else kind
        first, *others = (self._polynomial(each, exact) for each in sizes)
        if atom.kind != "div":
            for other in others:
                first = self._let(exact, scalars.operate(atom.kind, DataType.LONG, first, other))
            return self._let(kind, first)
        if not all(map(never_negative, sizes)):
            return self._let(kind, f"floor_divide<{exact}>({first}, {others[0]})")
        unsigned = "u64" if exact == "i64" else "uidx"
        quotient = f"{unsigned}({first}) / {unsigned}({others[0]})"
        return self._let(kind, quotient if isinstance(sizes[1], int) else f"{others[0]} == 0 ? 0 : {quotient}")

    def inside(self, guards: Collection[Dim]) -> str:
        """Whether every guard is at least 0."""
        return " && ".join(f"{self.index(guard)} >= 0" for guard in guards) or "true"

    def element(self, access: Access, write: bool = False) -> str:
        """The element at `access`, to read or to assign to."""
        home = self.code.homes.get(access.buffer)
        position = self.index(access.position - home.first if home else access.position)
        offset = f" + {self.value(access.offset)}" if access.offset else ""
        return f"{self.code.pointer(access.buffer, write)}[{position}{offset}]"

    def load(self, access: Access) -> str:
        """The value at `access`, or 0 where a guard fails."""
        forwarded = None if access.offset else self.stored.get(access.buffer, {}).get(access.position)
        if forwarded:
            return forwarded
        element = self.element(access)
        text = f"{self.inside(access.guards)} ? {element} : 0" if access.guards else element
        return self.code.let(scalars.type_of(access.buffer.dtype), text)

    def store(self, access: Access, value: str, condition: str = "") -> None:
        """Write a value. Later loads at this point take it from its register."""
        # Only two positions that are both numbers are sure to differ.
        known = self.stored.get(access.buffer, {})
        apart = not access.offset and isinstance(access.position, int) and isinstance(next(iter(known), 0), int)
        known = self.stored[access.buffer] = known if apart else {}
        if not access.offset:
            known[access.position] = value
        if access.buffer not in self._transient:
            self._do(access, f"{self.element(access, write=True)} = {value};", condition)

    def _do(self, access: Access, statement: str, condition: str = "") -> None:
        conditions = " && ".join(filter(None, (self.inside(access.guards) if access.guards else "", condition)))
        self.code.line(f"if ({conditions}) {statement}" if conditions else statement)

    def run(self, store: Store) -> None:
        """Carry out a statement that is not a reduction."""
        target, value = store.target, store.value
        if isinstance(store, Atomic):
            place = self.element(target, write=True)
            self._do(target, scalars.atomic(value.op, value.dtype, place, self.value(value.args[1])))
        elif value.op == "only_if":
            self.store(target, self.value(value.args[1]), self.value(value.args[0]))
        else:
            self.store(target, self.value(value))

    def value(self, expression: Expr) -> str:
        """A variable or a constant that holds the value of an expression."""
        if expression not in self.values:
            self.values[expression] = self._compute(expression)
        return self.values[expression]

    def _compute(self, expression: Expr) -> str:
        op, detail, dtype = expression.op, expression.detail, expression.dtype
        kind = scalars.type_of(dtype)
        if op == "const":
            return scalars.number(detail, dtype)
        if op == "load":
            return self.load(detail)
        if op in ("index", "inside"):
            return self._let(kind, self.index(detail, "i64") if op == "index" else self.inside(detail))
        if op == "mended":
            return self._mended(expression)
        if op in ("ldexp", "exponent", "mantissa"):
            return self.value(expression.args[-1])
        if op in FUNCTIONS and op not in scalars.NATIVE and dtype.is_float:
            return self.value(FUNCTIONS[op](*expression.args))
        values = [self.value(argument) for argument in expression.args]
        if op in ("cast", "truncate", "bitcast"):
            return self._let(kind, scalars.convert(op, values[0], expression.args[0].dtype, dtype))
        if op in ("libm", "patch"):
            wide = (f"double({each})" for each in values[2 * (op == "patch") :])
            call = f"{kind}({scalars.operate(detail, DataType.DOUBLE, *wide)})"
            return self._let(kind, call if op == "libm" else f"{values[0]} ? {call} : {values[1]}")
        return self._let(kind, scalars.operate(op, expression.args[-1].dtype, *values))

    def _mended(self, expression: Expr) -> str:
        code, (usual, term), along = self.code, expression.args, expression.detail
        total, step = code.let(scalars.type_of(expression.dtype), self.value(usual), constant=False), code.fresh("k")
        with code.under(f"if ({total} != {total})"):
            code.line(f"{total} = 0;")
            with code.under(f"for (idx {step} = 0; {step} < {code.size(extent(along))}; ++{step})", unroll=1):
                code.line(f"{total} += {Point(code, {**self._names, along: step}, self._axes).value(term)};")
        return total


def _divisions(size: Dim) -> int:
    return len({atom for atom in atoms(size) if atom.kind == "div"})


def _is_long(size: Dim) -> bool:
    return any(abs(factor) >= 2**31 for _, factor in terms_of(size))
