"""Checked access to the tables of a FlatBuffer. The `flatbuffers` package itself trusts every offset and length."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np
from flatbuffers import number_types
from flatbuffers.table import Table

from samediff.core.dtypes import Array
from samediff.core.errors import FormatError
from samediff.formats.saved.container import damaged

# Offsets may point at one vector again and again, so a small file could describe more than any memory holds.
_READS_OF_A_BYTE = 4
_OUT_OF_BOUNDS = (struct.error, TypeError)  # the package's, for a position past the end and for a negative one


def _cut_short() -> FormatError:
    return FormatError("the file is truncated or damaged: it points outside itself")


class Buffer:
    """The bytes of a file, and how many more of them may be read."""

    def __init__(self, data: bytes | bytearray) -> None:
        self.data, self._allowance = data, _READS_OF_A_BYTE * len(data)
        self._layouts: dict[int, list[int]] = {}
        self.whole = Table(data, 0)

    def root(self) -> Record:
        """The table that the file starts from."""
        return Record(self, int(self.numbers("<u4", 0, 1)[0]))

    def numbers(self, dtype: str, start: int, count: int) -> Array:
        """A view of a run of numbers."""
        size = count * np.dtype(dtype).itemsize
        if start < 0 or count < 0 or start + size > len(self.data):
            raise _cut_short()
        self._allowance -= size
        if self._allowance < 0:
            raise damaged("it declares more contents than it holds")
        return np.frombuffer(self.data, dtype, count, start)

    def length(self, position: int) -> int:
        """The count with which a vector or a string starts, or an offset."""
        try:
            return int(self.whole.Get(number_types.Uint32Flags, position))
        except _OUT_OF_BOUNDS:
            raise _cut_short() from None

    def text(self, position: int) -> str:
        """The string that starts there."""
        try:
            return self.numbers("u1", position + 4, self.length(position)).tobytes().decode()
        except UnicodeDecodeError:
            raise damaged("a name is not UTF-8") from None

    def layout(self, table: int) -> list[int]:
        """Where in a table each slot is; 0 if it is absent."""
        start = table - int(self.numbers("<i4", table, 1)[0])
        if start not in self._layouts:
            size = int(self.numbers("<u2", start, 1)[0])
            self._layouts[start] = self.numbers("<u2", start + 4, size // 2 - 2).tolist()
        return self._layouts[start]


class Record:
    """One table, whose fields are read by their slots. An absent number is 0, and an absent vector is empty."""

    __slots__ = ("_buffer", "_layout", "_position")

    def __init__(self, buffer: Buffer, position: int) -> None:
        self._buffer, self._position, self._layout = buffer, position, buffer.layout(position)

    def has(self, slot: int) -> bool:
        """Whether a field is there."""
        return slot < len(self._layout) and self._layout[slot] != 0

    def _target(self, slot: int) -> int:
        field = self._position + self._layout[slot]
        return field + self._buffer.length(field)

    def number(self, slot: int, dtype: str) -> int:
        """An integer field."""
        return int(self._buffer.numbers(dtype, self._position + self._layout[slot], 1)[0]) if self.has(slot) else 0

    def vector(self, slot: int, dtype: str) -> Array:
        """A view of a vector of numbers."""
        if not self.has(slot):
            return np.empty(0, dtype)
        start = self._target(slot)
        return self._buffer.numbers(dtype, start + 4, self._buffer.length(start))

    def numbers(self, slot: int, dtype: str) -> list[Any]:
        """A vector of numbers as a list."""
        return list(self.vector(slot, dtype).tolist())

    def text(self, slot: int) -> str:
        """A string field."""
        return self._buffer.text(self._target(slot)) if self.has(slot) else ""

    def record(self, slot: int) -> Record | None:
        """A field that is a table."""
        return Record(self._buffer, self._target(slot)) if self.has(slot) else None

    def _elements(self, slot: int) -> list[int]:
        offsets = self.numbers(slot, "<u4")
        start = self._target(slot) + 4 if offsets else 0
        return [start + 4 * index + offset for index, offset in enumerate(offsets)]

    def texts(self, slot: int) -> list[str]:
        """A vector of strings."""
        return [self._buffer.text(position) for position in self._elements(slot)]

    def records(self, slot: int) -> list[Record]:
        """A vector of tables."""
        return [Record(self._buffer, position) for position in self._elements(slot)]
