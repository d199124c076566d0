"""Arithmetic and logic on two operands, which broadcast and promote. Either may be a number or an array."""

from __future__ import annotations

from typing import TYPE_CHECKING

from samediff.ops.bitwise import SDBitwise
from samediff.ops.classes import scalar
from samediff.ops.namespace import Namespace, OpMethod, op
from samediff.ops.operands import Operand, align, align_bits, align_floats, align_numbers
from samediff.ops.primitives import elementwise as p

if TYPE_CHECKING:
    from samediff.variable import SDVariable

    _Binary = OpMethod[[Operand, Operand], SDVariable]


def _floor_divmod(x: SDVariable, y: SDVariable) -> tuple[SDVariable, SDVariable]:
    """The quotient rounded down, and the remainder, which has the sign of `y`."""
    where = x.graph.owner.where
    rest = p.REM(x, y)
    crosses = rest.neq(0) & ((rest < 0) ^ (y < 0))
    quotient = p.DIV(x, y)
    if x.dataType().is_float:
        # A zero quotient has the sign of x / y, and a zero remainder that of y.
        quotient = where(y.eq(0), quotient, where(x.eq(rest), quotient * 0, p.RINT((x - rest) / y)))
        rest = where(y < 0, -(0 - rest), rest + 0)
    return where(crosses, quotient - 1, quotient), where(crosses, rest + y, rest)


class Arithmetic(Namespace):
    """The ops behind Python's operators."""

    bitShift: _Binary = vars(SDBitwise)["bitShift"]
    bitShiftRight: _Binary = vars(SDBitwise)["bitShiftRight"]
    bitShiftRotl: _Binary = vars(SDBitwise)["bitRotl"]
    bitShiftRotr: _Binary = vars(SDBitwise)["bitRotr"]

    @op("add", scalar=scalar.ScalarAdd)
    def add(self, x: Operand, y: Operand) -> SDVariable:
        """x + y. The operands broadcast and promote, and either may be a number or an array.

        >>> sd.math.add(np.array([[1], [2]]), np.array([10.0, 20.0])).eval()
        array([[11., 21.],
               [12., 22.]])
        """
        return p.ADD(*align_numbers(self.graph, x, y))

    @op("subtract", scalar=scalar.ScalarSubtraction)
    def sub(self, x: Operand, y: Operand) -> SDVariable:
        """x - y, broadcast and promoted as in `add`."""
        return p.SUB(*align_numbers(self.graph, x, y))

    @op("reversesubtract", scalar=scalar.ScalarReverseSubtraction)
    def rsub(self, x: Operand, y: Operand) -> SDVariable:
        """y - x, broadcast and promoted as in `add`."""
        return p.SUB(*align_numbers(self.graph, y, x))

    @op("multiply", scalar=scalar.ScalarMultiplication)
    def mul(self, x: Operand, y: Operand) -> SDVariable:
        """x * y, broadcast and promoted as in `add`."""
        return p.MUL(*align_numbers(self.graph, x, y))

    @op("divide", scalar=scalar.ScalarDivision)
    def div(self, x: Operand, y: Operand) -> SDVariable:
        """x / y. Two integers give the truncated quotient, and 0 for a zero divisor.

        >>> sd.math.div(np.array([7, -7]), 2).eval()
        array([ 3, -3])
        """
        return p.DIV(*align_numbers(self.graph, x, y))

    @op("reversedivide", scalar=scalar.ScalarReverseDivision)
    def rdiv(self, x: Operand, y: Operand) -> SDVariable:
        """`div(y, x)`."""
        return p.DIV(*align_numbers(self.graph, y, x))

    @op("realdiv")
    def trueDiv(self, x: Operand, y: Operand) -> SDVariable:
        """x / y as Python's operator has it: two integers give FLOAT."""
        return p.DIV(*align_floats(self.graph, x, y))

    @op("floordiv")
    def floorDiv(self, x: Operand, y: Operand) -> SDVariable:
        """x // y. On integers it is exact, and 0 for a zero divisor."""
        return p.STOP_GRADIENT(_floor_divmod(*align_numbers(self.graph, x, y))[0])

    @op("floormod")
    def floorMod(self, x: Operand, y: Operand) -> SDVariable:
        """x % y, which has the sign of y.

        >>> sd.math.floorMod(np.array([7, -7]), 3).eval()
        array([1, 2])
        """
        return _floor_divmod(*align_numbers(self.graph, x, y))[1]

    mod = floorMod

    @op("Pow", scalar=scalar.Pow)
    def pow(self, x: Operand, y: Operand) -> SDVariable:
        """x ** y. Two integers stay integer. The gradient for y takes the logarithm of an x <= 0 as 0.

        >>> sd.math.pow(np.array([2, 3]), np.array([3, 2])).eval()
        array([8, 9])
        """
        return p.POW(*align_numbers(self.graph, x, y))

    @op("squaredsubtract")
    def squaredDifference(self, x: Operand, y: Operand) -> SDVariable:
        """(x - y) ** 2, broadcast and promoted as in `add`."""
        return self.sub(x, y) ** 2

    @op("maximum", scalar=scalar.ScalarMax)
    def max(self, x: Operand, y: Operand) -> SDVariable:
        """The larger of each pair, broadcast; NaN if either is. A tie of two variables splits the gradient."""
        return p.MAX(*align(self.graph, x, y))

    @op("minimum", scalar=scalar.ScalarMin)
    def min(self, x: Operand, y: Operand) -> SDVariable:
        """The smaller of each pair, broadcast; NaN if either is. A tie of two variables splits the gradient."""
        return p.MIN(*align(self.graph, x, y))

    @op("tf_atan2")
    def atan2(self, y: Operand, x: Operand) -> SDVariable:
        """The angle of the point (x, y), from -pi to pi. y comes first. The gradient at the origin is 0."""
        return p.ATAN2(*align_floats(self.graph, y, x))

    @op("and")
    def and_(self, x: Operand, y: Operand) -> SDVariable:
        """x & y: logical on BOOL, bitwise on integers."""
        return p.AND(*align_bits(self.graph, x, y))

    @op("or")
    def or_(self, x: Operand, y: Operand) -> SDVariable:
        """x | y: logical on BOOL, bitwise on integers."""
        return p.OR(*align_bits(self.graph, x, y))

    @op("xor")
    def xor(self, x: Operand, y: Operand) -> SDVariable:
        """x ^ y: logical on BOOL, bitwise on integers."""
        return p.XOR(*align_bits(self.graph, x, y))

    @op("not")
    def not_(self, x: SDVariable) -> SDVariable:
        """~x: logical on BOOL, bitwise on integers."""
        return p.NOT(x)
