"""Ops between an array and one number, `c`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from samediff.core.dtypes import Array, DataType, Number, float_type, promote_number
from samediff.core.enums import OpType
from samediff.core.errors import ArgumentError
from samediff.ops.classes.base import BaseOp, FieldAndMethod, Setting
from samediff.ops.operands import align_to_compare, lift, number_type
from samediff.ops.primitives import elementwise as p
from samediff.ops.primitives.movement import full_like

if TYPE_CHECKING:
    from samediff.variable import SDVariable


def _number(value: Any) -> Number:
    number = value.item() if isinstance(value, (np.ndarray, np.generic)) and value.size == 1 else value
    if not isinstance(number, (int, float)):
        raise ArgumentError(f"the scalar must be one real number, not {value!r}")
    return number


class BaseScalarOp(BaseOp):
    """An elementwise op with a number: `Op(sd, x, c)` in a graph, `Op(x, c, z=None)` on arrays.

    A subclass defines `apply(x, c)` on two variables of the result's dtype.
    """

    family = OpType.SCALAR
    default: ClassVar[float | None] = None
    bounds: ClassVar[bool] = False  # whether a whole number leaves an integer array's dtype as it is
    scalarValue = Setting(_number)
    dimensions = FieldAndMethod()

    def __init__(
        self, *args: Any, scalar: Any = None, x: Any = None, z: Array | None = None, inPlace: bool = False
    ) -> None:
        if scalar is None and len(args) > (x is None) and isinstance(args[-1], np.ndarray) and not args[-1].ndim:
            args, scalar = args[:-1], args[-1]  # an array of rank 0 at the end is the number, and not z
        flags, numbers = self._take_arguments(args, x, None, z)
        if len(numbers) > 1 and isinstance(numbers[-1], (list, tuple)):
            self.extraArgs = FieldAndMethod(numbers.pop())
        numbers += [each for each in (scalar,) if each is not None]
        if self._y is not None:
            numbers, self._y = [self._y], None
        elif not numbers and self.default is None:
            numbers, flags = flags[:1], flags[1:]
        if len(numbers) > 1 or (not numbers and self.default is None and (self.arguments or self._x is not None)):
            raise ArgumentError(f"{type(self).__name__} takes one number, not {len(numbers)}")
        self.scalarValue = numbers[0] if numbers else self.default or 0
        if inPlace or (self.arguments and any(flags)):
            self.inPlace = True
            self.setZ(self._x)

    def scalar(self) -> Array:
        """The number, as an array of rank 0."""
        return np.asarray(self.scalarValue)

    def setScalar(self, scalar: Any) -> None:
        """Change the number."""
        self.scalarValue = scalar

    def getDimension(self) -> tuple[int, ...]:
        """What `setDimension` stored. It has no effect on the result."""
        return self.dimensions

    def setDimension(self, *dimensions: int) -> None:
        """Store axes, as Java does."""
        self.dimensions = FieldAndMethod(np.ravel(dimensions).tolist())

    def result_type(self, *dtypes: DataType) -> DataType:
        number = self.scalarValue
        whole = self.bounds and isinstance(number, float) and number.is_integer()
        return number_type(promote_number(dtypes[0], int(number) if whole else number))

    def operands(self, x: SDVariable) -> list[SDVariable]:
        """The input and the number, in the dtype that the op computes in."""
        x = lift(x.graph, x, self.result_type(x.dataType()))
        return [x, full_like(x, self.scalarValue)]

    def formula(self, *inputs: SDVariable) -> SDVariable:
        return self.apply(*self.operands(inputs[0]))

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        """The result."""
        raise self._lacks("apply")


class ScalarAdd(BaseScalarOp, name="add_scalar", number=0):
    """x + c."""

    default = 0

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        return p.ADD(x, c)


class ScalarSubtraction(BaseScalarOp, name="sub_scalar", number=1):
    """x - c."""

    default = 0

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        return p.SUB(x, c)


class ScalarMultiplication(BaseScalarOp, name="mul_scalar", number=2):
    """x * c."""

    default = 0

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        return p.MUL(x, c)


class ScalarDivision(BaseScalarOp, name="div_scalar", number=3, onnx="DivScalar", tensorflow="DivScalar"):
    """x / c. Two integers give the truncated quotient."""

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        return p.DIV(x, c)


class ScalarReverseDivision(BaseScalarOp, name="rdiv_scalar", number=4, onnx="RDiv", tensorflow="RDiv"):
    """c / x. Two integers give the truncated quotient."""

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        return p.DIV(c, x)


class ScalarReverseSubtraction(BaseScalarOp, name="rsub_scalar", number=5):
    """c - x."""

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        return p.SUB(c, x)


class ScalarMax(BaseScalarOp, name="max_scalar", number=6):
    """max(x, c). The gradient is 0 on a tie."""

    bounds = True

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        return p.SELECT(p.LE(x, c), c, x) if self.scalarValue == self.scalarValue else c


class ScalarMin(BaseScalarOp, name="scalar_min", number=13):
    """min(x, c). The gradient is 0 on a tie, and NaN stays NaN.

    >>> ScalarMin(np.array([0.0, 1.0]), 0.5).exec()
    array([0. , 0.5])
    """

    bounds = True

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        return p.SELECT(p.LE(c, x), c, x) if self.scalarValue == self.scalarValue else c


class ScalarSet(BaseScalarOp, name="set_scalar", number=14):
    """c in every element."""

    bounds = True

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        return c


class ScalarSetValue(ScalarSet, name="setvalorless_scalar", number=14):
    """c in every element."""


class ScalarRemainder(BaseScalarOp, name="remainder_scalar", number=17):
    """x - n * c for the nearest integer n, the even one on a tie: the IEEE remainder."""

    bounds = True

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        dtype = x.dataType()
        x, c = (p.cast(each, dtype if dtype.is_float else DataType.LONG) for each in (x, abs(c)))
        where = self.sameDiff.where
        rest = p.REM(x, c + c)
        step = where(rest < 0, -c, c)
        once = abs(rest) * 2 > c
        return p.cast(where(once, where(abs(rest - step) * 2 >= c, rest - step - step, rest - step), rest), dtype)


class ScalarFMod(BaseScalarOp, name="fmod_scalar", number=18):
    """The remainder of x / c with the sign of x."""

    bounds = True

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        return p.REM(x, c)


class _FloatScalarOp(BaseScalarOp):
    def result_type(self, *dtypes: DataType) -> DataType:
        return float_type(dtypes[0])


class Pow(BaseScalarOp, name="pow", number=31, onnx="Pow", tensorflow="Pow"):
    """x ** c. An integer x stays one under an integer c that is not negative."""

    def result_type(self, *dtypes: DataType) -> DataType:
        return float_type(dtypes[0]) if self.scalarValue < 0 else super().result_type(*dtypes)

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        power = self.scalarValue
        if power in (0, 1):
            return x if power else full_like(x, 1)
        # These stay within a few ulp as products, which cost far less than a general power.
        if power in (2, 3, 4) or not x.dataType().is_float:
            half = x ** (int(power) // 2)
            return half * half * x if power % 2 else half * half
        if power in (-1, -2):
            return (1 / x) ** -power
        return p.SQRT(x) if power == 0.5 else 1 / p.SQRT(x) if power == -0.5 else p.POW(x, c)

    def gradient(self, grad: SDVariable, result: SDVariable, x: SDVariable) -> list[SDVariable | None]:
        power = self.scalarValue
        if power == -0.5:
            return [p.CHAIN(grad, result**3 * power)]
        return [p.CHAIN(grad, x ** (power - 1) * power) if power else None]


class PowDerivative(_FloatScalarOp, name="_powderivative", number=32):
    """c * x ** (c - 1)."""

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        return p.CHAIN(c, x ** (self.scalarValue - 1))


class LeakyReLU(_FloatScalarOp, name="leakyrelu", number=35, onnx="LeakyRelu", tensorflow="LeakyRelu"):
    """c * x where x < 0, else x. The slope at 0 is 1."""

    default = 0.01

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        return p.SELECT(x < 0, p.CHAIN(c, x), x)


class ReplaceNans(BaseScalarOp, name="replace_nans", number=37):
    """c where x is NaN."""

    bounds = True

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        return p.SELECT(p.EQ(x, x), x, c)


class LogX(_FloatScalarOp, name="log_x", number=38):
    """The logarithm of x to base c."""

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        return p.LOG(x) / (math.log(self.scalarValue) if self.scalarValue > 0 else p.LOG(c))


class RectifiedLinear(ScalarMax, name="relu", number=39, onnx="Relu", tensorflow="Relu"):
    """max(x, c)."""

    default = 0

    def gradient(self, grad: SDVariable, result: SDVariable, x: SDVariable) -> list[SDVariable | None]:
        # Reading the result, which the next layer needs anyway, lets the input be freed.
        return [self.sameDiff.where(result <= self.scalarValue, 0, grad)]


class Relu6(ScalarMax, name="relu6", number=40, tensorflow="Relu6"):
    """min(max(x, c), 6)."""

    default = 0

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        return self.sameDiff.scalarMin(super().apply(x, c), 6)


class Step(BaseScalarOp, name="step", number=41):
    """1 where x > c, else 0, in the dtype of x."""

    default = 0

    def result_type(self, *dtypes: DataType) -> DataType:
        return dtypes[0]

    def formula(self, *inputs: SDVariable) -> SDVariable:
        return p.cast(inputs[0] > self.scalarValue, inputs[0].dataType())


class BaseScalarBoolOp(BaseScalarOp):
    """An elementwise test against a number. The result is BOOL."""

    family = OpType.SCALAR_BOOL

    def result_type(self, *dtypes: DataType) -> DataType:
        return DataType.BOOL

    def operands(self, x: SDVariable) -> list[SDVariable]:
        return align_to_compare(x.graph, x, self.scalarValue)


class ScalarEquals(BaseScalarBoolOp, name="equals_scalar", number=0):
    """x == c."""

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        return p.EQ(x, c)


class ScalarGreaterThan(BaseScalarBoolOp, name="greaterthan_scalar", number=1):
    """x > c."""

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        return p.LT(c, x)


class ScalarLessThan(BaseScalarBoolOp, name="lessthan_scalar", number=2, onnx="Less"):
    """x < c."""

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        return p.LT(x, c)


class ScalarEps(BaseScalarBoolOp, name="eps_scalar", number=3, onnx="ScalarEps"):
    """abs(x - c) <= 1e-12."""

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        return p.EQ(x, c) | (p.MAX(x, c) - p.MIN(x, c) <= 1e-12) if x.dataType().is_float else p.EQ(x, c)


class ScalarGreaterThanOrEqual(BaseScalarBoolOp, name="greaterthanorequal_scalar", number=4):
    """x >= c."""

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        return p.LE(c, x)


class ScalarNotEquals(BaseScalarBoolOp, name="notequals_scalar", number=6):
    """x != c."""

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        return p.NE(x, c)


class ScalarAnd(BaseScalarBoolOp, name="and_scalar", number=7, onnx="AndScalar"):
    """Whether x and c are both other than 0."""

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        return x.neq(0) & c.neq(0)


class ScalarOr(BaseScalarBoolOp, name="or_scalar", number=8, onnx="OrScalar"):
    """Whether x or c is other than 0."""

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        return x.neq(0) | c.neq(0)


class ScalarXor(BaseScalarBoolOp, name="xor_scalar", number=9, onnx="Xor_scalar"):
    """Whether just one of x and c is other than 0."""

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        return x.neq(0) ^ c.neq(0)


class ScalarNot(ScalarNotEquals, name="not_scalar", number=10, onnx="NotScalar"):
    """x != c."""


class ScalarLessThanOrEqual(BaseScalarBoolOp, name="lessthanorequal_scalar", number=11):
    """x <= c."""

    def apply(self, x: SDVariable, c: SDVariable) -> SDVariable:
        return p.LE(x, c)
