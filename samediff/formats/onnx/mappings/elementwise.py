"""Arithmetic, comparisons, casts and activations."""

from __future__ import annotations

import functools
import math
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from samediff.core.dtypes import DataType
from samediff.core.sizes import Size
from samediff.formats.importing.node import Node
from samediff.formats.onnx.mappings.table import TABLE, maps
from samediff.formats.onnx.tensors import dtype_of
from samediff.ops.operands import same_shape
from samediff.ops.primitives import elementwise as p

if TYPE_CHECKING:
    from samediff.variable import SDVariable

_FUNCTIONS = (
    "Abs Acos Acosh Add Asin Asinh Atan Atanh Ceil Cos Cosh Div Erf Exp Expm1 Floor Log1p Mul Neg Reciprocal Sign "
    "Sin Sinh Sqrt Sub Tan Tanh Xor"
)
# The ops that are one method of the graph, called on their inputs.
_TWINS = {kind: f"math.{kind.lower()}" for kind in _FUNCTIONS.split()} | {
    "And": "math.and_",
    "BitwiseAnd": "bitwise.and_",
    "BitwiseNot": "math.not_",
    "BitwiseOr": "bitwise.or_",
    "BitwiseXor": "bitwise.xor",
    "Det": "linalg.matrixDeterminant",
    "Equal": "eq",
    "Greater": "gt",
    "GreaterOrEqual": "gte",
    "IsNaN": "math.isNaN",
    "Less": "lt",
    "LessOrEqual": "lte",
    "MatMul": "mmul",
    "Not": "math.not_",
    "Or": "math.or_",
    "Relu": "nn.relu",
    "Sigmoid": "nn.sigmoid",
    "Softplus": "nn.softplus",
    "Softsign": "nn.softsign",
    "Where": "where",
}


def as_type(x: SDVariable, dtype: DataType) -> SDVariable:
    """`x` in `dtype`, with an op only where that is a change."""
    return x if x.dataType() is dtype else x.graph.owner.castTo(x, dtype)


def _twin(method: str, node: Node) -> Any:
    result = attrgetter(method)(node.sd)(*node.inputs)
    # Erf on integers, say, keeps their type.
    return as_type(result, node.x.dataType()) if node.x.dataType().is_integer and result.dataType().is_float else result


for _kind, _method in _TWINS.items():
    TABLE.add(_kind, functools.partial(_twin, _method))


@maps("Cast")
def _cast(node: Node) -> SDVariable:
    return as_type(node.x, dtype_of(node["to"]))


@maps("CastLike")
def _cast_like(node: Node) -> SDVariable:
    return as_type(node.x, node.input(1).dataType())


@maps("BitCast")
def _same_bits(node: Node) -> SDVariable:
    old, new = node.x.dataType(), dtype_of(node["to"])
    if old is not new and (old.is_float or not new.is_integer or old.width() != new.width()):
        node.refuse(f"reading the bits of {old} as {new}")
    return as_type(node.x, new)


@maps("Max", "Min", "Sum", "Mean")
def _merged(node: Node) -> SDVariable:
    combine = {"Max": node.sd.math.max, "Min": node.sd.math.min}.get(node.kind, node.sd.math.add)
    merged: SDVariable = functools.reduce(combine, node.inputs)
    return merged / len(node.values) if node.kind == "Mean" else merged


@maps("Pow")
def _power(node: Node) -> SDVariable:
    x, exponent = node.inputs
    # As a number, a square or a root compiles to just that. An exponent with axes may be a weight.
    if x.dataType().is_float and not exponent.getShape() and exponent.isConstant():
        return x ** float(node.numbers(1)[0])
    if x.dataType().is_integer and exponent.dataType().is_float:
        exponent = as_type(exponent, DataType.DOUBLE)
    elif x.dataType().is_integer:
        exponent = as_type(exponent, x.dataType())
    return as_type(node.sd.math.pow(x, exponent), x.dataType())


@maps("Mod")
def _remainder(node: Node) -> Any:
    x, y = node.inputs
    if node["fmod"]:
        return node.whole(lambda: p.REM(*same_shape(x, y)))
    sizes, divisors = (node.known(each) if each.dataType() is DataType.LONG else None for each in (x, y))
    if sizes is not None and divisors is not None and np.result_type(sizes, divisors).hasobject:
        # The formula of a floored remainder looks at signs, which sizes cannot always tell.
        return node.whole(lambda: _of_sizes(node, np.asarray(sizes.astype(object) % divisors.astype(object))))
    return node.sd.math.floorMod(x, y)


def _of_sizes(node: Node, sizes: Any) -> SDVariable:
    items = [node.sd.fill((), DataType.LONG, size if isinstance(size, Size) else int(size)) for size in sizes.flat]
    return node.sd.reshape(node.sd.stack(0, items), sizes.shape)


@maps("Round", whole=True)
def _round(node: Node) -> SDVariable:
    return p.RINT(node.x)


@maps("IsInf")
def _is_infinite(node: Node) -> SDVariable:
    negative, positive = node["detect_negative"], node["detect_positive"]
    if negative and positive:
        return node.sd.math.isInfinite(node.x)
    return node.x.eq(math.inf if positive else -math.inf if negative else math.nan)


@maps("BitShift", whole=True)
def _shift(node: Node) -> SDVariable:
    x, count = same_shape(*node.inputs)
    shift, width = node.choice("direction", {"LEFT": p.SHL, "RIGHT": p.SHR}), 8 * x.dataType().width()
    # A count outside the width shifts every bit out.
    beyond = node.sd.where(x < 0, -1, x * 0) if shift is p.SHR and x.dataType().kind == "i" else x * 0
    return node.sd.where((count >= 0) & (count < width), shift(x, count), beyond)


@maps("Clip")
def _clip(node: Node) -> SDVariable:
    x, low, high = node.x, node.optional(1), node.optional(2)
    if node.version < 11:
        # The defaults, the extremes of FLOAT, mean no bound.
        low, high = (node[name] if abs(node[name]) < np.finfo(np.float32).max else None for name in ("min", "max"))
    if low is not None and high is not None:
        return node.sd.clipByValue(x, low, high)
    return node.sd.math.max(x, low) if low is not None else x if high is None else node.sd.math.min(x, high)


@maps("LeakyRelu")
def _leaky(node: Node) -> SDVariable:
    return node.sd.nn.leakyRelu(node.x, node["alpha"])


@maps("PRelu", whole=True)
def _parametric(node: Node) -> SDVariable:
    return node.sd.where(node.x > 0, node.x, node.x * node.input(1))


@maps("Elu", "Selu")
def _exponential(node: Node) -> Any:
    x, alpha, gamma = node.x, node["alpha"], node.get("gamma", 1)
    if alpha == gamma == 1:
        return node.sd.nn.elu(x)
    return node.whole(lambda: node.sd.where(x > 0, x, node.sd.math.expm1(x) * alpha) * gamma)


@maps("Gelu")
def _gelu(node: Node) -> Any:
    return node.choice("approximate", {"none": node.sd.nn.exactGelu, "tanh": node.sd.nn.preciseGelu})(node.x)


@maps("Swish")
def _swish(node: Node) -> Any:
    x, alpha = node.x, node["alpha"]
    return node.sd.nn.swish(x) if alpha == 1 else node.whole(lambda: x * node.sd.nn.sigmoid(x * alpha))
