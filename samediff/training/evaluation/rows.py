"""Checking labels, predictions and masks, and laying them out as one row for each example."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from samediff.core.dtypes import Array, as_array
from samediff.core.errors import DataTypeError, OutOfRangeError, ShapeError


class Rows(NamedTuple):
    """A batch without its wholly masked examples. A step of a series, or a pixel, is an example."""

    labels: Array  # like the predictions, or with one column of classes
    predictions: Array  # [examples, columns]
    kept: Array  # BOOL, like the predictions

    @property
    def width(self) -> int:
        """The number of columns."""
        return int(self.predictions.shape[1])


def rows_of(labels: Any, predictions: Any, mask: Any, axis: int, exclusive: bool) -> Rows:
    """The rows of a batch whose columns lie along `axis`. `exclusive` columns are classes, of which one is true."""
    labels, predictions = _numbers(labels, "labels"), _numbers(predictions, "predictions")
    given = predictions.shape
    if predictions.ndim < 2:
        predictions, axis = predictions.reshape(-1, 1), 1
    shape = predictions.shape
    if not -len(shape) <= axis < len(shape):
        raise OutOfRangeError(f"predictions of shape {given} have no axis {axis}")
    axis %= len(shape)
    if not shape[axis]:
        raise ShapeError(f"predictions of shape {given} have nothing along axis {axis}")
    examples, column = shape[:axis] + shape[axis + 1 :], (*shape[:axis], 1, *shape[axis + 1 :])

    def laid_out(array: Array) -> Array:
        return np.moveaxis(array, axis, -1).reshape(-1, array.shape[axis])

    def misfit(what: str, array: Array, *expected: tuple[int, ...]) -> ShapeError:
        return ShapeError(
            f"predictions of shape {given}, with their columns along axis {axis}, need {what} of shape "
            f"{' or '.join(map(str, dict.fromkeys(expected)))}, not {array.shape}"
            + ("; the evaluation's axis= chooses another axis" if len(shape) > 2 else "")
        )

    one_label = exclusive or shape == column
    if one_label and labels.shape in (examples, column):
        labels = labels.reshape(column)
    elif labels.shape != shape:
        raise misfit("labels", labels, shape, *[examples] * one_label)
    labels, predictions = laid_out(labels), laid_out(predictions)
    if mask is None:
        return Rows(labels, predictions, np.broadcast_to(True, predictions.shape))

    mask = _numbers(mask, "mask values") != 0
    if mask.shape in (examples, column):
        mask = mask.reshape(column)
    elif axis and mask.shape in (shape[:1], (shape[0], 1)):
        mask = np.broadcast_to(mask.reshape(shape[0], *[1] * (len(shape) - 1)), column)
    elif exclusive or mask.shape != shape:
        raise misfit("a mask", mask, examples, *[shape] * (not exclusive))
    kept = np.broadcast_to(laid_out(mask), predictions.shape)
    used = kept.any(1)
    return Rows(labels[used], predictions[used], kept[used])


def _numbers(value: Any, what: str) -> Array:
    array = np.atleast_1d(as_array(value, f"the array of {what}"))
    return array.astype(np.float32) if array.dtype.kind in "fV" and array.itemsize < 4 else array


def classes_in(array: Array, count: int, what: str = "labels") -> Array:
    """The class of each row: its one integer, or the place of its largest value."""
    if array.shape[1] > 1:
        if not (array.max(1) > 0).all():
            raise DataTypeError(f"a row of one-hot {what} marks no class; leave padding out with a mask")
        return np.asarray(array.argmax(1))
    values = array[:, 0]
    if values.dtype.kind == "f" and (fractions := values[values != np.floor(values)]).size:
        raise DataTypeError(f"the {what} hold {fractions[0]}, which is not the number of a class")
    if (outside := values[(values < 0) | (values >= count)]).size:
        raise OutOfRangeError(f"the {what} hold the class {outside[0]}, but the classes are 0 to {count - 1}")
    return values.astype(np.int64)


def truths_in(rows: Rows) -> Array:
    """Where the labels, each 0 or 1, are 1 and not masked."""
    if (others := rows.labels[(rows.labels != 0) & (rows.labels != 1) & rows.kept]).size:
        raise DataTypeError(f"binary labels are 0 or 1, not {others[0]}")
    return np.asarray((rows.labels == 1) & rows.kept)


def scores_in(rows: Rows) -> Array:
    """The predictions, if they can be ordered."""
    if (np.isnan(rows.predictions) & rows.kept).any():
        raise DataTypeError("the predictions hold NaN")
    return rows.predictions


def levels_for(scores: Array, thresholds: Any) -> Array:
    """`thresholds`, rounded as the scores were, so that a FLOAT 0.3 is neither above nor below 0.3."""
    return np.asarray(thresholds, scores.dtype if scores.dtype.kind == "f" else np.float64)
