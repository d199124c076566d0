"""Generates a plan's module: a function for each distinct nest, and `main`, which runs the steps in order."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from samediff.compiler.cpu.ir import Function, Integer, Module, Value, literal
from samediff.compiler.cpu.layout import Layout, NestFunction, evaluate
from samediff.compiler.cpu.matmul import ProductWriter, choose_tile
from samediff.compiler.cpu.nests import NestWriter
from samediff.compiler.cpu.schedule import Blocked, Scheduled
from samediff.compiler.cpu.target import Target
from samediff.compiler.cpu.vectorize import choose_loops
from samediff.compiler.expressions import Buffer
from samediff.compiler.fusion import Nest
from samediff.compiler.statements import Library, estimate
from samediff.core.sizes import Dim


class Driver:
    """`main(frame)` returns 0, or 1 with a Python exception set."""

    def __init__(self, steps: Sequence[Scheduled], layout: Layout, target: Target) -> None:
        self.module, self.layout, self.target = Module(), layout, target
        self.callbacks: list[Library] = []  # by the number that `main` passes to Python
        self.main = Function(self.module, "i64", "ptr")
        self.frame = self.main.parameters[0]
        self.run(steps)
        self.main.leave(literal(0))
        self.module.define(self.main, "main")

    def run(self, steps: Sequence[Scheduled]) -> None:
        """Write the code that runs the steps."""
        for whole, group in itertools.groupby(steps, lambda step: isinstance(step, Nest)):
            if whole:
                table = self._table([step for step in group if isinstance(step, Nest)], None)
                self.main.call("samediff_nests", "void", 1, self.frame, *table, 0, 0, 0, 0)
                continue
            for step in group:
                if isinstance(step, Blocked):
                    sizes = map(self.size, (step.rows, step.block, step.grain, step.shares))
                    table = self._table(step.nests, min(estimate(step.block), estimate(step.rows)))
                    self.main.call("samediff_blocks", "void", 1, self.frame, *table, *sizes)
                elif isinstance(step, Library):
                    self._library(step)

    def word(self, key: Buffer) -> Value:
        """The address of the frame's word for a buffer."""
        return self.main.at(self.frame, self.layout.word(key))

    def size(self, size: Dim) -> Integer:
        """A size, as it is at this point of the run."""
        main = self.main
        return evaluate(main, size, lambda atom: main.load(main.at(self.frame, self.layout.word(atom))))

    def flag(self, buffer: Buffer) -> Value:
        """The value of a BOOL scalar."""
        return self.main.compare("ne", self.main.load(self.main.load(self.word(buffer), "ptr"), "i8"), 0)

    def _table(self, nests: Sequence[Nest], block: int | None) -> tuple[Value, int]:
        """The code and the table of each nest, in a table; and their number."""
        entries: list[Value] = []
        words: list[int] = []
        starts = []
        for nest in nests:
            function = NestFunction(self.module, self.layout)
            if nest.stores[0].product:
                ProductWriter(function, nest, choose_tile(nest.stores[0], self.target), block is not None).write()
            else:
                NestWriter(function, nest, choose_loops(nest, self.target, block), block is not None).write()
            entries.append(self.module.define(function))
            starts.append(len(words))
            words += function.table
        table = self.module.table([literal(word) for word in words])
        tables = [Value(f"getelementptr (i64, {table}, i64 {start})", "ptr") for start in starts]
        return self.module.table([value for pair in zip(entries, tables, strict=True) for value in pair]), len(nests)

    def _library(self, step: Library) -> None:
        main = self.main
        for buffer in (*step.inputs, *step.outputs):
            self.layout.word(buffer)
        needed = main.binary("xor", self.flag(step.unless), 1) if step.unless else literal(1, "i1")
        with main.when(needed):
            self.fail_if(main.call("samediff_python", "i64", 1, self.frame, len(self.callbacks)))
        self.callbacks.append(step)

    def fail_if(self, status: Value) -> None:
        """Return at once if a call into Python raised."""
        with self.main.when(self.main.compare("ne", status, 0)):
            self.main.leave(status)
