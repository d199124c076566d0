"""Takes a program through every stage, to code that is loaded and a plan for its memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from samediff.compiler.control import measured_within
from samediff.compiler.cpu import jit
from samediff.compiler.cpu.driver import Driver
from samediff.compiler.cpu.layout import Layout, Room
from samediff.compiler.cpu.schedule import Blocked, Scheduled, in_order, nests_of, schedule, work_of
from samediff.compiler.cpu.target import Target
from samediff.compiler.expressions import Buffer
from samediff.compiler.fusion import Nest, row_length
from samediff.compiler.lowering import lower
from samediff.compiler.memory import plan_regions
from samediff.compiler.program import Program
from samediff.compiler.statements import Library, Nested, Printer, Repeat, Scope, Sizing, Step, extent
from samediff.core.sizes import unknowns


class Compiled:
    """A program as LLVM IR, with all that a frame needs to know to run it."""

    def __init__(self, program: Program, target: Target) -> None:
        self.program, self.target = program, target
        self.inputs, statements, self.outputs = lower(program)
        self.scope = Scope(program, program.measured)  # at the end of the run
        self.measured = measured_within(program)
        # An output whose size is found in mid-run cannot be allocated before the call, so it is copied out after.
        self.late = [
            n for n, node in enumerate(program.outputs) if any(unknowns(x) & self.measured for x in node.shape)
        ]
        self.steps = schedule(statements, target)
        late = [self.outputs[number] for number in self.late]
        for buffer in late:
            buffer.role = "temporary"
        everything = list(in_order(self.steps))
        self.regions = plan_regions([*map(_buffers, everything), late], self.measured)
        self.threaded = any(isinstance(step, Blocked) and step.shares != 1 for step in everything)
        stores = [store for step in everything for nest in nests_of(step) for store in nest.stores]
        self.work = None if any(isinstance(step, Repeat) for step in everything) else work_of(stores, target)
        self.layout = Layout([buffer for buffer in self.inputs + self.outputs if buffer.role == "argument"])
        driver = Driver(self.steps, self.layout, target)
        self.text, self.callbacks = driver.module.text(), driver.callbacks
        for keys in (late, self.measured, map(Room, self.measured)):
            for key in keys:
                self.layout.word(key)

    def overwrites(self, updates: Mapping[int, int]) -> dict[int, int]:
        """Those of the (output, input) pairs that can be one array: no old element is read after its new one is
        written, and no later step can fail and leave the update half done."""
        if not updates:
            return {}
        stores = [(step, nest, store) for step in self.steps for nest in nests_of(step) for store in nest.stores]
        safe_from = max((n for n, step in enumerate(self.steps) if isinstance(step, Step)), default=-1)
        numbers = {step: number for number, step in enumerate(self.steps)}
        writers: dict[Buffer, list[int]] = {}
        readers: dict[Buffer, list[int]] = {}
        for position, (_, _, store) in enumerate(stores):
            writers.setdefault(store.target.buffer, []).append(position)
            for access in store.reads:
                readers.setdefault(access.buffer, []).append(position)

        def safe(new: Buffer, old: Buffer) -> bool:
            if len(writers.get(new, ())) != 1 or max(readers.get(old, [0])) > writers[new][0]:
                return False
            step, nest, writer = stores[writers[new][0]]
            for other_step, other_nest, reader in map(stores.__getitem__, readers.get(old, ())):
                for access in (each for each in reader.reads if each.buffer is old and other_step is step):
                    if other_nest is nest:
                        if writer.reduced or access != writer.target._replace(buffer=old):
                            return False
                    elif row_length(reader, access) is None or row_length(writer, writer.target) is None:
                        return False
            return numbers[step] > safe_from

        return {new: old for new, old in updates.items() if safe(self.outputs[new], self.inputs[old])}

    def loops(self) -> str:
        """The schedule as text."""
        printer = Printer()
        lines = [
            f"inputs {' '.join(map(printer.buffer, self.inputs))}",
            f"outputs {' '.join(map(printer.buffer, self.outputs))}",
        ]
        return "\n".join([*lines, *_lines(self.steps, printer)])

    def assembly(self) -> str:
        """The machine code as text."""
        return jit.assembly(self.text, self.target)


def _buffers(step: Scheduled) -> Iterable[Buffer]:
    if isinstance(step, Step):
        return [*step.inputs, *step.outputs]
    return [access.buffer for nest in nests_of(step) for access in nest.accesses()]


def _lines(steps: Sequence[Scheduled], printer: Printer) -> Iterator[str]:
    for step in steps:
        if isinstance(step, Blocked):
            yield f"for blocks of {step.block} of the {step.rows} rows, in {step.shares} shares:"
            yield from ("    " + line for line in _lines(step.nests, printer))
        elif isinstance(step, Nest):
            yield f"for {', '.join(f'{axis} < {extent(axis)}' for axis in step.axes)}:" if step.axes else "once:"
            yield from ("    " + printer.store(store) for store in step.stores)
        elif isinstance(step, Library):
            inputs, outputs = (", ".join(map(printer.buffer, each)) for each in (step.inputs, step.outputs))
            yield f"{outputs} = in Python: {step.node.primitive!r} of {inputs}"
        elif isinstance(step, Sizing):
            conditions = " and ".join(f"{left} {relation} {right}" for left, relation, right, *_ in step.requirements)
            yield f"{step.atom} = {printer.buffer(step.inputs[0])}[0]" if step.atom else f"require {conditions}"
        elif isinstance(step, Nested):
            for heading, body in zip(_headings(step, printer), step.bodies, strict=True):
                yield heading
                yield from ("    " + line for line in _lines(body, printer))


def _headings(step: Nested, printer: Printer) -> list[str]:
    if not isinstance(step, Repeat):
        return [f"if {printer.buffer(step.inputs[0])}[0]:", "else:"]
    if step.length is None:
        return [f"while {printer.buffer(step.outputs[0])}[0]:"]
    slices = "".join(f", {printer.buffer(part)} in {printer.buffer(whole)}" for part, whole in step.slices)
    return [f"repeat {step.length} times{' backwards' * step.reverse}{slices}:"]
