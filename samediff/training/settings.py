"""The base of configs, updaters, schedules and schemes: objects that are no more than their checked fields."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from samediff.core.errors import ArgumentError
from samediff.training.rules import Rule

REVISION = [0]  # counts assignments to any setting, so that one comparison tells a step that none has changed
CLASSES: dict[str, type] = {}  # those that a file may name


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("samediff.")


def register(kind: type) -> None:
    """Let files name a class. The library's own cannot be replaced."""
    if kind.__name__ not in CLASSES or not _is_ours(CLASSES[kind.__name__]):
        CLASSES[kind.__name__] = kind


class Setting:
    """An object whose attributes are all that there is to it. Defining a subclass registers its name."""

    rules: ClassVar[Mapping[str, Rule]] = {}
    transient: ClassVar[tuple[str, ...]] = ()  # attributes that are neither saved nor read by a step

    def __init_subclass__(cls) -> None:
        register(cls)

    def __setattr__(self, name: str, value: Any) -> None:
        kind = type(self)
        if not name.startswith("_") and not hasattr(kind, name):
            # Only of the library's dataclasses is it known that they read no other attribute.
            known = getattr(kind, "__dataclass_fields__", None) if _is_ours(kind) else None
            if known is not None and name not in known:
                raise ArgumentError(
                    f"{kind.__name__} has no field {name!r}; it has {', '.join(self._public()) or 'none'}"
                )
        rule = self.rules.get(name)
        super().__setattr__(name, rule(f"{kind.__name__}'s {name}", value) if rule else value)
        REVISION[0] += name not in self.transient

    def fields(self) -> dict[str, Any]:
        """The attributes, private ones too."""
        return {name: value for name, value in vars(self).items() if name not in self.transient}

    def _public(self) -> dict[str, Any]:
        return {name: value for name, value in self.fields().items() if not name.startswith("_")}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self._public().items())})"
