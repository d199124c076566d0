"""The derivatives of activations, which Java has as op classes that no namespace offers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from samediff.formats.flatbuffers.mappings.table import TABLE
from samediff.formats.importing.node import Node

if TYPE_CHECKING:
    from samediff.samediff import SameDiff
    from samediff.variable import SDVariable


def _of_sigmoid(sd: SameDiff, x: SDVariable) -> SDVariable:
    return sd.nn.sigmoid(x) * sd.nn.sigmoid(-x)


def _of_tanh(sd: SameDiff, x: SDVariable) -> SDVariable:
    return 4 * _of_sigmoid(sd, 2 * x)


def _of_swish(sd: SameDiff, x: SDVariable) -> SDVariable:
    return sd.nn.sigmoid(x) + x * _of_sigmoid(sd, x)


def _of_rational_tanh(sd: SameDiff, x: SDVariable) -> SDVariable:
    y = abs(x) * (2 / 3)
    return (1 + 2 * y + 4 * 1.41645 * y**3) / (1 + y + y**2 + 1.41645 * y**4) ** 2 * (1.7159 * 2 / 3)


_SLOPES: dict[str, Callable[[SameDiff, SDVariable], SDVariable]] = {
    "_geluderivative": lambda sd, x: _of_swish(sd, 1.702 * x),
    "_sigmoidderivative": _of_sigmoid,
    "_swishderivative": _of_swish,
    "_tanhderivative": _of_tanh,
    "cubederivative": lambda sd, x: 3 * x**2,
    "hard_sigmoidderivative": lambda sd, x: (abs(x) <= 2.5).castTo(x.dataType()) * 0.2,
    "rational_tanh_derivative": _of_rational_tanh,
    "rectified_tanh_derivative": lambda sd, x: sd.where(x > 0, _of_tanh(sd, x), 0),
    "timesoneminus": lambda sd, x: x * (1 - x),  # that of a sigmoid, from its result
}


def _slope(kind: str, node: Node) -> Any:
    if node.has(1):
        node.refuse("a second input")
    return node.whole(lambda: _SLOPES[kind](node.sd, node.x))


for _kind in _SLOPES:
    TABLE.add(_kind, functools.partial(_slope, _kind))
