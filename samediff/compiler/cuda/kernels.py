"""Generates a kernel: which block runs which task, the barriers between nests, and loops, branches and checks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from samediff.compiler.cuda import scalars
from samediff.compiler.cuda.code import Code, Home, Point
from samediff.compiler.cuda.forms import (
    BEGIN,
    BLOCK,
    DETAILS,
    FAILURE,
    REPORT,
    ROWS,
    STATUS,
    STOP,
    WARP,
    InnerRepeat,
    Verify,
)
from samediff.compiler.cuda.hints import Hints
from samediff.compiler.cuda.nests import Team, spans, write_nest, write_scalars
from samediff.compiler.cuda.tasks import Kernel, Task, touched
from samediff.compiler.cuda.tiles import TileWriter
from samediff.compiler.expressions import Access, Buffer
from samediff.compiler.fusion import Nest
from samediff.compiler.statements import Library, Nested, Repeat, Sizing, Step, in_order
from samediff.core.sizes import Dim

_IN_REGISTERS = 32  # elements of one buffer
_POLL = 255  # a long loop looks whether to stop when the number of its step has these bits


def may_fail(steps: Iterable[Nest | Step]) -> bool:
    """Whether any of a task's steps can end the run."""
    return any(isinstance(step, Step) and STATUS in step.outputs for step in steps)


def write_kernel(kernel: Kernel, hints: Hints, checks: list[Library | Sizing], wary: bool) -> Code:
    """The code of a kernel, whose checks are added to `checks`. A `wary` one does nothing once the run has failed."""
    code = Code(kernel.threads, hints)

    def unless_failed(needed: bool) -> str:
        # One thread looks for all, since the answer could change between two of them.
        return f"if (!__syncthreads_or(t == 0 && *(volatile u32*){code.pointer(STATUS, True)}))" if needed else ""

    with code.under(unless_failed(wary)):
        start: Dim = 0
        ends = [code.size(start := start + task.blocks) for task in kernel.tasks]
        for number, task in enumerate(kernel.tasks):
            with code.under(f"{'else ' * bool(number)}if (idx(blockIdx.x) < {ends[number]})"):
                block = code.let("idx", f"idx(blockIdx.x) - {ends[number - 1] if number else 0}", "block")
                _TaskWriter(code, task, checks).write(block)
    if kernel.tail:
        # The fences order each block's writes before its arrival, and the last arrival before the tail's reads.
        # The counter wraps back to 0.
        code.line("__syncthreads();")
        code.line("bool last = false;")
        with code.under("if (t == 0)"):
            code.line("__threadfence();")
            code.line(f"last = atomicInc({code.pointer(STATUS, True)} + 1, gridDim.x - 1) == gridDim.x - 1;")
            code.line("if (last) __threadfence();")
        code.line("if (!__syncthreads_or(last)) return;")
        with code.under(unless_failed(wary or any(may_fail(task.steps) for task in kernel.tasks))):
            _TaskWriter(code, kernel.tail, checks).write("0")
    return code


class _TaskWriter:
    """All of a block's threads go the same way through a task, but for a loop of scalars, which one runs alone."""

    def __init__(self, code: Code, task: Task, checks: list[Library | Sizing]) -> None:
        self._code, self._task, self._checks = code, task, checks
        self._alone = False  # whether the code in hand is one thread's
        self._exit = ""  # where to go on a failure
        self._read: set[Buffer] = set()  # since the last barrier
        self._written: set[Buffer] = set()
        self._waiting: list[Nest] = []  # nests that do not depend on each other

    def write(self, block: str) -> None:
        code, task = self._code, self._task
        code.names, code.homes = {BLOCK: block}, {}
        if task.product:
            TileWriter(code, task, task.product).write()
            return
        if task.rows != 1:
            begin = code.names[BEGIN] = code.let("idx", f"{block} * {task.share}", "begin")
            left = code.let("idx", f"{code.size(task.rows)} - {begin}")
            code.names[ROWS] = code.let("idx", f"{left} < {task.share} ? {left} : {task.share}", "rows")
        for buffer, (start, row) in task.shared.items():
            kind = scalars.stored_type(buffer.dtype)
            name = code.let(f"{kind}*", f"({kind}*)((u8*)shared + {start})", "near", constant=False)
            code.homes[buffer] = Home(name, BEGIN.size() * row if task.rows != 1 else 0)
            code.shared = max(code.shared, start + row * task.share * buffer.dtype.width(), 1)
        self._exit = code.fresh("done")
        with code.under():
            self._run(task.steps)
        if may_fail(task.steps):
            code.line(f"{self._exit}:;")

    def _run(self, steps: Sequence[Nest | Step]) -> None:
        for step in steps:
            if isinstance(step, Nest):
                accesses = {access.buffer for access in step.accesses()}
                self._touch(accesses, accesses & {store.target.buffer for store in step.stores})
                self._waiting.append(step)
                continue
            self._flush()
            if isinstance(step, Verify):
                self._touch(set(touched(step)))
                self._verify(step.step)
            elif isinstance(step, InnerRepeat) and not self._alone and _is_scalar(step):
                self._in_one_thread(step)
            elif isinstance(step, InnerRepeat):
                self._repeat(step)
            else:
                assert isinstance(step, Nested)
                self._barrier()
                flag = self._flag(step.inputs[0])
                for heading, body in zip((f"if ({flag})", "else"), step.bodies, strict=True):
                    with self._code.under(heading):
                        self._body(body, step.inputs[:1])
        self._flush()

    def _body(self, steps: Sequence[Nest | Step], flags: Sequence[Buffer]) -> None:
        """Steps that are entered after a barrier and the reading of `flags`, and that end with a barrier."""
        self._read = set(flags)
        self._run(steps)
        self._barrier()

    def _touch(self, used: set[Buffer], written: set[Buffer] | None = None) -> None:
        """Wait for the other threads if they may still be at work on these buffers."""
        if not self._written.isdisjoint(used) or not self._read.isdisjoint(written or ()):
            self._barrier()
        self._read |= used
        self._written |= written or set()

    def _barrier(self) -> None:
        self._flush()
        if not self._alone and (self._read or self._written):
            self._code.line("__syncthreads();")
        self._read, self._written = set(), set()

    def _flush(self) -> None:
        """Write the waiting nests. Small ones get a warp each, so that they run side by side."""
        code, task, waiting = self._code, self._task, self._waiting
        self._waiting, most, warp = [], 256 * len(waiting), 0
        for nest in waiting:
            count = nest.axes and code.hints(spans(nest, task)[0].most * spans(nest, task)[1].most)
            if self._alone:
                write_scalars(code, nest)
            elif not count:
                with code.under(f"if (t == {warp % code.threads})"):
                    write_scalars(code, nest)
                warp += WARP
            elif count <= (min(most, 1024) if nest.reduced else WARP):
                with code.under(f"if (t / {WARP} == {warp % code.threads // WARP})"):
                    write_nest(code, nest, task, Team(WARP, f"t % {WARP}"))
                warp += WARP
            else:
                write_nest(code, nest, task, Team(code.threads, "t"))

    def _flag(self, buffer: Buffer) -> str:
        return Point(self._code).element(Access(buffer, 0))

    def _fail(self, condition: str, number: int = 0, details: Sequence[Buffer] = ()) -> None:
        """Where `condition` holds, as it must for all of the block or none, end the run."""
        code = self._code
        with code.under(f"if ({condition})"):
            with code.under("if (t == 0)"):
                code.line(f"atomicExch({code.pointer(STATUS, True)}, 1u);")
                if number:
                    code.line(f"{code.pointer(REPORT, True)}[{FAILURE}] = {number};")
                for place, buffer in enumerate(details, DETAILS):
                    kind = scalars.stored_type(buffer.dtype)
                    code.line(f"*({kind}*)({code.pointer(REPORT)} + {place}) = {self._flag(buffer)};")
            code.line(f"goto {self._exit};")

    def _verify(self, step: Library | Sizing) -> None:
        self._checks.append(step)
        if isinstance(step, Library):
            self._fail(f"!{self._flag(step.inputs[1])}", len(self._checks), step.inputs[2:])
            return
        point = Point(self._code)
        broken = (
            f"{point.index(left - right, 'i64')} {'!=' if relation == '==' else '<'} 0"
            for left, relation, right, *_ in step.requirements
        )
        self._fail(" || ".join(broken), len(self._checks))

    def _repeat(self, step: InnerRepeat) -> None:
        code, flags = self._code, step.outputs[:1] if step.length is None else []
        self._barrier()
        turn = code.fresh("turn")
        length = "" if step.length is None else code.size(step.length)
        test = f"{turn} < {length}" if length else self._flag(flags[0])
        with code.under(f"for ({'idx' if length else 'u32'} {turn} = 0; {test}; ++{turn})", None if self._alone else 1):
            if step.polls:
                stop = f"((volatile i64*){code.pointer(REPORT, True)})[{STOP}]"
                asked = stop if self._alone else f"__syncthreads_or(t == 0 && {stop})"
                self._fail(f"({turn} & {_POLL * 16 + 15 if self._alone else _POLL}) == {_POLL} && {asked}")
            position = f"({length} - 1 - {turn})" if step.reverse else turn
            for part, whole in step.slices:
                start = f"{code.pointer(whole, whole in step.outputs)} + {position} * {code.size(part.size)}"
                code.homes[part] = Home(code.let("auto", start, "slice"))
            self._body(step.bodies[0], flags)
        self._read = set(flags)

    def _in_one_thread(self, step: InnerRepeat) -> None:
        """A loop of scalars, with its small buffers in registers."""
        code, (local, written) = self._code, _small_buffers(step)
        self._barrier()
        outer, homes, leave = set(touched(step)), dict(code.homes), self._exit
        failed = code.let("bool", "t == 0", "failed", False) if may_fail([step]) else ""
        self._alone, self._exit = True, code.fresh("done")
        with code.under("if (t == 0)"):
            copies = []
            for buffer, size in local.items():
                name = code.fresh("held")
                code.line(f"{scalars.stored_type(buffer.dtype)} {name}[{size}];")
                for at in range(size) if buffer in outer or buffer.role != "temporary" else ():
                    element = Point(code).element(Access(buffer, at), buffer in written)
                    code.line(f"{name}[{at}] = {element};")
                    copies += [f"{element} = {name}[{at}];"] * (buffer in written)
                code.homes[buffer] = Home(name)
            self._repeat(step)
            for line in copies + [f"{failed} = false;"] * bool(failed):
                code.line(line)
        if failed:
            code.line(f"{self._exit}: if (__syncthreads_or({failed})) goto {leave};")
        else:
            code.line("__syncthreads();")
        self._alone, self._exit, self._read, code.homes = False, leave, set(), homes


def _is_scalar(step: Nested) -> bool:
    return not any(isinstance(each, Nest) and each.axes for each in in_order([step]))


def _small_buffers(loop: Repeat) -> tuple[dict[Buffer, int], set[Buffer]]:
    """The buffers that a loop touches only at fixed places, with their sizes; and all that it writes."""
    steps = list(in_order([loop]))
    nests = [step for step in steps if isinstance(step, Nest)]
    accesses = [access for nest in nests for access in nest.accesses()]
    moving = {buffer for step in steps if isinstance(step, Repeat) for pair in step.slices for buffer in pair}
    moving.update(x.buffer for x in accesses if x.offset or x.guards or not isinstance(x.position, int))
    sizes = {x.buffer: x.buffer.size for x in accesses if x.buffer not in moving}
    small = {buffer: size for buffer, size in sizes.items() if isinstance(size, int) and 0 < size <= _IN_REGISTERS}
    return small, {store.target.buffer for nest in nests for store in nest.stores}
