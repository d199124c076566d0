"""Where a model comes from, which every error of its import names."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from samediff.core.errors import SameDiffError
from samediff.core.memory import paused_collector


@contextlib.contextmanager
def importing(source: object, what: str) -> Iterator[Path | None]:
    """The block imports `source`, and gets its path if it is one. Errors name that file, or else `what`."""
    file = Path(source) if isinstance(source, (str, os.PathLike)) else None
    try:
        with paused_collector():
            yield file
    except OSError:
        raise
    except SameDiffError as error:
        raise error.within(f"cannot import {repr(str(file)) if file else what}") from error.__cause__
