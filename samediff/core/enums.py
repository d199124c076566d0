"""Java's enumerations, and reading a member from its name."""

from enum import Enum, auto
from typing import Self

from samediff.core.errors import ArgumentError


class Choice(Enum):
    """An enumeration that is also accepted by a member's name."""

    @classmethod
    def of(cls, value: "Self | str") -> Self:
        """The member that `value` is, or names in either case."""
        for name, member in cls.__members__.items():
            if value is member or (isinstance(value, str) and value.upper() == name.upper()):
                return member
        raise ArgumentError(f"{value!r} is not a {cls.__name__}; choose from {', '.join(cls.__members__)}")


class VariableType(Choice):
    """Where a variable's value comes from."""

    VARIABLE = auto()
    CONSTANT = auto()
    PLACEHOLDER = auto()
    ARRAY = auto()


class OpType(Choice):
    """An op's family. `opNum` is unique only within one."""

    SCALAR = auto()
    SCALAR_BOOL = auto()
    TRANSFORM_SAME = auto()
    TRANSFORM_FLOAT = auto()
    TRANSFORM_ANY = auto()
    TRANSFORM_BOOL = auto()
    TRANSFORM_STRICT = auto()
    PAIRWISE = auto()
    PAIRWISE_BOOL = auto()
    SPECIAL = auto()
    BROADCAST = auto()
    BROADCAST_BOOL = auto()
    REDUCE_LONG = auto()
    REDUCE_SAME = auto()
    REDUCE_FLOAT = auto()
    REDUCE_BOOL = auto()
    INDEXREDUCE = auto()
    VARIANCE = auto()
    REDUCE3 = auto()
    GRID = auto()
    META = auto()
    AGGREGATION = auto()
    CUSTOM = auto()
    GRADIENT = auto()
    CONDITIONAL = auto()
    LOOP = auto()
    LOOP_COND = auto()
    RETURN = auto()
    RANDOM = auto()
    SUMMARYSTATS = auto()
    LOGIC = auto()
