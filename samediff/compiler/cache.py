"""The disk cache of machine code. Whatever goes wrong with it only costs a compilation."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import sys
import tempfile
from pathlib import Path

import platformdirs

LIMIT = 256 << 20  # bytes
_SUFFIX = ".samediff-code"


def directory() -> Path:
    """`SAMEDIFF_CACHE_DIR`, or the user's cache folder."""
    return Path(os.environ.get("SAMEDIFF_CACHE_DIR") or platformdirs.user_cache_dir("samediff")).expanduser()


@functools.cache
def own_version() -> bytes:
    """Changes whenever the source of the compiler does, between releases too."""
    package = Path(__file__).parents[1]
    files = (
        (name, os.stat(os.path.join(folder, name)))
        for part in ("compiler", "core", "ops/primitives")
        for folder, _, names in os.walk(package / part)
        for name in names
        if name.endswith(".py")
    )
    stamps = sorted((name, status.st_size, status.st_mtime_ns) for name, status in files)
    return repr((sys.modules["samediff"].__version__, stamps)).encode()


def _seal(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def read(key: str) -> bytes | None:
    """The code stored under `key`, if it is whole and this user wrote it."""
    try:
        with open(directory() / (key + _SUFFIX), "rb") as file:
            if hasattr(os, "getuid") and os.fstat(file.fileno()).st_uid != os.getuid():
                return None
            seal, code = file.read(32), file.read()
    except OSError:
        return None
    return code if seal == _seal(key, code) else None


def write(key: str, code: bytes) -> None:
    """Store code, if the folder allows. Other processes see the whole file or none."""
    folder = directory()
    with contextlib.suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        handle, name = tempfile.mkstemp(_SUFFIX, dir=folder)
        try:
            with open(handle, "wb") as file:
                file.write(_seal(key, code) + code)
            os.replace(name, folder / (key + _SUFFIX))
        finally:
            Path(name).unlink(missing_ok=True)
        # Listing the folder is slow, so only about one write in sixteen does.
        if key.startswith("0"):
            trim(folder, LIMIT)


def trim(folder: Path, limit: int) -> None:
    """Delete the oldest code until at most `limit` bytes are left."""
    files = sorted(((path.stat(), path) for path in folder.glob("*" + _SUFFIX)), key=lambda pair: -pair[0].st_mtime)
    for status, path in files:
        limit -= status.st_size
        if limit < 0:
            path.unlink(missing_ok=True)
