"""The state of training in a file. Its contents are the trainers' own; here it is only stored."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from samediff.core.dtypes import Array
from samediff.core.errors import FormatError, UnknownNameError
from samediff.formats.saved import schema

if TYPE_CHECKING:
    from samediff.samediff import SameDiff


def record_training(sd: SameDiff, updater_state: bool, store: Callable[[Array], str]) -> schema.Training:
    """The record of all trainers. `store` puts an array in the file."""
    data, arrays = sd._training_state(updater_state)
    return schema.Training(data, {key: store(array) for key, array in arrays.items()})


def restore_training(sd: SameDiff, record: schema.Training, updater_state: bool, tensors: Mapping[str, Array]) -> None:
    """The inverse of `record_training`, on a graph that has its variables."""
    try:
        sd._restore_training(record.data, {key: tensors[name] for key, name in record.arrays.items()}, updater_state)
    except UnknownNameError as error:
        raise FormatError(str(error)) from error
