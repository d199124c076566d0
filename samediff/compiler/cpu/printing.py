"""A schedule as text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from samediff.compiler.cpu.blocks import Blocked
from samediff.compiler.cpu.schedule import Scheduled
from samediff.compiler.expressions import Buffer
from samediff.compiler.fusion import Nest
from samediff.compiler.printing import Printer
from samediff.compiler.statements import Library, Nested, Sizing


def schedule_text(inputs: Sequence[Buffer], steps: Sequence[Scheduled], outputs: Sequence[Buffer]) -> str:
    """The steps, one statement a line, under their loops."""
    printer = Printer()
    ends = [
        f"{name} {' '.join(map(printer.buffer, each))}" for name, each in (("inputs", inputs), ("outputs", outputs))
    ]
    return "\n".join([*ends, *lines_of(steps, printer)])


def lines_of(steps: Sequence[Scheduled], printer: Printer) -> Iterator[str]:
    """The steps as lines of text, each heading before what it holds."""
    for step in steps:
        if isinstance(step, Blocked):
            yield f"for blocks of {step.block} of the {step.rows} rows, in {step.shares} shares:"
            yield from ("    " + line for line in lines_of(step.nests, printer))
        elif isinstance(step, Nest):
            yield from printer.nest(step)
        elif isinstance(step, (Library, Sizing)):
            yield printer.step(step)
        elif isinstance(step, Nested):
            for heading, body in zip(printer.headings(step), step.bodies, strict=True):
                yield heading
                yield from ("    " + line for line in lines_of(body, printer))
