"""The kinds of row in the table of op cases, and the inputs that rows share."""

import functools
from typing import NamedTuple

import numpy as np

from samediff import DataType, ops


class Fixed(NamedTuple):
    """An argument that enters the graph as a constant. A bare array enters as a placeholder."""

    value: object


class Call:
    """A call of a method such as `"math.add"`, or of an op class such as `"Dot"`."""

    def __init__(self, op, args, keywords):
        self.op, self.args, self.keywords = op, args, keywords
        self.arrays = [each for each in args if isinstance(each, np.ndarray)]
        self.is_class = "." not in op

    def __repr__(self):
        shown = [*map(_shown, self.args), *(f"{key}={_shown(value)}" for key, value in self.keywords.items())]
        return f"{self.op}({','.join(shown)})"

    def arguments(self, sd, inputs):
        """The call's arguments, with `inputs` in place of its arrays."""
        remaining = iter(inputs)
        return [
            next(remaining) if isinstance(a, np.ndarray) else sd.constant(a.value) if isinstance(a, Fixed) else a
            for a in self.args
        ]

    def apply(self, sd, *args, **keywords):
        """Add the op to `sd`. Returns the list of its results."""
        if self.is_class:
            return getattr(ops, self.op)(sd, *args, **self.keywords, **keywords).outputVariables()
        results = method_of(sd, self.op)(*args, **self.keywords, **keywords)
        return results if isinstance(results, list) else [results]


class Case(Call):
    """A call and its `reference`, a NumPy function of the call's arrays that gives one result or a list.

    The results have the reference's dtype unless `dtype` says otherwise. With `stops`, the gradients are zero
    whatever the reference's slope. With `sized`, the op needs the sizes of its inputs when it is added.
    """

    def __init__(self, op, args, reference, *, dtype=None, stops=False, sized=False, **keywords):
        super().__init__(op, args, keywords)
        self.reference, self.dtype, self.stops, self.sized = reference, dtype, stops, sized

    def expected(self, arrays):
        """The reference's results, as a list of arrays."""
        results = self.reference(*arrays)
        return [np.asarray(each) for each in (results if isinstance(results, list) else [results])]


class Draw(Call):
    """A call of a random op, and the SciPy distribution that its elements follow."""

    def __init__(self, op, args, distribution, shape, dtype):
        super().__init__(op, args, {})
        self.distribution, self.shape, self.dtype = distribution, shape, dtype


class Refusal(Call):
    """A call that raises `error` with a message that `match` finds: as it is added, or with `late`, when run."""

    def __init__(self, op, args, error, match, *, late=False, **keywords):
        super().__init__(op, args, keywords)
        self.error, self.match, self.late = error, match, late


def _shown(value):
    if isinstance(value, np.ndarray):
        return f"{value.dtype}[{'x'.join(map(str, value.shape))}]"
    return f"const{value.value}" if isinstance(value, Fixed) else str(value).replace(" ", "")


def method_of(sd, call):
    """The method that `"math.add"` or `"sd.sum"` names."""
    namespace, name = call.split(".")
    return getattr(sd if namespace == "sd" else getattr(sd, namespace), name)


def placeholders(sd, arrays, unknown=False):
    """A placeholder for each array. With `unknown`, only sizes of 1 are declared, since only those broadcast."""
    return [
        sd.placeHolder(f"in{number}", array.dtype, *(-1 if unknown and size != 1 else size for size in array.shape))
        for number, array in enumerate(arrays)
    ]


def floats(*shape, low=-2.0, high=2.0, seed=0):
    """DOUBLE values that FLOAT holds exactly, one from each equal part of the range, so that none are tied."""
    generator, count = np.random.default_rng([seed, *shape]), int(np.prod(shape))
    places = (generator.permutation(count) + generator.uniform(0.2, 0.8, count)) / max(count, 1)
    return (low + (high - low) * places).astype(np.float32).astype(np.float64).reshape(shape)


def ints(*values, dtype=np.int32):
    """An integer array."""
    return np.array(values, dtype)


positive = functools.partial(floats, low=0.3, high=2.5)
fractions = functools.partial(floats, low=0.05, high=0.95)

FLOAT, DOUBLE, INT, LONG, BOOL = (DataType[name] for name in ("FLOAT", "DOUBLE", "INT", "LONG", "BOOL"))
CUBE, MATRIX, OTHER, ROW, COLUMN = floats(2, 3, 4), floats(3, 4), floats(3, 4, seed=1), floats(4), floats(3, 1)
WHOLE = ints([7, -7, 0, 3], [-2, 5, 9, -8], [1, 4, -6, 2])
DIVISORS = ints(2, -3, 4, -2)
MASK, ROW_MASK = MATRIX > 0, np.array([True, False, False, True])
SPECIAL = np.array([np.nan, np.inf, -np.inf, 0.0, 1.5], np.float32)
