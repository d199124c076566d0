"""The layers of dense networks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from samediff.core.dtypes import DataType
from samediff.core.errors import ArgumentError
from samediff.core.shapes import axis_of, replaced
from samediff.ops.checks import fitted
from samediff.ops.namespace import Namespace, op
from samediff.ops.operands import Operand, floating, lift
from samediff.ops.primitives.movement import reshape
from samediff.ops.primitives.sources import Training
from samediff.ops.random import unit_uniform

if TYPE_CHECKING:
    from samediff.variable import SDVariable


class Layers(Namespace):
    """Affine maps and dropout."""

    @op("biasadd")
    def biasAdd(self, input: SDVariable, bias: SDVariable, nchw: bool = False) -> SDVariable:
        """`input` plus a vector, along axis 1 if `nchw`, else along the last axis.

        >>> sd.nn.biasAdd([[1.0, 2.0]], [10.0, 20.0]).eval()
        array([[11., 22.]])
        """
        shape = input.getShape()
        axis = axis_of(1 if nchw else -1, len(shape))
        spread = replaced((1,) * len(shape), [axis], shape[axis])
        return input + reshape(fitted(bias, "the bias", (shape[axis],)), spread)

    @op("xw_plus_b")
    def linear(self, input: SDVariable, weights: SDVariable, bias: Operand | None = None) -> SDVariable:
        """input [..., in] @ weights [in, out] + bias [out], if there is one.

        >>> sd.nn.linear([[1.0, 2.0]], [[3.0], [4.0]], [0.5]).eval()
        array([[11.5]])
        """
        return input @ weights if bias is None else input @ weights + bias

    @op("relu_layer")
    def reluLayer(self, input: SDVariable, weights: SDVariable, bias: SDVariable) -> SDVariable:
        """relu(input [..., in] @ weights [in, out] + bias [out])."""
        return self.sd.nn.relu(self.linear(input, weights, bias))

    @op("dropout")
    def dropout(self, input: SDVariable, keep: Operand | None = None, *, rate: float | None = None) -> SDVariable:
        """With `training=True`, each element is kept with chance `keep` and divided by that; else it is 0.

        `rate=` gives the chance to drop instead. Outside training the op is the identity.

        >>> np.unique(sd.nn.dropout(np.ones(100), 0.5).eval(training=True))
        array([0., 2.])
        """
        if (keep is None) == (rate is None):
            raise ArgumentError("give either the chance to keep, or rate=, the chance to drop")
        chance = keep if rate is None else 1 - rate
        if isinstance(chance, (int, float)) and not 0 <= chance <= 1:
            raise ArgumentError(f"a chance lies between 0 and 1; {keep if rate is None else rate} does not")
        x = floating(input)
        chance = lift(self.graph, chance, x.dataType())
        kept = unit_uniform(self.graph, x.getShape(), DataType.FLOAT) < chance
        return self.sd.where(Training().add_to(self.graph), self.sd.where(kept, x * (1 / chance), 0), x)

    @op("dropout_inverted")
    def dropoutInverted(self, input: SDVariable, p: Operand | None = None, *, rate: float | None = None) -> SDVariable:
        """`dropout`, with `p` as the chance to keep."""
        return self.dropout(input, p, rate=rate)
