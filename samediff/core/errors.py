"""The errors that the library raises. Each is a `SameDiffError` and the built-in that Python code expects."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager


class SameDiffError(Exception):
    """The base of every error that the library raises."""

    def __str__(self) -> str:
        # KeyError would show the message's repr.
        return Exception.__str__(self)

    def within(self, context: str) -> "SameDiffError":
        """Put `context` (the op and the user's line) before the message."""
        self.args = (f"{context}: {self}",)
        return self


class GraphError(SameDiffError, ValueError):
    """A request that the graph cannot meet, such as a used name or an unclear loss."""


class _TooDeepError(GraphError, RecursionError):
    pass


@contextmanager
def refusing_depth() -> Iterator[None]:
    """For work that recurses into bodies: name the cause if Python's stack runs out."""
    try:
        yield
    except RecursionError as error:
        if isinstance(error, SameDiffError):
            raise
        raise _TooDeepError("loops, branches or functions are nested more deeply than Python's stack allows") from error


class ShapeError(SameDiffError, ValueError):
    """Ranks or sizes that do not fit."""


class DataTypeError(SameDiffError, TypeError, ValueError):
    """A dtype that an op does not take, or a value that its dtype cannot hold."""


class ArgumentError(SameDiffError, TypeError, ValueError):
    """An argument of the wrong kind, or the wrong number of them."""


class UnknownNameError(SameDiffError, KeyError, ValueError):
    """A name that the graph does not have, or a placeholder that was not fed."""

    @classmethod
    def among(cls, kind: str, name: object, names: Iterable[str]) -> "UnknownNameError":
        """The error for `name`, suggesting the nearest of `names`."""
        import difflib

        folded = {each.casefold(): each for each in names}
        near = [folded[each] for each in difflib.get_close_matches(str(name).casefold(), folded, n=1, cutoff=0.5)]
        return cls(f"there is no {kind} named {name!r}" + (f"; did you mean {near[0]!r}?" if near else ""))


class OutOfRangeError(SameDiffError, IndexError, ValueError):
    """An index or an axis outside its range."""


class OutOfMemoryError(SameDiffError, MemoryError):
    """A result or a temporary is too large for the memory. The call changed nothing."""


class NotDefinedError(SameDiffError, NotImplementedError):
    """An op lacks a method that was needed."""


class NoOpNameFoundException(SameDiffError, LookupError):
    """An op has no name in ONNX or TensorFlow."""


class GradientCheckError(SameDiffError, AssertionError, ValueError):
    """A symbolic gradient disagrees with finite differences."""


class FormatError(SameDiffError, ValueError):
    """A file that is damaged, foreign or too new, or a graph that a file cannot hold."""


class UnsupportedError(FormatError, NotImplementedError):
    """A model uses ops, types or settings that cannot be imported."""


class UnknownValueError(UnsupportedError):
    """A value that gives axes or a rank comes from the model's `inputs`, so they must be fixed to import it."""

    inputs: Sequence[str] = ()


class FileError(SameDiffError, OSError):
    """What the file system refused. It is also the built-in for that, such as `FileNotFoundError`."""

    __str__ = OSError.__str__
