"""Takes a program through every stage, to LLVM IR and a plan for its memory."""

from __future__ import annotations

from samediff.compiler.control import measured_within
from samediff.compiler.cpu import jit
from samediff.compiler.cpu.blocks import Blocked
from samediff.compiler.cpu.driver import Driver
from samediff.compiler.cpu.layout import Layout, Room
from samediff.compiler.cpu.printing import schedule_text
from samediff.compiler.cpu.schedule import Scheduled, nests_of, schedule
from samediff.compiler.cpu.target import Target
from samediff.compiler.cpu.work import work_of
from samediff.compiler.expressions import Buffer
from samediff.compiler.lowering import lower
from samediff.compiler.memory import plan_regions
from samediff.compiler.program import Program
from samediff.compiler.statements import Repeat, Scope, Step, in_order
from samediff.core.sizes import unknowns


class Compiled:
    """A program as LLVM IR, with all that a frame needs to know to run it."""

    def __init__(self, program: Program, target: Target, state: int = 0, writer: type[Driver] = Driver) -> None:
        self.program, self.target = program, target
        self.inputs, statements, self.outputs = lower(program, state)
        self.results = program.outputs[state:]
        self.scope = Scope(program, program.measured)  # at the end of the run
        self.measured = measured_within(program)
        # An output whose size is found in mid-run cannot be allocated before the call, so it is copied out after.
        self.late = [n for n, node in enumerate(self.results) if any(unknowns(x) & self.measured for x in node.shape)]
        self.steps = schedule(statements, target, self.inputs[-program.steady - 1 :] if program.steady else ())
        late = [self.outputs[number] for number in self.late]
        for buffer in late:
            buffer.role = "temporary"
        everything = list(in_order(self.steps))
        uses = [*map(_buffers, everything), late]
        self.regions = plan_regions(uses, self.measured) + plan_regions(uses, self.measured, "scratch")
        # In the order of their last use, so that reading past the end of one fetches the next.
        self.kept = list(dict.fromkeys(x for used in reversed(uses) for x in reversed(used) if x.role == "kept"))[::-1]
        self.threaded = any(isinstance(step, Blocked) and (step.shares, step.parts) != (1, 1) for step in everything)
        stores = [store for step in everything for nest in nests_of(step) for store in nest.stores]
        self.work = None if any(isinstance(step, Repeat) for step in everything) else work_of(stores, target)
        self.layout = Layout([buffer for buffer in self.inputs + self.outputs if buffer.role == "argument"])
        driver = writer(self.steps, self.layout, target)
        self.text, self.callbacks = driver.module.text(), driver.callbacks
        for keys in (late, self.measured, map(Room, self.measured)):
            for key in keys:
                self.layout.word(key)

    def loops(self) -> str:
        """The schedule as text."""
        return schedule_text(self.inputs, self.steps, self.outputs)

    def assembly(self) -> str:
        """The machine code as text."""
        return jit.assembly(self.text, self.target)


def _buffers(step: Scheduled) -> list[Buffer]:
    if isinstance(step, Step):
        return [*step.inputs, *step.outputs]
    return [access.buffer for nest in nests_of(step) for access in nest.accesses()]
