"""Writing a file whole or not at all, and the library's error for what the file system refuses."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from samediff.core.errors import FileError, SameDiffError


@functools.cache
def _kind_for(builtin: type[OSError]) -> type[FileError]:
    """The `FileError` that is also `builtin`, so that `except FileNotFoundError` goes on working."""
    if builtin is OSError or builtin.__module__ != "builtins":
        return FileError
    return type("FileError", (FileError, builtin), {"__module__": FileError.__module__, "__reduce__": _reduced})


def _error(builtin: Any, *details: object) -> FileError:
    return _kind_for(builtin)(*details)


def _reduced(error: FileError) -> tuple[object, ...]:
    # Pickle cannot find a class that was made on demand.
    return _error, (type(error).__bases__[1], *OSError.__reduce__(error)[1])


@contextlib.contextmanager
def file_errors(path: object) -> Iterator[None]:
    """Turn the block's `OSError` into a `FileError` about `path`, which may also be a stream."""
    try:
        yield
    except OSError as error:
        if isinstance(error, SameDiffError):
            raise
        name = os.fspath(path) if isinstance(path, (str, os.PathLike)) else error.filename
        raise _error(type(error), *((error.errno, error.strerror, name) if error.errno else error.args)) from None


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A stream whose contents become the file at `path` once the block ends and they are on the disk."""
    with file_errors(path):
        if os.path.exists(path) and not os.path.isfile(path):
            # A pipe or a device must stay what it is.
            with open(path, "wb") as stream:
                yield stream
            return
        target = Path(os.path.realpath(path))
        temporary = target.with_name(f".{os.urandom(8).hex()}.tmp")
        try:
            with open(temporary, "xb") as stream:
                # There may be no earlier file, or no permissions on this file system.
                with contextlib.suppress(OSError):
                    shutil.copymode(target, temporary)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
        _sync_directory(target.parent)


def _sync_directory(directory: Path) -> None:
    # Windows and some network file systems cannot do this.
    with contextlib.suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
