"""Generates a plan's module: a function for each distinct nest, and `main`, which runs the steps in order."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from samediff.compiler.cpu.blocks import Block, Blocked
from samediff.compiler.cpu.ir import Function, Integer, Module, Value, literal
from samediff.compiler.cpu.layout import PARTS, Layout, NestFunction, Room, Word, evaluate
from samediff.compiler.cpu.matmul import ProductWriter
from samediff.compiler.cpu.nests import NestWriter
from samediff.compiler.cpu.packing import choose_tile
from samediff.compiler.cpu.schedule import Scheduled, nests_of
from samediff.compiler.cpu.target import Target
from samediff.compiler.cpu.vectorize import choose_loops
from samediff.compiler.cpu.work import is_wide, work_of
from samediff.compiler.expressions import Buffer
from samediff.compiler.fusion import Nest
from samediff.compiler.memory import bytes_of
from samediff.compiler.signatures import Signature
from samediff.compiler.statements import Choose, Library, Repeat, Sizing
from samediff.core.sizes import Atom, Dim

_DIRECT_CALLS = 16
_STEP_WORK = 50  # what a step of a loop costs apart from its stores
_FULL_TANK = 1 << 26  # instructions between two looks for Ctrl-C: some tens of milliseconds


class Driver:
    """`main(frame)` returns 0, or 1 with a Python exception set."""

    def __init__(self, steps: Sequence[Scheduled], layout: Layout, target: Target) -> None:
        self.module, self.layout, self.target = Module(target), layout, target
        self.callbacks: list[Library | Sizing | None] = []  # by the number that `main` passes to Python
        self._written: dict[Hashable, tuple[NestFunction, Value]] = {}
        self.main = Function(self.module, "i64", "ptr")
        self.frame = self.main.parameters[0]
        self.run(steps)
        self.main.leave(literal(0))
        self.module.define(self.main, "main")

    def run(self, steps: Sequence[Scheduled]) -> None:
        """Write the code that runs the steps."""
        for whole, group in itertools.groupby(steps, lambda step: isinstance(step, Nest)):
            if whole:
                self._whole([step for step in group if isinstance(step, Nest)])
            else:
                for step in group:
                    _WRITERS[type(step)](self, step)

    def panel_bytes(self) -> int:
        """The most that any nest asked of `NestFunction.panel`."""
        return max((function.panel_bytes for function, _ in self._written.values()), default=0)

    def word(self, key: Buffer | Atom | Room) -> Value:
        """The address of the frame's word for a buffer or a size."""
        return self.main.at(self.frame, self.layout.word(key))

    def size(self, size: Dim) -> Integer:
        """A size, as it is at this point of the run."""
        main = self.main
        return evaluate(main, size, lambda atom: main.load(self.word(atom)))

    def flag(self, buffer: Buffer) -> Value:
        """The value of a BOOL scalar."""
        return self.main.compare("ne", self.main.load(self.main.load(self.word(buffer), "ptr"), "i8"), 0)

    def _entries(self, nests: Sequence[Nest], block: Block | None) -> list[tuple[Value, Value]]:
        """The code and the table of each nest."""
        functions: list[Value] = []
        words: list[int] = []
        starts = []
        for nest in nests:
            signature = Signature(nest)
            if (signature.key, block) not in self._written:
                function = NestFunction(self.module, signature.origins)
                if nest.stores[0].product:
                    ProductWriter(function, nest, choose_tile(nest.stores[0], self.target), block).write()
                else:
                    NestWriter(
                        function, nest, choose_loops(nest, self.target, block and block.rows), block is not None
                    ).write()
                self._written[signature.key, block] = function, self.module.define(function)
            function, code = self._written[signature.key, block]
            functions.append(code)
            starts.append(len(words))
            words += function.table(self.layout, signature.origins)
        table = self.module.table([literal(word) for word in words])
        return [
            (code, Value(f"getelementptr (i64, {table}, i64 {at})", "ptr"))
            for code, at in zip(functions, starts, strict=True)
        ]

    def _table(self, entries: Sequence[tuple[Value, Value]]) -> tuple[Value, Value, int]:
        return self.frame, self.module.table([value for entry in entries for value in entry]), len(entries)

    def _whole(self, nests: Sequence[Nest]) -> None:
        entries = self._entries(nests, None)
        # A long run of calls is quicker to compile as a table.
        if len(entries) > _DIRECT_CALLS:
            self.main.call("samediff_nests", "void", 1, *self._table(entries), 0, 0, 0, 0)
            return
        for code, table in entries:
            self.main.invoke(code, "void", self.frame, table, 0, 0, 0, 0)

    def _blocked(self, step: Blocked) -> None:
        main, entries = self.main, self._entries(step.nests, step.typical())
        rows, block, grain, shares, parts = map(self.size, (step.rows, step.block, step.grain, step.shares, step.parts))
        wide = [is_wide(nest.stores[0]) for nest in step.nests]
        if any(wide):
            main.store(self.word(PARTS), parts)
        if step.parts == 1:
            main.call("samediff_blocks", "void", 1, *self._table(entries), rows, block, grain, shares)
            return
        with main.when(main.compare("eq", parts, 1)):
            main.call("samediff_blocks", "void", 1, *self._table(entries), rows, block, grain, shares)
        with main.when(main.compare("ne", parts, 1)):
            for shared, group in itertools.groupby(zip(wide, entries, strict=True), lambda pair: pair[0]):
                run = [entry for _, entry in group]
                # A product may read all the columns of the one before it.
                for entry in run if shared else ():
                    main.call("samediff_blocks", "void", 1, *self._table([entry]), parts, 1, 1, parts)
                if not shared:
                    main.call("samediff_nests", "void", 1, *self._table(run), 0, rows, 0, 0)

    def _python(self, step: Library | Sizing | None, needed: Value) -> None:
        """Have Python run a step if `needed` holds, and return at once if that raises."""
        main = self.main
        with main.when(needed):
            status = main.call("samediff_python", "i64", 1, self.frame, len(self.callbacks))
            with main.when(main.compare("ne", status, 0)):
                main.leave(status)
        self.callbacks.append(step)

    def _library(self, step: Library) -> None:
        for buffer in (*step.inputs, *step.outputs):
            self.layout.word(buffer)
        self._python(step, self.main.binary("xor", self.flag(step.unless), 1) if step.unless else literal(1, "i1"))

    def _sizing(self, step: Sizing) -> None:
        main, needed = self.main, literal(0, "i1")
        if step.atom:
            count = main.load(main.load(self.word(step.inputs[0]), "ptr"))
            main.store(self.word(step.atom), count)
            needed = main.compare("uge", count, main.load(self.word(Room(step.atom))))
        for left, relation, right, *_ in step.requirements:
            broken = main.compare("ne" if relation == "==" else "slt", self.size(left), self.size(right))
            needed = main.binary("or", needed, broken)
        self._python(step, needed)

    def _choose(self, step: Choose) -> None:
        chosen = self.flag(step.inputs[0])
        for body, condition in zip(step.bodies, (chosen, self.main.binary("xor", chosen, 1)), strict=True):
            with self.main.when(condition):
                self.run(body)

    def _repeat(self, step: Repeat) -> None:
        main, (body,) = self.main, step.bodies
        stores = [store for each in body for nest in nests_of(each) for store in nest.stores]
        work, fuel = self.size(work_of(stores, self.target) + _STEP_WORK), main.at(self.frame, Word.FUEL)
        slices = [(part, main.load(self.word(whole), "ptr"), self.size(bytes_of(part))) for part, whole in step.slices]

        def once() -> None:
            self.run(body)
            left = main.binary("sub", main.load(fuel), work)
            spent = main.compare("slt", left, 0)
            main.store(fuel, main.select(spent, _FULL_TANK, left))
            self._python(None, spent)

        def tested(_: object) -> tuple[list[Value], Value]:
            once()
            return [], self.flag(step.outputs[0])

        if step.length is None:
            main.repeat([], tested, self.flag(step.outputs[0]))
            return
        length = self.size(step.length)

        def counted(number: Integer, _: object) -> None:
            position = main.subtract(main.add(length, -1), number) if step.reverse else number
            for part, whole, stride in slices:
                main.store(self.word(part), main.at(whole, main.multiply(position, stride), "i8"))
            once()

        main.loop(0, length, 1, counted)


_WRITERS: dict[type, Callable[[Driver, Any], None]] = {
    Blocked: Driver._blocked,
    Library: Driver._library,
    Sizing: Driver._sizing,
    Choose: Driver._choose,
    Repeat: Driver._repeat,
}
