"""The form that settings and evaluations take in a saved file: what JSON can hold, with arrays set aside."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from samediff.core.dtypes import Array
from samediff.core.enums import Choice
from samediff.core.errors import FormatError, UnknownNameError
from samediff.training.evaluation.base import IEvaluation
from samediff.training.settings import CLASSES, Setting


def to_plain(value: Any, arrays: dict[str, Array]) -> Any:
    """`value` as JSON can hold it. Arrays go into `arrays`."""
    if isinstance(value, (Setting, IEvaluation)):
        return _object_to_plain(value, arrays)
    if isinstance(value, (list, tuple)):
        items = [to_plain(each, arrays) for each in value]
        return {"list": items} if isinstance(value, list) else items
    if isinstance(value, dict):
        return {"map": to_plain(tuple(value.items()), arrays)}
    if isinstance(value, np.ndarray):
        key = f"training/{len(arrays)}"
        arrays[key] = value
        return {"array": key}
    if isinstance(value, (np.generic, Choice)):
        return to_plain(value.name if isinstance(value, Choice) else value.item(), arrays)
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    raise FormatError(f"{value!r} cannot be saved; a setting holds numbers, text, arrays, lists and other settings")


def _object_to_plain(value: Setting | IEvaluation, arrays: dict[str, Array]) -> Any:
    name, fields = type(value).__name__, {}
    if CLASSES[name].__module__ != type(value).__module__:
        raise FormatError(f"two classes are named {name}, so neither can be saved; rename yours")
    for key, each in (value.fields() if isinstance(value, Setting) else value._fields()).items():
        try:
            fields[key] = to_plain(each, arrays)
        except FormatError as error:
            raise error.within(f"{name}'s {key}") from None
    return {"class": name, "fields": fields}


def from_plain(data: Any, arrays: Mapping[str, Array]) -> Any:
    """The inverse of `to_plain`. A class must have been defined already: nothing is imported."""
    if isinstance(data, list):
        return tuple(from_plain(each, arrays) for each in data)
    if not isinstance(data, dict):
        return data
    if "array" in data:
        return np.array(arrays[data["array"]])
    if "list" in data:
        return list(from_plain(data["list"], arrays))
    if "map" in data or "float" in data:
        return dict(from_plain(data["map"], arrays)) if "map" in data else float(data["float"])
    if data["class"] not in CLASSES:
        raise UnknownNameError(f"training needs the class {data['class']}; define or import it before loading")
    made: Any = object.__new__(CLASSES[data["class"]])
    for name, value in data["fields"].items():
        reserved = name.startswith("__") or name in ("rules", "transient", *getattr(made, "transient", ()))
        if reserved or callable(getattr(made, name, None)):
            raise FormatError(f"{data['class']} has no field {name!r}")
        setattr(made, name, from_plain(value, arrays))
    if isinstance(made, IEvaluation):
        made.reset()
    return made
