"""Named arrays in the safetensors layout, ending in a checksum.

The `safetensors` package can neither write to a stream without a second copy of the arrays, nor read into aligned
memory of the caller's, so the few rules of the layout are spelled out here.
"""

from __future__ import annotations

import hashlib
import json
import math
import sys
from collections.abc import Iterator, Mapping
from typing import IO, Annotated, Any

import msgspec
import numpy as np

from samediff.core.dtypes import NUMBER_TYPES, Array, DataType
from samediff.core.errors import FormatError
from samediff.core.memory import LARGE, aligned_empty

VERSION = 1
RESERVED = "__samediff__/"  # starts the name of every tensor that is not a variable's
METADATA = "__metadata__"
_CHECKSUM = RESERVED + "sha256"
_LONGEST_HEADER = 100_000_000  # the limit of the safetensors package
_LARGEST_TEXT = 1 << 30  # bytes, once NumPy has padded each string to the longest
_CHUNK = 1 << 22
_CODES = {
    dtype: "BOOL" if dtype.kind == "b" else "BF16" if dtype is DataType.BFLOAT16 else f"{dtype.kind.upper()}{bits}"
    for dtype in NUMBER_TYPES.values()
    for bits in ["".join(filter(str.isdigit, dtype.value))]
}
_DTYPES = {code: dtype for dtype, code in _CODES.items()}
_Count = Annotated[int, msgspec.Meta(ge=0)]


class _Entry(msgspec.Struct):
    dtype: str
    shape: Annotated[list[_Count], msgspec.Meta(max_length=64)]
    data_offsets: tuple[_Count, _Count]


class ForeignFileError(FormatError):
    """A file that is not in this format. `start` is what has been read of it."""

    start = b""

    @classmethod
    def starting(cls, start: bytes) -> ForeignFileError:
        """The error for a file with these first bytes."""
        others = "importOnnx and importFrozenTF open those of ONNX and TensorFlow"
        error = cls(f"it is not a file that SameDiff.save wrote; {others}" if start else "the file is empty")
        error.start = start
        return error


def damaged(detail: object) -> FormatError:
    """The error for a file of ours that is not as it was written."""
    return FormatError(f"the file is damaged: {detail}")


def string_array(strings: list[str]) -> Array:
    """The strings of a file as a vector."""
    if 4 * len(strings) * max(map(len, strings), default=0) > _LARGEST_TEXT:
        raise FormatError(f"an array of {len(strings)} strings would take more than {_LARGEST_TEXT} bytes")
    return np.array(strings, str)


def _chunks(array: Array) -> Iterator[memoryview]:
    """The memory of a C-ordered array, in pieces that stay in the cache between hashing and copying."""
    flat = array.reshape(-1).view(np.uint8).data
    return (flat[start : start + _CHUNK] for start in range(0, len(flat), _CHUNK))


def _little_endian(array: Array) -> Array:
    return array if sys.byteorder == "little" else array.byteswap()


def write(stream: IO[bytes], tensors: Mapping[str, Array]) -> None:
    """Write the arrays, then the hash of all that came before it."""
    digest = hashlib.sha256()

    def put(piece: memoryview) -> None:
        digest.update(piece)
        while piece:
            # An unbuffered stream may take only a part.
            written: int | None = stream.write(piece)
            piece = piece[len(piece) if written is None else written :]

    # With the widest dtypes first, every tensor is aligned for a reader that maps the file.
    ordered = sorted(tensors.items(), key=lambda item: -item[1].itemsize)
    header: dict[str, Any] = {METADATA: {"format": "np", "samediff_format": str(VERSION)}}
    end = 0
    for name, array in [*ordered, (_CHECKSUM, np.empty(digest.digest_size, np.uint8))]:
        start, end = end, end + array.nbytes
        header[name] = {"dtype": _CODES[DataType.of(array.dtype)], "shape": array.shape, "data_offsets": [start, end]}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > _LONGEST_HEADER:
        raise FormatError(f"{len(tensors)} arrays are more than one safetensors file can list")
    put(memoryview(len(text).to_bytes(8, "little") + text))
    for _, array in ordered:
        for piece in _chunks(_little_endian(np.ascontiguousarray(array))):
            put(piece)
    put(memoryview(digest.digest()))


class _Source:
    """A stream that hashes what is read from it."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream, self.digest = stream, hashlib.sha256()

    def take(self, count: int) -> bytes:
        """The next `count` bytes, or fewer where the stream ends."""
        data = b""
        while len(data) < count and (piece := self.stream.read(count - len(data))):
            data += piece
        self.digest.update(data)
        return data

    def exactly(self, count: int) -> bytes:
        data = self.take(count)
        if len(data) < count:
            raise FormatError("the file is truncated")
        return data

    def array(self, entry: _Entry) -> Array:
        shape, dtype = tuple(entry.shape), _DTYPES[entry.dtype].numpy
        try:
            # The system commits this memory only as it is filled, so a false size costs nothing.
            array = (aligned_empty if math.prod(shape) * dtype.itemsize >= LARGE else np.empty)(shape, dtype)
        except (MemoryError, ValueError, OverflowError):
            raise FormatError(f"the file declares an array of shape {shape}, which does not fit in memory") from None
        for piece in _chunks(array):
            piece[:] = self.exactly(len(piece))
        return _little_endian(array)


def _header(source: _Source) -> dict[str, _Entry]:
    start = source.take(9)
    length = int.from_bytes(start[:8], "little")
    if start[8:] != b"{" or not 2 <= length <= _LONGEST_HEADER:
        raise ForeignFileError.starting(start)
    text = b"{" + source.exactly(length - 1)
    try:
        header = json.loads(text)
        metadata = msgspec.convert(header.pop(METADATA, None), dict[str, str] | None) or {}
        version = int(metadata.get("samediff_format", 0))
        entries = msgspec.convert(header, dict[str, _Entry]) if 1 <= version <= VERSION else {}
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise damaged(f"its header cannot be read ({error})") from None
    if version < 1:
        raise FormatError("it is a safetensors file that holds no graph; read it with the safetensors package")
    if version > VERSION:
        raise FormatError(f"the file has format {version}, and this release reads up to {VERSION}; upgrade samediff")
    return entries


def read(stream: IO[bytes], size: int | None) -> dict[str, Array]:
    """The arrays, once the checksum is found right. `size` is that of the file, if it is known."""
    source = _Source(stream)
    entries = sorted(_header(source).items(), key=lambda item: item[1].data_offsets)
    end = 0
    for name, entry in entries:
        width = _DTYPES[entry.dtype].width() if entry.dtype in _DTYPES else 0
        start, end = end, end + math.prod(entry.shape) * width
        if not width or entry.data_offsets != (start, end):
            raise damaged(f"the dtype, shape and place of {name!r} do not agree")
    if not entries or entries[-1][0] != _CHECKSUM:
        raise damaged("it has no checksum")
    if size is not None and (spare := size - stream.tell() - end):
        raise FormatError("the file is truncated") if spare < 0 else damaged(f"{spare} bytes follow its end")
    tensors = {name: source.array(entry) for name, entry in entries[:-1]}
    expected = source.digest.digest()
    if source.array(entries[-1][1]).tobytes() != expected:
        raise damaged("its checksum does not match its contents")
    for name, array in tensors.items():
        if array.dtype == bool and array.view(np.uint8).max(initial=0) > 1:
            raise damaged(f"{name!r} holds a BOOL that is neither 0 nor 1")
    return tensors
