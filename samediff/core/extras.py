"""Importing what only an extra installs."""

import importlib
from typing import Any

from samediff.core.errors import SameDiffError


class MissingExtraError(SameDiffError, ImportError):
    """A package that one feature needs is not installed."""


def imported(module: str, extra: str) -> Any:
    """The module, or an error that says which extra has it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(f"this needs {module.partition('.')[0]}: pip install 'samediff[{extra}]'") from error
