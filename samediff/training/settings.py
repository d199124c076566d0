"""The base of configs, updaters, schedules and schemes: checked fields, and a plain form for saved files."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeAlias

import numpy as np

from samediff.core.dtypes import Array
from samediff.core.enums import Choice
from samediff.core.errors import ArgumentError, UnknownNameError
from samediff.ops.operands import is_flag, is_number

Rule: TypeAlias = Callable[[str, Any], Any]  # from a field's name and a value to what is stored
REVISION = [0]  # counts assignments to any setting, so that one comparison tells a step that none has changed
_CLASSES: dict[str, type[Setting]] = {}


class Setting:
    """An object whose public attributes are all that there is to it. Defining a subclass registers its name."""

    rules: ClassVar[Mapping[str, Rule]] = {}

    def __init_subclass__(cls) -> None:
        known = _CLASSES.get(cls.__name__)
        if known is None or not known.__module__.startswith("samediff."):
            _CLASSES[cls.__name__] = cls

    def __setattr__(self, name: str, value: Any) -> None:
        rule = self.rules.get(name)
        super().__setattr__(name, rule(f"{type(self).__name__}'s {name}", value) if rule else value)
        REVISION[0] += not name.startswith("_")

    def fields(self) -> dict[str, Any]:
        """The public attributes."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.fields().items())})"


def number(least: float = -math.inf, below: float = math.inf) -> Rule:
    """The rule for a finite number in a half-open range."""

    def rule(what: str, value: Any) -> float:
        if not is_number(value) or is_flag(value) or not least <= value < below or math.isinf(value):
            limits = f" of at least {least}" * (least > -math.inf) + f" and below {below}" * (below < math.inf)
            raise ArgumentError(f"{what} must be a finite number{limits}, not {value!r}")
        return float(value)

    return rule


def positive(what: str, value: Any) -> float:
    """The rule for a number above 0."""
    if number()(what, value) <= 0:
        raise ArgumentError(f"{what} must be above 0, not {value!r}")
    return float(value)


def count(least: int = 1) -> Rule:
    """The rule for a whole number."""

    def rule(what: str, value: Any) -> int:
        if not isinstance(value, (int, np.integer)) or is_flag(value) or value < least:
            raise ArgumentError(f"{what} must be an integer of at least {least}, not {value!r}")
        return int(value)

    return rule


def instance(kind: type) -> Rule:
    """The rule for an object of one class."""

    def rule(what: str, value: Any) -> Any:
        if not isinstance(value, kind):
            raise ArgumentError(f"{what} must be an instance of {kind.__name__}, not {value!r}")
        return value

    return rule


def optional(rule: Rule) -> Rule:
    """`rule`, or None."""
    return lambda what, value: None if value is None else rule(what, value)


def several(rule: Rule) -> Rule:
    """`rule` for each of a list, or for one value. They are kept as a tuple, which cannot change unnoticed."""

    def each(what: str, values: Any) -> tuple[Any, ...]:
        many = hasattr(type(values), "__len__") and not isinstance(values, str)
        return tuple(rule(what, value) for value in (values if many else () if values is None else [values]))

    return each


def to_plain(value: Any, arrays: dict[str, Array]) -> Any:
    """`value` as JSON can hold it. Arrays go into `arrays`."""
    if isinstance(value, Setting):
        name = type(value).__name__
        if _CLASSES[name].__module__ != type(value).__module__:
            raise ArgumentError(f"two classes are named {name}, so neither can be saved; rename yours")
        return {"class": name, "fields": {key: to_plain(each, arrays) for key, each in value.fields().items()}}
    if isinstance(value, (list, tuple)):
        return [to_plain(each, arrays) for each in value]
    if isinstance(value, dict):
        return {"map": to_plain(list(value.items()), arrays)}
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
    raise ArgumentError(f"a setting holds numbers, text, lists and other settings; {value!r} cannot be saved")


def from_plain(data: Any, arrays: Mapping[str, Array]) -> Any:
    """The inverse of `to_plain`. A class must have been defined already: nothing is imported, and no code is run."""
    if isinstance(data, list):
        return tuple(from_plain(each, arrays) for each in data)
    if not isinstance(data, dict):
        return data
    if "array" in data:
        return np.array(arrays[data["array"]])
    if "map" in data or "float" in data:
        return dict(from_plain(data["map"], arrays)) if "map" in data else float(data["float"])
    if data["class"] not in _CLASSES:
        raise UnknownNameError(f"training needs the class {data['class']}; define or import it before loading")
    setting = object.__new__(_CLASSES[data["class"]])
    for name, value in data["fields"].items():
        if name.startswith("_") or name == "rules" or callable(getattr(setting, name, None)):
            raise ArgumentError(f"{data['class']} has no field {name!r}")
        setattr(setting, name, from_plain(value, arrays))
    return setting
