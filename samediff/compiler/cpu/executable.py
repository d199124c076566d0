"""A program as native code that any number of threads can call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from samediff.compiler.cpu import jit, pool, target
from samediff.compiler.cpu.compile import Compiled
from samediff.compiler.cpu.driver import Driver
from samediff.compiler.cpu.frame import Frame
from samediff.compiler.program import Program
from samediff.core.dtypes import Array
from samediff.core.sizes import Atom
from samediff.core.threads import thread_count


class NativeExecutable:
    """The `cpu` backend's form of a plan. Each call borrows a frame, and the last one used is tried first."""

    def __init__(self, program: Program, state: int, writer: type[Driver] = Driver) -> None:
        self._compiled = compiled = Compiled(program, target.host()._replace(threads=thread_count()), state, writer)
        self._library = jit.load(compiled.text, compiled.target)
        self._frames: list[Frame] = []
        if compiled.threaded:
            pool.start(compiled.target.threads)

    def stages(self) -> Mapping[str, Callable[[], str]]:
        """The schedule, the LLVM IR and the machine code."""
        compiled = self._compiled
        return {"loops": compiled.loops, "llvm": lambda: compiled.text, "assembly": compiled.assembly}

    def repeat(self, arrays: list[Any]) -> list[Array] | None:
        """The outputs, if the arrays are just like those of the last run. Native code checks that."""
        try:
            frame = self._frames.pop()
        except IndexError:
            return None
        results = frame.enter(arrays)
        self._frames.append(frame)
        return results

    def run(self, arrays: Sequence[Array], sizes: Mapping[Atom, int]) -> list[Array]:
        """The outputs for checked arrays."""
        try:
            frame = self._frames.pop()
        except IndexError:
            frame = Frame(self._compiled, self._library["main"])
        frame.prepare(arrays, sizes)
        results = frame.enter([*arrays])
        assert results is not None
        self._frames.append(frame)
        return results
