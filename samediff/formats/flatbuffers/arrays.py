"""A FlatArray as a NumPy array."""

from __future__ import annotations

import itertools
import math

import numpy as np

from samediff.core.dtypes import Array, DataType
from samediff.core.errors import FormatError, UnsupportedError
from samediff.core.memory import LARGE, aligned_empty
from samediff.formats.flatbuffers.tables import Record
from samediff.formats.saved.container import damaged, string_array

DTYPES = {
    1: DataType.BOOL,
    3: DataType.HALF,
    5: DataType.FLOAT,
    6: DataType.DOUBLE,
    7: DataType.BYTE,
    8: DataType.SHORT,
    9: DataType.INT,
    10: DataType.LONG,
    11: DataType.UBYTE,
    12: DataType.UINT16,
    13: DataType.UINT32,
    14: DataType.UINT64,
    17: DataType.BFLOAT16,
    50: DataType.UTF8,
}
HIGHEST_RANK = 32  # Java's own limit
_EMPTY = 8  # among the flags
_FORTRAN = ord("f")


def dtype_of(code: int) -> DataType:
    """The dtype for one of Java's codes."""
    if code not in DTYPES:
        raise UnsupportedError(f"the dtype with the code {code} is not supported")
    return DTYPES[code]


def array_of(record: Record) -> Array:
    """A copy in C order and in the machine's byte order, which a graph can keep."""
    layout, dtype = record.vector(0, "<i8"), dtype_of(record.number(2, "i1"))
    rank = int(layout[0]) if layout.size else -1
    if not 0 <= rank <= HIGHEST_RANK or layout.size != 2 * rank + 4:
        raise damaged("the description of an array's shape is malformed")
    shape, (flags, _, order) = tuple(layout[1 : rank + 1].tolist()), layout[-3:].tolist()
    if flags & _EMPTY and not rank:
        shape = (0,)
    if min(shape, default=0) < 0 or math.prod(filter(None, shape)) >= 2**59:
        raise FormatError(f"the file declares an array of the absurd shape {shape}")
    if 0 in shape:
        return np.empty(shape, dtype.numpy)
    data, count = record.vector(1, "u1"), math.prod(shape)
    flat = _strings(data, count) if dtype is DataType.UTF8 else _numbers(data, shape, dtype, record.number(3, "i1"))
    source = flat.reshape(shape, order="F" if order == _FORTRAN else "C")
    if dtype in (DataType.UTF8, DataType.BOOL):
        return np.array(source, dtype.numpy, order="C")
    array = (aligned_empty if source.nbytes >= LARGE else np.empty)(shape, dtype.numpy)
    array.view(flat.dtype.newbyteorder("="))[...] = source
    return array


def _numbers(data: Array, shape: tuple[int, ...], dtype: DataType, big_endian: int) -> Array:
    """The bits of each element, as an unsigned integer."""
    size = math.prod(shape) * dtype.width()
    if data.size < size:
        raise damaged(f"a {dtype} array of shape {shape} has {data.size} bytes, not {size}")
    return data[:size].view(f"{'>' if big_endian else '<'}u{dtype.width()}")


def _strings(data: Array, count: int) -> Array:
    start = 8 * (count + 1)
    offsets = data[:start].view("<i8").tolist() if data.size >= start else [-1]
    if offsets != sorted(offsets) or offsets[0] < 0 or offsets[-1] > data.size - start:
        raise damaged("the strings of an array lie outside it")
    text = data[start:].tobytes()
    return string_array([text[a:b].decode(errors="replace") for a, b in itertools.pairwise(offsets)])
