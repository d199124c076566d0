"""Runs a plan under the clocks, on copies of what it would change."""

from __future__ import annotations

import itertools
import time
import tracemalloc
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from samediff.compiler.control import Control, Loop
from samediff.compiler.program import Item, Program
from samediff.compiler.timing import Timed, Timing
from samediff.core.dtypes import Array
from samediff.core.errors import ArgumentError, GraphError
from samediff.core.sizes import Atom, product, substitute
from samediff.ops.primitives.indexed import Check
from samediff.ops.primitives.movement import Assume, Broadcast, Reshape, Slice, Transpose
from samediff.ops.primitives.windows import Windows
from samediff.runtime.executor import Executor
from samediff.runtime.plan import Plan

_ENOUGH_SECONDS = 0.2
_MOST_RUNS = 200
_VIEWS = (Assume, Broadcast, Check, Item, Reshape, Slice, Transpose, Windows)


class Measured(NamedTuple):
    """The fastest of some timed runs. In a slower one, the step that the system happened to interrupt looks slow."""

    timing: Timing
    runs: int
    plain_seconds: float  # the fastest of as many runs without the clocks
    working_bytes: int


def measure(plan: Plan, feeds: Iterable[Any], runs: int | None) -> Measured:
    """Time the plan `runs` times, or for about a fifth of a second."""
    if runs is not None and (not isinstance(runs, (int, np.integer)) or runs < 1):
        raise ArgumentError(f"runs must be a whole number from 1, not {runs!r}")
    timed, (arrays, sizes) = _timed(plan), plan.rehearsal(feeds)
    start = [array.copy() for array in arrays[: plan.state]]

    def afresh() -> list[Array]:
        # Every run starts from the same weights, so that none meets a divergence which the next step would not.
        for array, first in zip(arrays, start, strict=False):
            array[...] = first
        return arrays

    ordinary = plan.compiled() if plan.graph.stepping else plan.executable

    def plain() -> float:
        afresh()
        began = time.perf_counter()
        if ordinary.repeat(arrays) is None:
            ordinary.run(arrays, sizes)
        return time.perf_counter() - began

    plain()
    working_bytes = timed.working_bytes(afresh(), sizes)
    timed.reading()
    plains, readings, deadline = [], [], time.perf_counter() + _ENOUGH_SECONDS
    for number in itertools.count(1):
        plains.append(plain())
        afresh()
        began = time.perf_counter()
        timed.run(arrays, sizes)
        readings.append((time.perf_counter() - began, number, timed.reading()))
        if number == (runs or _MOST_RUNS) or (not runs and number >= 3 and time.perf_counter() > deadline):
            break
    return Measured(min(readings)[2](), len(readings), min(plains), working_bytes)


def _timed(plan: Plan) -> Timed:
    backend = plan.graph.owner.backend
    if backend == "numpy":
        return _TimedExecutor(plan.program, plan.state)
    if backend != "cpu":
        raise GraphError(f"profile times the backends cpu and numpy, not {backend}")
    from samediff.compiler.cpu.timing import TimedExecutable

    return TimedExecutable(plan.program, plan.state)


class _ClockedSteps(list[Any]):
    """Steps that note how long the loop over them stays with each."""

    def __init__(self, steps: Iterable[Any]) -> None:
        super().__init__(steps)
        self.seconds, self.calls = [0.0] * len(self), 0

    def __iter__(self) -> Iterator[Any]:
        self.calls += 1
        for number, step in enumerate(super().__iter__()):
            began = time.perf_counter()
            yield step
            self.seconds[number] += time.perf_counter() - began


class _TimedExecutor(Executor):
    _steps: _ClockedSteps

    def __init__(self, program: Program, state: int = 0) -> None:
        super().__init__(program, state)
        self._steps = _ClockedSteps(self._steps)
        self._sizes: dict[Atom, int] = {}

    def evaluate(self, arrays: Sequence[Any], sizes: dict[Atom, int]) -> list[Any]:
        self._sizes = sizes
        return super().evaluate(arrays, sizes)

    def working_bytes(self, arrays: Sequence[Array], sizes: Mapping[Atom, int]) -> int:
        watched = tracemalloc.is_tracing()
        tracemalloc.start()
        try:
            tracemalloc.reset_peak()
            before = tracemalloc.get_traced_memory()[0]
            self.run(arrays, sizes)
            return tracemalloc.get_traced_memory()[1] - before
        finally:
            if not watched:
                tracemalloc.stop()

    def reading(self) -> Callable[[], Timing]:
        steps, sizes = self._steps, self._sizes
        self._steps = _ClockedSteps(steps[:])
        inner: dict[Any, Any] = self._inner
        bodies = {node: [each.reading() for each in executors] for node, executors in inner.items()}

        def report() -> Timing:
            parts = []
            for (node, *_), seconds in zip(steps[:], steps.seconds, strict=True):
                primitive, origin = node.primitive, node.origin
                if isinstance(primitive, Control):
                    kind = "loop" if isinstance(primitive, Loop) else "branch"
                    within = [part for body in bodies[node] for part in body().parts]
                    parts.append(Timing(kind, seconds, steps.calls, kind, {origin: 1}, parts=within))
                    continue
                fills = steps.calls and not isinstance(primitive, _VIEWS)
                count = int(substitute(product(node.shape), sizes)) * node.dtype.width() if fills else 0
                code = f"{node} = {primitive!r} {' '.join(map(repr, node.inputs))} : {node.descriptor}"
                parts.append(Timing("numpy", seconds, steps.calls, code, {origin: 1}, {origin: count}))
            return Timing("run", sum(steps.seconds), 1, parts=parts)

        return report
