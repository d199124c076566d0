"""Writes the expressions of the loop IR as ONNX ops, which broadcast."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from samediff.compiler.expressions import Expr, constant, select
from samediff.core.dtypes import DataType
from samediff.formats.onnx.exporting.formulas import formula_for
from samediff.formats.onnx.exporting.writer import BOOL, Value, Writer

_RENAMED = {"rint": "Round", "eq": "Equal", "lt": "Less", "le": "LessOrEqual"}


def given(x: Value) -> Expr:
    """A value as an operand of expressions."""
    step = x.made_by("Constant")
    if step and not step.attributes["value"].shape:
        return constant(step.attributes["value"].compute().item(), x.dtype)
    return Expr("given", x.dtype, (), x)


def calculate(writer: Writer, formula: Callable[..., Expr], *operands: Value) -> Value:
    """Add the steps of a formula."""
    done: dict[Expr, Value] = {}

    def value(expression: Expr) -> Value:
        if expression not in done:
            simpler = _without_bits(expression) or expression
            done[expression] = _write(writer, simpler, *map(value, simpler.args))
        return done[expression]

    return value(formula(*map(given, operands)))


def _without_bits(expression: Expr) -> Expr | None:
    """ONNX cannot see a float's bits. The formulas use them only in `times_sign`, and 1 / x tells the sign of a 0."""
    if expression.op != "bitcast":
        return None
    bits, sign = expression.args[0].args
    (x,), (model,) = bits.args, sign.args[0].args
    return x * select(model + 1 / model < 0, x.like(-1), 1)


def _write(writer: Writer, expression: Expr, *operands: Value) -> Value:
    match expression.op:
        case "given":
            found: Value = expression.detail
            return found
        case "const":
            return writer.constant(expression.detail, expression.dtype)
        case "cast":
            return writer.cast(operands[0], expression.dtype)
        case "fma":
            return apply(writer, "add", apply(writer, "mul", *operands[:2]), operands[2])
        case "BitShift" | "Div" if expression.dtype is DataType.UINT64:
            return writer.op(expression.op, *operands, **expression.detail or {})
        case op if op[0].isupper():
            return writer.compute(op, *operands, **expression.detail or {})
    return apply(writer, expression.op, *operands)


def apply(writer: Writer, label: str, *operands: Value) -> Value:
    """The elementwise primitive of that name."""
    dtype = operands[-1].dtype
    if formula := formula_for(label, dtype):
        return calculate(writer, formula, *operands)
    if label == "select":
        return writer.where(*operands)
    if label == "ne":
        if dtype.is_float and operands[0] is operands[1]:
            return writer.is_nan(operands[0])
        return writer.op("Not", apply(writer, "eq", *operands))
    if dtype is BOOL:
        label = {"max": "or", "min": "and"}.get(label, label)
    if label in ("and", "or", "xor", "not"):
        return writer.op(("" if dtype is BOOL else "Bitwise") + label.title(), *operands)
    return writer.compute(_RENAMED.get(label, label.title()), *operands)


def convert(writer: Writer, x: Value, dtype: DataType) -> Value:
    """The primitive `Cast`: a float saturates as an integer, and NaN gives 0."""
    if not (x.dtype.is_float and dtype.is_integer):
        return writer.cast(x, dtype)
    least, most = int(np.iinfo(dtype.numpy).min), int(np.iinfo(dtype.numpy).max)

    def saturated(x: Expr) -> Expr:
        inside = select((x > float(least)) & (x < float(most)), x, 0).to(dtype)
        return select(x >= float(most), most, select(x <= float(least), least, inside))

    return calculate(writer, saturated, x)
