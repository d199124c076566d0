"""Name scopes and automatic names."""

from __future__ import annotations

from collections.abc import Callable

from samediff.core.errors import ArgumentError, GraphError


def checked_name(name: object) -> str:
    """`name`, if it can name a variable or a scope."""
    if not isinstance(name, str) or not name:
        raise ArgumentError(f"a name must be a string that is not empty, not {name!r}")
    return name


class Names:
    """The open scopes of a graph, and where the search for each automatic name resumes."""

    def __init__(self) -> None:
        self.scopes: list[NameScope] = []
        self._first_free: dict[str, int] = {}

    def scope(self) -> str:
        """The open scopes as `a/b`, or an empty string."""
        return self.scopes[-1].path if self.scopes else ""

    def scoped(self, name: str) -> str:
        """`name` inside the open scopes."""
        return f"{self.scopes[-1].path}/{name}" if self.scopes else name

    def automatic(self, stem: str, taken: Callable[[str], bool]) -> str:
        """The first of `stem`, `stem_1`, `stem_2`, ... that is not taken."""
        number = self._first_free.get(stem, 0)
        while taken(name := f"{stem}_{number}" if number else stem):
            number += 1
        self._first_free[stem] = number
        return name

    def release(self, name: str) -> None:
        """Note that `name` may be free again."""
        self._first_free.pop(name, None)
        stem, _, number = name.rpartition("_")
        if stem in self._first_free and number.isdecimal():
            self._first_free[stem] = min(self._first_free[stem], int(number))


class NameScope:
    """Prefixes new names with `name/` until it is closed, or its `with` block ends."""

    def __init__(self, names: Names, name: str) -> None:
        self._names = names
        self.path = names.scoped(checked_name(name))
        names.scopes.append(self)

    def close(self) -> None:
        """End the scope. Inner scopes must have been closed."""
        if not self._names.scopes or self._names.scopes[-1] is not self:
            raise GraphError(f"the scope {self.path!r} is not the innermost open one, so it cannot be closed")
        self._names.scopes.pop()

    def __enter__(self) -> NameScope:
        return self

    def __exit__(self, error: object, *details: object) -> None:
        scopes = self._names.scopes
        if error is None:
            self.close()
        elif self in scopes:
            # The error may have kept inner scopes from being closed.
            del scopes[scopes.index(self) :]
