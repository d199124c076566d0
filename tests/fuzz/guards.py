"""A frame for native code in which every buffer has a forbidden page on one side and a canary on the other.

That covers inputs, outputs, literals, kept memory, the regions of the arena, and each thread's scratch and panel.
Memory starts as the canary's bytes, which are NaN as floats, so reading what was never written shows too.
"""

import ctypes
import mmap

import numpy as np

from samediff.compiler.cpu.frame import Frame, _shape
from samediff.compiler.cpu.layout import Word
from samediff.compiler.expressions import Buffer
from samediff.compiler.memory import bytes_of
from samediff.core.sizes import substitute

_PAGE, _CANARY = mmap.PAGESIZE, 0xFF
_free = {}  # mappings for use again, by the pages of each copy and the count of copies


def _mapping(pages, copies):
    """The bytes of each copy, with a forbidden page before and after it."""
    stride = (pages + 1) * _PAGE
    memory = np.frombuffer(mmap.mmap(-1, stride * copies + _PAGE, mmap.MAP_PRIVATE), np.uint8)
    for start in range(memory.ctypes.data, memory.ctypes.data + memory.size, stride):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(start), ctypes.c_size_t(_PAGE), 0) == 0
    return memory[_PAGE:].reshape(copies, stride)[:, :-_PAGE], memory.ctypes.data + _PAGE


class Block:
    """`copies` stretches of `size` bytes. Each ends at a forbidden page, or if `front` starts at one."""

    def __init__(self, size, front, copies=1):
        self._key = 1 << (max(size - 1, 0) // _PAGE).bit_length(), copies
        self._mapping = rows, address = _free[self._key].pop() if _free.get(self._key) else _mapping(*self._key)
        start, self._free = 0 if front else rows.shape[1] - size, _free
        self.bytes, self.address, self.stride = rows[0, start : start + size], address + start, rows.strides[0]
        self._canary = rows[:, size : size + _PAGE] if front else rows[:, max(start - _PAGE, 0) : start]
        rows[:, max(start - _PAGE, 0) : start + size + _PAGE] = _CANARY

    def is_intact(self):
        return not self._canary.tobytes().strip(b"\xff")

    def __del__(self):
        self._free.setdefault(self._key, []).append(self._mapping)


class GuardedFrame(Frame):
    front = False  # on which side the pages are
    apart = False  # whether even buffers that would take turns with a region get a block each

    def __init__(self, blueprint, main):
        super().__init__(blueprint, main)
        self._blocks, self._arrays, self._unguarded = {}, [], self._native
        for buffer, place in self._places.items():
            if isinstance(buffer, Buffer) and (buffer.role == "kept" or buffer.data is not None):
                block = self._place([place], int(bytes_of(buffer)), self._words)
                block.bytes[:] = 0 if buffer.data is None else np.frombuffer(buffer.data.tobytes(), np.uint8)
        self._lasting = dict(self._blocks)
        self.enter = self.enter if blueprint.late else self._run_guarded
        self._native = self._run_guarded

    def _place(self, places, size, words, role=None):
        copies = self._blueprint.target.threads if role == "scratch" else 1
        block = self._blocks[places[0]] = Block(size, self.front, copies)
        words[places] = block.address
        words[[place + 1 for place in places if role == "scratch"]] = block.stride
        return block

    def prepare(self, arrays, sizes):
        super().prepare(arrays, sizes)
        blueprint, self._blocks = self._blueprint, dict(self._lasting)
        regions = [(needs, places, role) for needs, places, role in self._regions if places]
        if self.apart:
            placed = {place for _, places, _ in regions for place in places}
            buffers = [x for region in blueprint.regions for x in region if self._places.get(x) in placed]
            regions = [([bytes_of(x)], [self._places[x]], x.role) for x in buffers]
        for needs, places, role in regions:
            self._place(places, max(0, *(int(substitute(need, sizes)) for need in needs)), self._words, role)
        self._place([Word.PANEL], blueprint.panel_bytes, self._words, "scratch")
        results = [node for number, node in enumerate(blueprint.results) if number not in blueprint.late]
        self._makers = [lambda node=node: self._array(_shape(node, sizes), node.dtype.numpy) for node in results]
        self._table = np.array(list(map(id, self._makers)), np.int64)
        self._words[Word.MAKERS] = self._table.ctypes.data

    def _provide(self, buffer, count):
        block = self._place([self._places[buffer]], count, self._words, buffer.role)
        self._late_memory[buffer] = block.bytes

    def _taken(self, buffer, sizes):
        return super()._taken(buffer, sizes).copy()

    def _array(self, shape, dtype):
        self._arrays.append(block := Block(int(np.prod(shape)) * dtype.itemsize, self.front))
        return block.bytes.view(dtype).reshape(shape)

    def _run_guarded(self, arrays):
        self._arrays = []
        copies = [self._array(array.shape, array.dtype) for array in arrays]
        for copy, array in zip(copies, arrays, strict=True):
            copy[...] = array
        state = len(self._blueprint.program.outputs) - len(self._blueprint.results)
        results = None
        try:
            results = self._unguarded(copies)
        finally:
            for word, block in (*self._blocks.items(), *enumerate(self._arrays, Word.FIRST_ARRAY)):
                assert block.is_intact(), f"a write went beside the {block.bytes.size} bytes of word {word}"
            for number, (copy, array) in enumerate(zip(copies, arrays, strict=True)):
                if number < state and results is not None:
                    array[...] = copy
                assert copy.tobytes() == array.tobytes(), f"input {number} was written to"
        return results and [result.copy() for result in results]
