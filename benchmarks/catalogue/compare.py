"""Whether our arrays agree with PyTorch's."""

from collections.abc import Iterator

import numpy as np

from benchmarks.catalogue.sides import BACKWARD, FORWARD
from benchmarks.catalogue.table import Row

Answers = dict[str, list[np.ndarray]]

STANDARD_ERRORS = 5


def disagreements(row: Row, ours: Answers, theirs: Answers) -> Iterator[str]:
    counts = [{which: len(arrays) for which, arrays in answers.items()} for answers in (ours, theirs)]
    if counts[0] != counts[1]:
        yield f"the numbers of arrays are {counts[0]}, not {counts[1]}"
        return
    results = len(ours[FORWARD])
    for which in ours:
        for position, (actual, expected) in enumerate(zip(ours[which], theirs[which], strict=True)):
            if fault := difference(row, actual, expected):
                label = f"result {position}" if position < results else f"gradient {position - results}"
                yield f"{label}{' of the backward pass' if which == BACKWARD and position < results else ''} {fault}"


def difference(row: Row, actual: np.ndarray, expected: np.ndarray) -> str | None:
    # PyTorch's indices are always int64, so integers need not match in width.
    is_float = expected.dtype.kind == "f"
    if actual.shape != expected.shape or actual.dtype.kind != expected.dtype.kind:
        return f"is {actual.dtype} {actual.shape}, not {expected.dtype} {expected.shape}"
    if is_float and actual.dtype != expected.dtype:
        return f"is {actual.dtype}, not {expected.dtype}"
    if row.random:
        return moment_difference(actual.astype(np.float64), expected.astype(np.float64))
    if np.array_equal(actual, expected):
        return None
    if not is_float:
        return f"differs in {np.count_nonzero(actual != expected)} of {actual.size} elements"
    error, allowed = np.abs(actual - expected).max(), row.tolerance * np.abs(expected).max()
    return None if error <= allowed < np.inf else f"is off by {error:.3g}; {allowed:.3g} is allowed"


def moment_difference(actual: np.ndarray, expected: np.ndarray) -> str | None:
    center = expected.mean()
    for order in (1, 2):
        first, second = (actual - center) ** order, (expected - center) ** order
        error = abs(first.mean() - second.mean())
        allowed = STANDARD_ERRORS * np.sqrt((first.var() + second.var()) / expected.size)
        if not error <= allowed:
            return f"has moment {order} off by {error:.3g}; {allowed:.3g} is allowed"
    return None
