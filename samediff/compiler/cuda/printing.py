"""A schedule as text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from samediff.compiler.cuda.compile import Compiled
from samediff.compiler.cuda.forms import Gemm, Verify
from samediff.compiler.cuda.tasks import Kernel, Task
from samediff.compiler.fusion import Nest
from samediff.compiler.printing import Printer
from samediff.compiler.statements import Library, Nested, Sizing, Step


def schedule_text(compiled: Compiled) -> str:
    """The kernels and the steps between them, one statement a line."""
    printer, ends = Printer(), {"inputs": compiled.inputs, "outputs": compiled.outputs}
    lines = [f"{name} {' '.join(map(printer.buffer, buffers))}" for name, buffers in ends.items()]
    return "\n".join([*lines, *_lines(compiled.steps, compiled, printer)])


def _under(heading: str, lines: Iterable[str]) -> list[str]:
    return [heading, *("    " + line for line in lines)]


def _lines(steps: Sequence[Kernel | Nest | Step], compiled: Compiled, printer: Printer) -> Iterator[str]:
    for step in steps:
        if isinstance(step, Kernel):
            tasks = (line for task in step.parts for line in _task(task, task is step.tail, compiled, printer))
            yield from _under(f"launch {compiled.entries[step].name}, {step.threads} threads a block:", tasks)
        elif isinstance(step, Nest):
            yield from printer.nest(step)
        elif isinstance(step, Nested):
            for heading, body in zip(printer.headings(step), step.bodies, strict=True):
                yield from _under(heading, _lines(body, compiled, printer))
        elif isinstance(step, Gemm):
            (left, right), (columns, rows, depth, batch) = map(printer.buffer, step.inputs), step.sizes
            result = printer.buffer(step.outputs[0])
            yield f"cuBLAS: {result} = {left} @ {right}, {batch} of {rows} x {depth} x {columns}"
        elif isinstance(step, Verify) and step.inputs:
            yield f"check {printer.buffer(step.inputs[1])}[0]"
        elif isinstance(plain := step.step if isinstance(step, Verify) else step, (Library, Sizing)):
            yield printer.step(plain)


def _task(task: Task, tail: bool, compiled: Compiled, printer: Printer) -> list[str]:
    lines = list(_lines(task.steps, compiled, printer))
    shared = f", with {' '.join(map(printer.buffer, task.shared))} in shared memory" * bool(task.shared)
    if task.product:
        rows, columns, _ = task.product.tile
        return _under(f"{task.blocks} tiles of {rows} x {columns} of {printer.store(task.product)}:", lines)
    if task.rows == 1:
        return _under(f"{'the last' if tail else 'one'} block{shared}:", lines)
    return _under(f"blocks of {task.share} of the {task.rows} rows{shared}:", lines)
