"""The state of one call of native code: its words, its arena, and the Python side of its library steps."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from samediff.compiler.cpu import jit, pool
from samediff.compiler.cpu.compile import Compiled
from samediff.compiler.cpu.layout import THREADS, Word
from samediff.compiler.expressions import Buffer
from samediff.compiler.memory import bytes_of
from samediff.compiler.program import Node, Several, bind_measured, blamed
from samediff.core.dtypes import Array
from samediff.core.memory import ALIGNMENT, LARGE, Recycler, aligned_empty
from samediff.core.shapes import substitute_shape
from samediff.core.sizes import Atom, Dim, substitute, unknowns
from samediff.ops.primitives.sources import Measure

_SHORT_RUN = 20_000  # vector instructions for which handing over the GIL would cost more than it frees
_FASTCALL = 0x80
_BYTE = np.dtype(np.uint8)


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


@functools.cache
def _entry() -> int:
    return ctypes.addressof(jit.immortal(_MethodDefinition(b"plan", jit.support()["samediff_enter"], _FASTCALL)))


class Frame:
    """`enter(*inputs, *outputs)` runs the plan. One thread at a time uses a frame."""

    def __init__(self, compiled: Compiled, main: int, threads: int, kept: Collection[int]) -> None:
        self._compiled, self._threads, self._kept = compiled, threads, kept
        self._places = places = compiled.layout.words
        self._words = words = np.zeros(Word.FIRST_ARRAY + len(places), np.int64)
        self._callback = self._run_library_step
        words[[Word.MAIN, Word.CALLBACK, Word.POOL]] = main, id(self._callback), pool.ADDRESS
        words[[Word.ARRAYS, Word.CHECKED]] = (
            len(compiled.inputs + compiled.outputs) - len(compiled.late),
            len(compiled.inputs),
        )
        for buffer, place in places.items():
            if isinstance(buffer, Buffer) and buffer.data is not None:
                words[place] = buffer.data.ctypes.data
        self._regions = [
            (list(dict.fromkeys(map(bytes_of, region))), [places[buffer] for buffer in region if buffer in places])
            for region in compiled.regions
        ]
        self._arena = aligned_empty((0,), _BYTE)
        self._late_memory: dict[int, Array] = {}
        self._recyclers = [Recycler() for _ in compiled.outputs]
        self._given: Mapping[Atom, int] | None = None
        self.makers: list[Callable[[], Array]] = []  # of the outputs that are allocated before the call
        self.enter: Callable[..., int] = _new_builtin(_entry(), words, None)

    def prepare(self, arrays: Sequence[Array], sizes: Mapping[Atom, int]) -> None:
        """Expect arrays just like these, whose unknown sizes are `sizes`."""
        if sizes != self._given:
            self._given = None
            self._resize(sizes)
            self._given = sizes
        self._dtypes = [array.dtype for array in arrays]
        self._expected = np.array(
            [n for array in arrays for n in (id(array.dtype), array.ndim, *array.shape)], np.int64
        )
        self._words[Word.EXPECTED] = self._expected.ctypes.data

    def _resize(self, given: Mapping[Atom, int]) -> None:
        compiled, words = self._compiled, self._words
        self._sizes = sizes = {**given, THREADS: self._threads}
        for atom in sizes.keys() & self._places.keys():
            words[self._places[atom]] = sizes[atom]
        value = functools.cache(lambda size: substitute(size, sizes))
        work = value(compiled.work)
        words[Word.RELEASE] = not isinstance(work, int) or work > _SHORT_RUN
        starts, total, self._late_regions = [], 0, []
        for needs, places in self._regions:
            counts: list[Any] = [value(need) for need in needs]
            if isinstance(counts[0], int):
                starts.append((places, total))
                # The gap keeps buffers whose sizes are powers of two from competing for the same cache sets.
                total += -(-max(counts) // ALIGNMENT) * ALIGNMENT + (3 * ALIGNMENT if max(counts) >= 4096 else 0)
            else:
                self._late_regions.append((needs[0], places))
        if not total <= self._arena.size <= max(8 * total, 1 << 26):
            self._arena = aligned_empty((total,), _BYTE)
        base = self._arena.ctypes.data
        words[[place for places, _ in starts for place in places]] = [
            base + at for places, at in starts for _ in places
        ]
        outputs = compiled.program.outputs
        self.makers = [self._maker(number, node) for number, node in enumerate(outputs) if number not in compiled.late]

    def _shape(self, node: Node) -> tuple[int, ...]:
        return tuple(map(int, substitute_shape(node.shape, self._sizes)))

    def _maker(self, number: int, node: Node) -> Callable[[], Array]:
        shape, dtype = self._shape(node), node.dtype.numpy
        if np.prod(shape, dtype=float) * dtype.itemsize < LARGE:
            return functools.partial(np.empty, shape, dtype)
        # An array that the graph keeps can be overwritten only if no recycler holds it too.
        return functools.partial(aligned_empty if number in self._kept else self._recyclers[number].take, shape, dtype)

    def add_late_outputs(self, results: list[Array]) -> None:
        """Put in the outputs whose sizes were found in mid-run."""
        for number in self._compiled.late:
            node = self._compiled.program.outputs[number]
            results.insert(number, self._view(self._compiled.outputs[number], node).copy())

    def _view(self, buffer: Buffer, node: Node | None = None) -> Array:
        """The memory of a buffer as an array. It is valid only until the frame next changes."""
        count = int(substitute(buffer.size, self._sizes))
        memory = (ctypes.c_char * (count * buffer.dtype.width())).from_address(int(self._words[self._places[buffer]]))
        return np.frombuffer(memoryview(memory), buffer.dtype.numpy).reshape(self._shape(node) if node else count)

    def _run_library_step(self, number: int) -> None:
        step = self._compiled.callbacks[number]
        node, primitive = step.node, step.node.primitive
        operands = list(map(self._view, step.inputs, node.inputs))
        if isinstance(primitive, Measure):
            self._measure(node, primitive.atom, int(operands[0]))
        try:
            with np.errstate(all="ignore"):
                result = primitive.with_sizes(self._sizes).compute(*operands)
        except Exception as error:
            raise blamed(error, node.origin) from error.__cause__
        results = [result[item] for item in step.items] if isinstance(primitive, Several) else [result]
        for buffer, array in zip(step.outputs, results, strict=True):
            self._view(buffer)[:] = np.ravel(array)

    def _measure(self, node: Node, atom: Atom, count: int) -> None:
        # Sizes that were measured after this one, on an earlier run, are no longer known.
        while atom in self._sizes:
            self._sizes.popitem()
        bind_measured(self._sizes, node, atom, count, self._compiled.program)
        if atom in self._places:
            self._words[self._places[atom]] = count
        for region, (need, places) in enumerate(self._late_regions):
            needed: Dim = substitute(need, self._sizes) if atom in unknowns(need) else need
            if isinstance(needed, int):
                if region not in self._late_memory or self._late_memory[region].size < needed:
                    self._late_memory[region] = aligned_empty((needed,), _BYTE)
                self._words[places] = self._late_memory[region].ctypes.data
