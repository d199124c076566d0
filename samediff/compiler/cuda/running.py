"""Runs a schedule. Each stretch that needs nothing from the host is replayed as one CUDA graph."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from samediff.compiler.cuda.compile import Compiled
from samediff.compiler.cuda.device import Operand
from samediff.compiler.cuda.forms import DETAILS, FAILURE, REPORT, STATUS, STOP, Gemm
from samediff.compiler.cuda.tasks import Kernel
from samediff.compiler.cuda.workspace import Workspace, download, upload
from samediff.compiler.expressions import Buffer
from samediff.compiler.memory import bytes_of
from samediff.compiler.program import bind_measured, blamed
from samediff.compiler.statements import Choose, Library, Repeat, Scope, Sizing, Step, in_order
from samediff.core.dtypes import Array
from samediff.core.sizes import Atom, Dim, substitute, unknowns

WIDE = 1 << 30  # elements from which indices need 64 bits
_MOST_NODES = 1 << 14  # in one graph; the host runs a loop that would need more
_GRAPHS_KEPT = 32
_POLL_SECONDS = 1e-3


class Copy(NamedTuple):
    """A copy of bytes between fixed addresses."""

    target: int
    source: int
    size: int


@dataclass(eq=False)
class _Stretch:
    """Steps that the device runs by itself, with a graph for each set of the addresses and sizes that vary."""

    steps: list[Any]
    buffers: list[Buffer]
    sizes: list[Atom]
    updates: bool  # whether it may write stored values, which Ctrl-C must not cut short
    graphs: dict[Hashable, Callable[[], None] | None] = field(default_factory=dict)


class Runner:
    """Runs a plan for one set of input shapes. `addresses` must be complete before `start`."""

    def __init__(self, compiled: Compiled, workspace: Workspace, sizes: Mapping[Atom, int]) -> None:
        """Find memory for the plan's own buffers. It is called inside `with device.lock:`."""
        self._compiled, self._workspace, self._device = compiled, workspace, workspace.device
        self._given, self.sizes = sizes, dict(sizes)
        self.addresses = {buffer: workspace.literal(buffer) for buffer in compiled.literals}
        self._late: dict[Atom, list[Buffer]] = {atom: [] for atom in compiled.measured}
        for number, region in enumerate(compiled.regions):
            waits = unknowns(region[0].size) & compiled.measured
            for atom in waits:
                self._late[atom].append(region[0])
            if not waits:
                address = workspace.memory(number, max(self.value(bytes_of(each)) for each in region))
                self.addresses.update(dict.fromkeys(region, address))
        words = DETAILS + max((len(each.inputs) for each in compiled.checks), default=0)
        self._report = workspace.pinned(REPORT, 8 * words).view(np.int64)
        self._report[:] = 0
        self.addresses |= {REPORT: self._report.ctypes.data, STATUS: workspace.reset_status()}
        if compiled.calls_library:
            self._device.load_library()
        self._wide: dict[Hashable, bool] = {}
        self._bodies: dict[Step, list[list[Any]]] = {}
        self._steps: list[Any] = []

    def value(self, size: Dim) -> int:
        """A size as it is now. Those in a branch that will not be taken may be nonsense, and count as 0."""
        return max(int(substitute(size, self.sizes)), 0)

    def start(self, first: Sequence[Copy], last: Sequence[Copy]) -> None:
        """Get ready to run, with some copies before and after. Buffers with no address yet may move between runs."""
        self._steps = self._arranged([*first, *self._compiled.steps, *last])
        if self._compiled.state and isinstance(self._steps[-1], _Stretch):
            self._steps[-1].updates = True

    def _nodes(self, step: Any) -> float:
        """The size of the graph for a step: infinite if it needs the host."""
        if isinstance(step, (Kernel, Gemm, Copy)):
            return 1
        if isinstance(step, Repeat) and step.length is not None and unknowns(step.length) <= self._given.keys():
            return max(self.value(step.length), 1) * max(sum(map(self._nodes, step.bodies[0])), 1)
        return float("inf")

    def _arranged(self, steps: Sequence[Any]) -> list[Any]:
        found: list[Any] = []
        for alone, run in groupby(steps, lambda step: self._nodes(step) <= _MOST_NODES):
            members = list(run)
            found += [self._stretch(members)] if alone else members
        for step in found:
            if isinstance(step, (Choose, Repeat)):
                self._bodies[step] = [self._arranged(body) for body in step.bodies]
        return found

    def _stretch(self, steps: list[Any]) -> _Stretch:
        inner = [each for each in in_order(steps) if not isinstance(each, Copy)]
        own = {part for each in inner if isinstance(each, Repeat) for part, _ in each.slices}
        used = dict.fromkeys(buffer for each in inner for buffer in self._compiled.buffers(each))
        moving = [buffer for buffer in used if buffer not in self.addresses and buffer not in own]
        return _Stretch(steps, moving, sorted(self._compiled.measured), False)

    def run(self) -> None:
        """Run the plan, and wait for it."""
        if self._report[FAILURE] or self._report[STOP]:
            with self._device.lock:
                self._workspace.reset_status()
            self._report[:] = 0
        if self._late:
            self.sizes = dict(self._given)
        self._run(self._steps)

    def _run(self, steps: Sequence[Any]) -> None:
        for step in steps:
            if isinstance(step, _Stretch):
                self._replay(step)
            elif isinstance(step, Library):
                self._library(step)
            elif isinstance(step, Sizing):
                self._sizing(step)
            elif isinstance(step, Choose):
                self._run(self._bodies[step][not self._read(step.inputs[0], ())])
            elif step.length is None:
                while self._read(step.outputs[0], ()):
                    self._run(self._bodies[step][0])
            else:
                for _ in self._turns(step):
                    self._run(self._bodies[step][0])

    def _turns(self, step: Repeat) -> Iterator[None]:
        """Point the slices at each step of a counted loop in turn."""
        assert step.length is not None
        slices = [(part, self.addresses[whole], self.value(bytes_of(part))) for part, whole in step.slices]
        for position in range(self.value(step.length))[:: -1 if step.reverse else 1]:
            self.addresses.update((part, whole + position * stride) for part, whole, stride in slices)
            yield

    def _replay(self, stretch: _Stretch) -> None:
        """Start the work directly the first time, and from a graph if the same comes again."""
        device, graphs = self._device, stretch.graphs
        key = (*map(self.addresses.get, stretch.buffers), *map(self.sizes.get, stretch.sizes))
        with device.lock:
            start = graphs.get(key)
            if start is None:
                # Launches queued behind an endless kernel would at last block in the driver, deaf to Ctrl-C.
                again, start = key in graphs or stretch.updates or self._compiled.polls, self._starter(stretch)
                if len(graphs) >= _GRAPHS_KEPT:
                    graphs.clear()
                start = functools.partial(device.replay, device.capture(start)) if again else start
                graphs[key] = start if again else None
            try:
                start()
                if self._compiled.polls:
                    self._watch()
                device.wait()
            except BaseException:
                self._report[STOP] = 1
                device.wait()
                raise
        if self._report[FAILURE]:
            self._raise(self._compiled.checks[self._report[FAILURE] - 1])

    def _watch(self) -> None:
        """Wait in Python, where Ctrl-C gets through."""
        began = time.perf_counter()
        while not self._device.is_done():
            if time.perf_counter() - began > 10 * _POLL_SECONDS:
                time.sleep(_POLL_SECONDS)

    def _starter(self, stretch: _Stretch) -> Callable[[], None]:
        """What starts the work of a stretch. All that could fail or need compiling is done before that."""
        key = tuple(map(self.sizes.get, stretch.sizes))
        if key not in self._wide:
            extents = (substitute(each, self.sizes) for each in self._compiled.extents)
            self._wide = {key: any(isinstance(each, int) and each >= WIDE for each in extents)}
        commands = list(self._commands(stretch.steps, self._wide[key], functools.cache(self.value)))

        def start() -> None:
            for command, *arguments in commands:
                command(*arguments)

        return start

    def _commands(self, steps: Sequence[Any], wide: bool, value: Callable[[Dim], int]) -> Iterator[tuple[Any, ...]]:
        device, addresses = self._device, self.addresses
        for step in steps:
            if isinstance(step, Kernel):
                name, parameters, blocks = self._compiled.entries[step]
                words = [addresses[each] if isinstance(each, Buffer) else self.sizes[each] for each in parameters]
                # With no rows at all, a tail still has to run.
                yield (
                    device.launch,
                    self._workspace.kernel(self._compiled, name, wide),
                    value(blocks) or 1,
                    step.threads,
                    words,
                )
            elif isinstance(step, Copy):
                yield device.copy, *step
            elif isinstance(step, Repeat):
                for _ in self._turns(step):
                    yield from self._commands(step.bodies[0], wide, value)
            elif all(sizes := list(map(value, step.sizes))):
                operands = (
                    Operand(
                        addresses[x] + value(start) * x.dtype.width(), x.dtype, value(leading), value(stride), turned
                    )
                    for x, start, turned, leading, stride in step.matrices
                )
                yield device.gemm, *operands, sizes, step.tf32
            elif count := value(bytes_of(step.outputs[0])):
                yield device.clear, addresses[step.outputs[0]], count

    def _read(self, buffer: Buffer, shape: Sequence[Dim]) -> Array:
        with self._device.lock:
            array = np.empty(tuple(map(self.value, shape)), buffer.dtype.numpy)
            return download(self._device, self.addresses[buffer], array)

    def _sizes_in(self, scope: Scope) -> dict[Atom, int]:
        return {**self._given, **{atom: self.sizes[atom] for atom in scope.measured}}

    def _compute(self, step: Library, operands: Sequence[Any]) -> Any:
        try:
            with np.errstate(all="ignore"):
                return step.node.primitive.with_sizes(self._sizes_in(step.scope)).compute(*operands)
        except Exception as error:
            raise blamed(error, step.node.origin) from error.__cause__

    def _raise(self, step: Library | Sizing) -> None:
        """Raise the error of a check that failed on the device."""
        if isinstance(step, Sizing):
            return self._sizing(step)
        details = (np.frombuffer(self._report[at:], x.dtype.numpy, 1) for at, x in enumerate(step.inputs[2:], DETAILS))
        self._compute(step, [None, False, *(each.reshape(()) for each in details)])

    def _library(self, step: Library) -> None:
        result = self._compute(
            step, [self._read(x, node.shape) for x, node in zip(step.inputs, step.node.inputs, strict=True)]
        )
        with self._device.lock:
            for buffer, array in zip(step.outputs, [result[item] for item in step.items] or [result], strict=True):
                upload(self._device, self.addresses[buffer], np.asarray(array, buffer.dtype.numpy))

    def _sizing(self, step: Sizing) -> None:
        if not (step.atom and step.node):
            return step.scope.program.check(self._sizes_in(step.scope))
        self.sizes[step.atom] = int(self._read(step.inputs[0], ()))
        sizes = self._sizes_in(step.scope)
        bind_measured(sizes, step.node, step.atom, sizes[step.atom], step.scope.program)
        with self._device.lock:
            for buffer in self._late[step.atom]:
                if isinstance(needed := substitute(bytes_of(buffer), sizes), int):
                    self.addresses[buffer] = self._workspace.memory(buffer, max(needed, 0), late=True)
