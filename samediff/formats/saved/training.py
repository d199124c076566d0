"""The state of training in a file. Its contents are the trainers' own; here it is only stored, or thinned."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from samediff.core.dtypes import Array
from samediff.core.errors import FormatError, UnknownNameError
from samediff.formats.saved import schema

if TYPE_CHECKING:
    from samediff.samediff import SameDiff


def _without_updater_state(data: Mapping[str, Any]) -> dict[str, Any]:
    """The configs and counters stay, as in the original, so that schedules go on from where they were."""

    def emptied(trainer: Mapping[str, Any]) -> dict[str, Any]:
        return {**trainer, "states": []}

    trainers = {name: emptied(each) for name, each in data["trainers"].items()}
    return {**data, "main": data["main"] and emptied(data["main"]), "trainers": trainers}


def record_training(sd: SameDiff, updater_state: bool, store: Callable[[Array], str]) -> schema.Training:
    """The record of all trainers. `store` puts an array in the file."""
    data, arrays = sd._training_state()
    if not updater_state:
        data = _without_updater_state(data)
        text = json.dumps(data)
        arrays = {key: array for key, array in arrays.items() if json.dumps(key) in text}
    return schema.Training(data, {key: store(array) for key, array in arrays.items()})


def restore_training(sd: SameDiff, record: schema.Training, updater_state: bool, tensors: Mapping[str, Array]) -> None:
    """The inverse of `record_training`, on a graph that has its variables."""
    data = record.data if updater_state else _without_updater_state(record.data)
    try:
        sd._restore_training(data, {key: tensors[name] for key, name in record.arrays.items()})
    except UnknownNameError as error:
        raise FormatError(str(error)) from error
