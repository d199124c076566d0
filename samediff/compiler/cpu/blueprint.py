"""All that it takes to run a compiled program, and keeping that on disk under the program's structure."""

from __future__ import annotations

import dataclasses
import hashlib
import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from samediff.compiler import cache as disk
from samediff.compiler.control import Control, programs_in
from samediff.compiler.cpu import jit
from samediff.compiler.cpu.layout import Layout
from samediff.compiler.cpu.target import Target
from samediff.compiler.expressions import Buffer
from samediff.compiler.program import Call, Node, Program
from samediff.compiler.statements import Library, Sizing
from samediff.core.sizes import Dim


@dataclass
class Blueprint:
    """Machine code, and what a frame needs to know of it."""

    program: Program
    target: Target
    inputs: list[Buffer]
    outputs: list[Buffer]
    results: list[Node]  # the outputs that a call returns
    late: list[int]  # those whose sizes are found in mid-run
    regions: list[list[Buffer]]
    kept: list[Buffer]
    panel_bytes: int  # that each thread needs for its copy of a product's panel
    layout: Layout
    callbacks: list[Library | Sizing | None]  # by the number that `main` passes to Python
    work: Dim | None  # unless it has loops
    threaded: bool
    code: list[bytes]  # object files


def cached(program: Program, state: int, target: Target, make: Callable[[], Blueprint]) -> Blueprint:
    """What `make` gave for a program of the same structure, made to refer to this one; or else what it gives now."""
    programs = list(dict.fromkeys(programs_in(program)))
    live: list[Node | Program] = [*programs, *(node for inner in programs for node in (*inner.inputs, *inner.nodes))]
    numbers = {each: number for number, each in enumerate(live)}
    key = jit.key(_structure(live, numbers) + repr((state, target)).encode())
    stored = disk.read(key)
    if stored is not None:
        return _Reader(stored, live).load()  # type: ignore[no-any-return]
    blueprint, stream = make(), io.BytesIO()
    _Writer(stream, numbers).dump(blueprint)
    disk.write(key, stream.getvalue())
    return blueprint


def _structure(live: list[Node | Program], numbers: dict[Node | Program, int]) -> bytes:
    """A digest of all that the code depends on."""

    def parts(each: Node | Program) -> tuple[Any, ...]:
        if isinstance(each, Program):
            conditions = [requirement[:3] for requirement in each.requirements]
            outputs = [numbers[node] for node in each.outputs]
            return len(each.inputs), len(each.nodes), outputs, conditions, each.steady
        primitive: Any = each.primitive
        if isinstance(primitive, Control):
            primitive = dataclasses.replace(primitive, programs=tuple(map(numbers.__getitem__, primitive.programs)))  # type: ignore[arg-type]
        # Python runs a user's op, so the code is the same for all.
        return None if isinstance(primitive, Call) else primitive, [numbers[x] for x in each.inputs], each.shape

    stream = io.BytesIO()
    pickler = pickle.Pickler(stream)
    pickler.fast = True  # Equal parts then give equal bytes, whether or not they are the same objects.
    pickler.dump(list(map(parts, live)))
    return hashlib.sha256(stream.getbuffer()).digest()


class _Writer(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, numbers: dict[Node | Program, int]) -> None:
        super().__init__(stream)
        self._numbers = numbers

    def persistent_id(self, value: Any) -> int | None:
        return self._numbers[value] if isinstance(value, (Node, Program)) else None


class _Reader(pickle.Unpickler):
    """Trusts the cache as far as running its machine code does."""

    def __init__(self, stored: bytes, live: list[Node | Program]) -> None:
        super().__init__(io.BytesIO(stored))
        self._live = live

    def persistent_load(self, number: int) -> Node | Program:
        return self._live[number]
