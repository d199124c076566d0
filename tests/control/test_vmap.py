"""`vmap`, against one example at a time."""

import numpy as np
import pytest

from samediff import SameDiff
from tests.control.helpers import DOUBLE, LONG, close, counting_square, iterate, normal, repeat

# Each takes a (3, 4) matrix, a vector of 4 and an index below 3. Together they hold every kind of primitive.
BODIES = {
    "elementwise": lambda sd, m, v, i: sd.where(m > v, sd.math.exp(m), v * i.castTo(DOUBLE)),
    "views": lambda sd, m, v, i: sd.concat(0, m.T[::-2].reshape(6), v[1:], sd.tile(v, 2)),
    "reductions": lambda sd, m, v, i: m.prod(0) + m.max() * v.std(True) + m.argmax(0) + sd.nn.softmax(v),
    "running": lambda sd, m, v, i: sd.cumsum(m, 0) * sd.cumprod(m * v, 1),
    "products": lambda sd, m, v, i: (m @ v) @ m + (m.reshape(2, 2, 3) @ m).sum(0, 1),
    "gather": lambda sd, m, v, i: m[i] * v[i] + m[:, i].sum() + m[[0, 0], i + 1].sum() + sd.oneHot(i, 4),
    "scatter": lambda sd, m, v, i: sd.scatterUpdate(m, i, v) * sd.scatterAdd(m, [0, 0], sd.stack(0, v, v)),
    "mask": lambda sd, m, v, i: (m[m > v] ** 2).sum(),
    "scan": lambda sd, m, v, i: sd.scan(lambda _, c, x: ([sd.math.sin(c[0] * x[0])], c), [v], [m], reverse=True)[1][0],
    "scan of a length from data": lambda sd, m, v, i: iterate(sd, i, lambda y: sd.math.sin(y * m[0]), v),
    "while": lambda sd, m, v, i: repeat(sd, i, lambda y: sd.math.sin(y * m[0]), v),
    "branch": lambda sd, m, v, i: sd.ifCond(i > 0, lambda _: m * v, lambda _: m + v),
    "branch that may fail": lambda sd, m, v, i: sd.ifCond(i < 2, lambda _: m[i + 1] * v, lambda _: v),
    "while that may fail": lambda sd, m, v, i: sd.whileLoop(
        [i, v], lambda _, c: c[0] < 3, lambda _, c: [c[0] + 1, c[1] * m[c[0]]]
    )[1],
    "vmap": lambda sd, m, v, i: sd.vmap(lambda _, rows: [rows[0] * v + m[i]], m)[0],
    "own op": lambda sd, m, v, i: counting_square()[0](m * v),
    "jacobian": lambda sd, m, v, i: sd.jacobian(sd.math.tanh(m @ v), v),
}


@pytest.mark.parametrize("mapped", [(0, 1, 2), (0,), (1, 2)], ids=["all", "matrix", "others"])
@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_values_and_gradients_equal_those_of_single_examples(sd, body, mapped):
    arrays = [normal(5, 3, 4), normal(5, 4), np.array([1, 0, 2, 2, 0])]
    single = SameDiff.create("numpy")
    inputs = [single.placeHolder(name, a.dtype, *a.shape[1:]) for name, a in zip("mvi", arrays, strict=True)]
    y = body(single, *inputs)
    f = single.function(inputs, [y, *single.gradients(y * y, *inputs[:2])])
    examples = [f(*(a[n if k in mapped else 0] for k, a in enumerate(arrays))) for n in range(5)]
    value, *grads = map(np.stack, zip(*examples, strict=True))

    fed = [a if k in mapped else a[0] for k, a in enumerate(arrays)]
    inputs = [
        sd.placeHolder("mvi"[k], a.dtype, *("batch",) * (k in mapped), *a.shape[1:]) for k, a in enumerate(arrays)
    ]

    def each(_, slices):
        return [body(sd, *(dict(enumerate(inputs)) | dict(zip(mapped, slices, strict=True))).values())]

    (y,) = sd.vmap(each, *(inputs[k] for k in mapped))
    f = sd.function(inputs, [y, *sd.gradients(y * y, *inputs[:2])])
    expected = [value, *(grad if k in mapped else grad.sum(0) for k, grad in enumerate(grads))]
    for actual, wanted in zip(f(*fed), expected, strict=True):
        close(actual, wanted, strict=True)
    assert f(*(a[:0] if k in mapped else a for k, a in enumerate(fed)))[0].shape == (0, *value.shape[1:])


def test_per_example_gradients(sd):
    w, xs = sd.var("w", normal(4, 3)), normal(6, 4)
    (grads,) = sd.vmap(lambda _, x: sd.gradients(sd.math.sin(x[0] @ w), w), xs)
    close(grads.eval(), xs[:, :, None] * np.cos(xs @ w.getArr())[:, None, :])


def test_results_that_do_not_vary_are_repeated(sd):
    w = sd.constant([1.0, 2.0])
    same, sliced = sd.vmap(lambda _, x: [w, x[0]], np.arange(3))
    assert same.eval().tolist() == [[1, 2]] * 3 and sliced.eval().tolist() == [0, 1, 2]


def test_an_own_op_runs_only_for_the_examples_that_choose_it(sd):
    square, calls = counting_square()
    (y,) = sd.vmap(lambda _, x: [sd.ifCond(x[0] > 0, lambda _: square(x[0]), lambda _: 0)], np.array([2.0, -1, 3]))
    assert y.eval().tolist() == [4, 0, 9] and calls == [2, 3]


def test_the_branch_not_taken_puts_no_nan_in_the_gradient(sd):
    x, w = sd.constant([4.0, -1, 0]), sd.constant(1.0)
    (y,) = sd.vmap(lambda _, s: [sd.ifCond(s[0] > 0, lambda _: sd.math.sqrt(s[0] * w), lambda _: s[0])], x)
    by_x, by_w = sd.function([], sd.gradients(y, x, w))()
    assert (by_x.tolist(), by_w) == ([0.25, 1, 1], 1)


def test_an_index_out_of_range_in_one_example_is_named(sd):
    indices, table = sd.placeHolder("indices", LONG, "n"), sd.constant(np.arange(3.0))
    with pytest.raises(IndexError, match="-9"):
        sd.vmap(lambda _, i: [table[i[0]]], indices)[0].eval({indices: [0, -9, 2]})
