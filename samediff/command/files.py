"""Opening a model of any format, and arrays from and to NumPy's files."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from samediff.core.dtypes import Array, DataType
from samediff.core.errors import ArgumentError, FormatError
from samediff.core.files import file_errors, replacing
from samediff.samediff import SameDiff

# `load` takes every other name, since it tells its formats apart by their contents.
READERS: dict[str, Callable[..., SameDiff]] = {
    ".onnx": SameDiff.importOnnx,
    ".pb": SameDiff.importFrozenTF,
    ".pbtxt": SameDiff.importFrozenTF,
}


def open_model(path: str, backend: str | None = None) -> SameDiff:
    """The graph in any file that the library reads."""
    return READERS.get(Path(path).suffix.lower(), SameDiff.load)(path, backend=backend)


def read_arrays(path: str, sd: SameDiff) -> dict[str, Array]:
    """A feed: the arrays of a `.npz` file, or that of a `.npy` file for a model with one input."""
    try:
        with file_errors(path), open(path, "rb") as stream:
            found = np.load(stream, allow_pickle=False)
            if not isinstance(found, np.ndarray):
                return dict(found)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise FormatError(f"cannot read {path!r}: it is not a whole .npz or .npy file of numbers") from None
    inputs = [each.label for each in sd.placeHolders() if not each.cell]
    if len(inputs) != 1:
        raise ArgumentError(f"{path!r} holds one array, but the model's inputs are {inputs}; name them in a .npz file")
    return {inputs[0]: found}


def write_arrays(path: str, arrays: Mapping[str, Array]) -> None:
    """A `.npz` file, whole or not at all. BFLOAT16, which that format lacks, is written as FLOAT."""
    # `np.savez` takes the names as keywords, so it could not write an output named "file".
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array.astype(np.float32) if array.dtype == DataType.BFLOAT16.numpy else array)
