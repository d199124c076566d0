"""Comparisons, and choosing by a condition."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from samediff.core.dtypes import DataType, as_array
from samediff.core.errors import ArgumentError, DataTypeError
from samediff.core.sizes import Size
from samediff.core.variable import Variable
from samediff.ops.along import drop, reduction_axes, total
from samediff.ops.base.indexing import true_positions
from samediff.ops.classes import scalar
from samediff.ops.conditions import Condition, matches
from samediff.ops.integers import Integers
from samediff.ops.namespace import Namespace, named, op
from samediff.ops.operands import Operand, align, align_to_compare, bound_for, computed_condition, same_shape
from samediff.ops.primitives import elementwise as p

if TYPE_CHECKING:
    from samediff.variable import SDVariable


def _is_bool(value: Any) -> bool:
    if isinstance(value, Variable):
        return value.dataType() is DataType.BOOL
    return not isinstance(value, Size) and as_array(value, "the first argument of where").dtype.kind == "b"


class Comparing(Namespace):
    """Each comparison broadcasts, promotes, and gives BOOL."""

    @op("equals", scalar=scalar.ScalarEquals)
    def eq(self, x: Operand, y: Operand) -> SDVariable:
        """x == y, as BOOL. The operands broadcast, and either may be a number."""
        return p.EQ(*align_to_compare(self.graph, x, y))

    @op("not_equals", scalar=scalar.ScalarNotEquals)
    def neq(self, x: Operand, y: Operand) -> SDVariable:
        """x != y, as BOOL. The operands broadcast, and either may be a number."""
        return p.NE(*align_to_compare(self.graph, x, y))

    @op("less", scalar=scalar.ScalarLessThan)
    def lt(self, x: Operand, y: Operand) -> SDVariable:
        """x < y, as BOOL. The operands broadcast, and either may be a number."""
        return p.LT(*align_to_compare(self.graph, x, y))

    @op("less_equal", scalar=scalar.ScalarLessThanOrEqual)
    def lte(self, x: Operand, y: Operand) -> SDVariable:
        """x <= y, as BOOL. The operands broadcast, and either may be a number."""
        return p.LE(*align_to_compare(self.graph, x, y))

    @op("greater", scalar=scalar.ScalarGreaterThan)
    def gt(self, x: Operand, y: Operand) -> SDVariable:
        """x > y, as BOOL. The operands broadcast, and either may be a number."""
        return p.LT(*align_to_compare(self.graph, y, x))

    @op("greater_equal", scalar=scalar.ScalarGreaterThanOrEqual)
    def gte(self, x: Operand, y: Operand) -> SDVariable:
        """x >= y, as BOOL. The operands broadcast, and either may be a number."""
        return p.LE(*align_to_compare(self.graph, y, x))

    @named
    def where(self, *operands: Operand, condition: Operand | None = None) -> SDVariable:
        """`where(condition, a, b)` as in NumPy; with a condition alone, the positions of its true elements.

        If the first argument is not BOOL, the order is Java's: `(a, b, condition)`.

        >>> x = sd.constant([-1.0, 2.0])
        >>> sd.where(x > 0, x, 0).eval()
        array([0., 2.])
        """
        values: list[Any] = list(operands)
        if condition is None and values:
            if len(values) == 3 and not _is_bool(values[0]) and not _is_bool(values[-1]):
                raise DataTypeError("where needs a condition, first or last, which must be BOOL; for a mask use neq(0)")
            condition = values.pop(0 if _is_bool(values[0]) else -1)
        if condition is None or len(values) not in (0, 2):
            raise ArgumentError("where takes a condition, alone or with two values")
        chosen = computed_condition(condition)
        return self._select(chosen, *values) if values else self._argwhere(chosen)

    @op("Where")
    def _select(self, condition: SDVariable, a: Operand, b: Operand) -> SDVariable:
        if condition.dataType() is not DataType.BOOL:
            raise DataTypeError(f"the condition must be BOOL, not {condition.dataType()}")
        return p.SELECT(*same_shape(condition, *align(self.graph, a, b)))

    @op("Where")
    def _argwhere(self, condition: SDVariable) -> SDVariable:
        return self.sd.stack(1, *true_positions(condition.neq(0)))[:, : len(condition.getShape())]

    @op("where_np")
    def whereNumpy(self, x: Operand, y: Operand, condition: SDVariable) -> SDVariable:
        """`x` where the condition, which comes last and has any dtype, is not 0, and `y` elsewhere. All broadcast."""
        return self._select(condition.neq(0), x, y)

    @op("match_condition_transform")
    def matchCondition(self, x: SDVariable, condition: Condition) -> SDVariable:
        """For each element, whether one of the `Conditions` holds.

        >>> sd.matchCondition([1.0, np.inf], Conditions.isFinite()).eval()
        array([ True, False])
        """
        return matches(x, condition)

    @op("match_condition")
    def matchConditionCount(
        self, x: SDVariable, condition: Condition, *dimensions: Integers, keepDims: bool = False, keepDim: bool = False
    ) -> SDVariable:
        """For how many elements along the axes a condition holds, as LONG. `keepDim` is Java's `keepDims`.

        >>> sd.matchConditionCount([[1, 5], [7, 4]], Conditions.greaterThan(3), 1).eval()
        array([1, 2])
        """
        axes, keep = reduction_axes(x, dimensions, keepDims or keepDim)
        return drop(total(p.cast(matches(x, condition), DataType.LONG), axes), axes, keep)

    @op("car")
    def replaceWhere(self, update: SDVariable, value: Operand, condition: Condition) -> SDVariable:
        """`update`, with `value`, a number or an array that broadcasts, where `update` meets the condition.

        >>> sd.replaceWhere([1.0, np.nan], 0, Conditions.isNan()).eval()
        array([1., 0.])
        """
        return self._select(matches(update, condition), bound_for(update, value), update)
