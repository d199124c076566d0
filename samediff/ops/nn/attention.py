"""Dot-product attention, in today's layout and in Java's."""

from __future__ import annotations

from typing import TYPE_CHECKING

from samediff.core.dtypes import DataType
from samediff.core.errors import DataTypeError, ShapeError
from samediff.core.shapes import shape_text
from samediff.ops.checks import fitted, of_rank
from samediff.ops.namespace import Namespace, op
from samediff.ops.operands import Operand, common_type, lift
from samediff.ops.precision import Precision
from samediff.ops.primitives.elementwise import SQRT, STOP_GRADIENT
from samediff.ops.primitives.matmul import swap_last
from samediff.ops.primitives.movement import broadcast, full, positions, reshape, transpose

if TYPE_CHECKING:
    from samediff.variable import SDVariable


def _switch(precision: Precision, mask: Operand | None, keys: SDVariable) -> SDVariable | None:
    """Java's mask [batch, time] as a term of the scores, for keys [batch, ..., time, features]."""
    if mask is None:
        return None
    batch, *heads, time, _ = keys.getShape()
    term = (STOP_GRADIENT(precision.take(mask, "the mask", (batch, time))) - 1) * 1e9
    return reshape(term, (batch, *[1] * len(heads), 1, time))


class Attention(Namespace):
    """Each query takes a mean of the values, weighted by how well it matches their keys."""

    @op("scaled_dot_product_attention")
    def scaledDotProductAttention(
        self,
        queries: SDVariable,
        keys: SDVariable,
        values: SDVariable,
        mask: Operand | None = None,
        causal: bool = False,
        scale: Operand | None = None,
    ) -> SDVariable:
        """softmax(queries @ keys^T * scale + mask) @ values. The scale is 1 / sqrt(F) unless given.

        Queries [..., Tq, F], keys [..., T, F] and values [..., T, Fv] give [..., Tq, Fv]; the leading axes
        broadcast. The mask broadcasts to [..., Tq, T]. A BOOL one is true where a query may attend, and a float one
        is added to the scores. With `causal`, query i sees only keys 0 to i. A query that sees none gives zeros.

        >>> x = np.zeros((3, 1))
        >>> sd.nn.scaledDotProductAttention(x, x, [[2.0], [4.0], [9.0]], causal=True).eval().ravel()
        array([2., 3., 5.])
        """
        precision, where = Precision(self.graph, queries, keys, values), self.sd.where
        for what, each in {"queries": queries, "keys": keys, "values": values}.items():
            if len(each.getShape()) < 2:
                raise ShapeError(f"the {what} must have shape [..., time, features], not {shape_text(each.getShape())}")
        features, time = queries.getShape()[-1], keys.getShape()[-2]
        keys = precision.take(keys, "the array of keys", (*keys.getShape()[:-1], features))
        values = precision.take(values, "the array of values", (*values.getShape()[:-2], time, values.getShape()[-1]))
        factor = 1 / SQRT(full(self.graph, (), features, precision.working)) if scale is None else precision.take(scale)
        scores = (precision.take(queries) * factor) @ swap_last(keys)
        shape = scores.getShape()
        if mask is not None:
            dtype = common_type(mask)
            if dtype is DataType.BOOL:
                scores = where(broadcast(lift(self.graph, mask, dtype), shape), scores, -float("inf"))
            elif dtype.is_float:
                scores = scores + broadcast(precision.take(mask), shape)
            else:
                raise DataTypeError(f"a mask is BOOL, to choose keys, or a float, to add to the scores; not {dtype}")
        if causal:
            query, key = (positions(self.graph, shape[-2:], [axis]) for axis in (0, 1))
            scores = where(key <= query, scores, -float("inf"))
        return precision.give(self.sd.nn.softmax(scores) @ values)

    @op("dot_product_attention")
    def dotProductAttention(
        self,
        queries: SDVariable,
        keys: SDVariable,
        values: SDVariable,
        mask: Operand | None = None,
        scaled: bool = True,
    ) -> SDVariable:
        """values @ softmax over T of (keys^T @ queries / sqrt(F) + (mask - 1) * 1e9): features come before time.

        Queries [B, F, Tq], keys [B, F, T] and values [B, Fv, T] give [B, Fv, Tq]. All may have an axis of heads
        after B. The mask [B, T] is 1 to attend and 0 to hide, and has no gradient. Without `scaled` there is no
        division.

        >>> sd.nn.dotProductAttention([[[1.0]]], [[[0.0, 0.0, 0.0]]], [[[2.0, 4.0, 9.0]]], [[1, 1, 0]]).eval()
        array([[[3.]]])
        """
        precision = Precision(self.graph, queries, keys, values)
        axes = ("batch", *["heads"] * (len(queries.getShape()) > 3), "features", "time")
        for what, each in {"the queries": queries, "the keys": keys, "the values": values}.items():
            of_rank(each, axes, what)
        queries, keys, values = (swap_last(precision.take(each)) for each in (queries, keys, values))
        term = _switch(precision, mask, keys)
        attended = self.scaledDotProductAttention(queries, keys, values, term, scale=None if scaled else 1)
        return precision.give(swap_last(attended))

    @op("multi_head_dot_product_attention")
    def multiHeadDotProductAttention(
        self,
        queries: SDVariable,
        keys: SDVariable,
        values: SDVariable,
        Wq: SDVariable,
        Wk: SDVariable,
        Wv: SDVariable,
        Wo: SDVariable,
        mask: Operand | None = None,
        scaled: bool = True,
    ) -> SDVariable:
        """`dotProductAttention` on each head's projections of the inputs, with the heads joined and projected by `Wo`.

        Queries [B, Fq, Tq], keys [B, Fk, T] and values [B, Fv, T] give [B, out, Tq]. The projections are
        Wq [H, P, Fq], Wk [H, P, Fk], Wv [H, Pv, Fv] and Wo [H * Pv, out], for H heads. The mask is [B, T].

        >>> x, w = np.ones((2, 6, 5)), np.ones((3, 4, 6))
        >>> sd.nn.multiHeadDotProductAttention(x, x, x, w, w, w, np.ones((12, 7))).getShape()
        (2, 7, 5)
        """
        precision = Precision(self.graph, queries, keys, values, Wq, Wk, Wv, Wo)
        heads = of_rank(Wq, ("heads", "projected", "features"), "Wq")[0]

        def projected(x: SDVariable, what: str, weights: SDVariable, label: str) -> SDVariable:
            batch, features, time = of_rank(x, ("batch", "features", "time"), what)
            width = of_rank(weights, ("heads", "projected", "features"), label)[1]
            matrix = reshape(precision.take(weights, label, (heads, width, features)), (heads * width, features))
            product = swap_last(precision.take(x)) @ swap_last(matrix)
            return transpose(reshape(product, (batch, time, heads, width)), (0, 2, 1, 3))

        queries = projected(queries, "the queries", Wq, "Wq")
        keys, values = projected(keys, "the keys", Wk, "Wk"), projected(values, "the values", Wv, "Wv")
        term = _switch(precision, mask, keys)
        attended = self.scaledDotProductAttention(queries, keys, values, term, scale=None if scaled else 1)
        batch, _, time, width = attended.getShape()
        joined = reshape(transpose(attended, (0, 2, 1, 3)), (batch, time, heads * width))
        outputs = of_rank(Wo, ("heads * projected", "out"), "Wo")[1]
        return precision.give(swap_last(joined @ fitted(precision.take(Wo), "Wo", (heads * width, outputs))))
