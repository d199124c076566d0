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


def _private_folder() -> Path:
    """`SAMEDIFF_CACHE_DIR` or the user's cache folder; or, if others can write there, one inside it for this user.

    What is read from it is run, so it raises `OSError` rather than give a folder that another user could fill.
    """
    folder = Path(os.path.expanduser(os.environ.get("SAMEDIFF_CACHE_DIR") or platformdirs.user_cache_dir("samediff")))
    if str(folder).startswith("~"):
        raise FileNotFoundError("the user has no home folder")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if not _is_private(folder.stat()):
        folder /= f"user-{os.geteuid()}"
        folder.mkdir(0o700, exist_ok=True)
        if folder.is_symlink() or not _is_private(folder.lstat()):
            raise PermissionError(f"others can write to {folder}")
    return folder


def _is_private(status: os.stat_result) -> bool:
    """Whether only this user can write to a file or a folder. Windows has no such modes."""
    return sys.platform == "win32" or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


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
    """The code stored under `key`, if it is whole and only this user can have written it."""
    try:
        with open(_private_folder() / (key + _SUFFIX), "rb") as file:
            if not _is_private(os.fstat(file.fileno())):
                return None
            seal, code = file.read(32), file.read()
    except OSError:
        return None
    return code if seal == _seal(key, code) else None


def write(key: str, code: bytes) -> None:
    """Store code, if the folder allows. Other processes see the whole file or none."""
    with contextlib.suppress(OSError):
        folder = _private_folder()
        handle, name = tempfile.mkstemp(_SUFFIX, dir=folder)
        try:
            with open(handle, "wb") as file:
                file.write(_seal(key, code) + code)
            os.replace(name, folder / (key + _SUFFIX))
        finally:
            Path(name).unlink(missing_ok=True)
        # Listing the folder is slow, so only large writes do, and about one in sixteen of the others.
        if key.startswith("0") or len(code) > LIMIT // 256:
            trim(folder, LIMIT)


def trim(folder: Path, limit: int) -> None:
    """Delete the oldest code until at most `limit` bytes are left."""
    files = []
    for path in folder.glob("*" + _SUFFIX):
        with contextlib.suppress(FileNotFoundError):  # Other processes rename and delete them too.
            files.append((path.stat(), path))
    for status, path in sorted(files, key=lambda pair: -pair[0].st_mtime):
        limit -= status.st_size
        if limit < 0:
            path.unlink(missing_ok=True)
