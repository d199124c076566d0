"""Ops at their kinks, far out, on special values and on every dtype."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from samediff import DataType
from tests.ops.cases.rows import method_of, placeholders

INF, NAN = np.inf, np.nan


@pytest.mark.parametrize(
    ("op", "args", "x", "value", "slope"),
    [
        ("math.abs", (), [0], [0], [0]),
        ("math.pow", (0,), [0, NAN], [1, 1], [0, 0]),
        ("math.pow", (2,), [0, -3], [0, 9], [0, -6]),
        ("math.entropy", (), [0, 1], 0, [0, -1]),
        ("math.amax", (), [-2, 2, 1], 2, [-1, 0, 0]),
        ("math.amin", (), [3, 2, -2], 2, [0, 1, 0]),
        ("math.cosineSimilarity", ([1.0, 2.0],), [0, 0], 0, [0, 0]),
        ("math.jaccardDistance", ([0.0, 0.0],), [0, 0], 0, [0, 0]),
        ("sd.clipByValue", (-1, 1), [-1, 1, INF], [-1, 1, 1], [0, 0, 0]),
        ("sd.variance", (), [5], 0, [0]),
        ("sd.standardDeviation", (), [0.1, 0.1, 0.1], 0, [0, 0, 0]),
        ("sd.cumprod", (0,), [2, 0, 3, 0], [2, 0, 0, 0], [1, 8, 0, 0]),
        ("sd.segmentMax", ([0, 0, 0, 1, 1],), [7, 2, 7, -INF, -INF], [7, -INF], [1, 0, 0, 1, 0]),
        ("sd.segmentMin", ([0, 0, 0],), [1, NAN, NAN], [NAN], [0, 1, 0]),
        ("sd.segmentProd", ([0, 0, 0, 1, 1],), [INF, 2, 3, 0, 5], [INF, 0], [6, INF, INF, 5, 0]),
        ("sd.scatterMax", ([0, 1, 2], [1, 1, NAN]), [1, 2, 3], [1, 2, NAN], [0.5, 1, 0]),
        ("nn.relu", (), [0, -INF, INF], [0, 0, INF], [0, 0, 1]),
        ("nn.relu6", (1,), [0.5, 1, 6], [1, 1, 6], [0, 0, 0]),
        ("nn.leakyRelu", (0.5,), [0, -INF], [0, -INF], [1, 0.5]),
        ("nn.hardTanh", (), [-1, 1, INF], [-1, 1, 1], [1, 1, 0]),
        ("nn.hardSigmoid", (), [-2.5, 2.5, -INF], [0, 1, 0], [0.2, 0.2, 0]),
        ("nn.elu", (), [0, -INF, 1000], [0, -1, 1000], [1, 0, 1]),
        ("nn.selu", (), [0], [0], [1.0507009873554805 * 1.6732632423543772]),
        ("nn.softsign", (), [0, -INF, INF], [0, -1, 1], [1, 0, 0]),
        ("nn.sigmoid", (), [0, -INF, INF], [0.5, 0, 1], [0.25, 0, 0]),
        ("nn.logSigmoid", (), [0, -1000, INF], [-np.log(2), -1000, 0], [0.5, 1, 0]),
        *(
            (f"nn.{name}", (), [0, -1e30, 1e30, -INF, INF], [0, 0, 1e30, 0, INF], [0.5, 0, 1, 0, 1])
            for name in ("swish", "gelu", "preciseGelu")
        ),
        ("nn.softmax", (), [[-INF, -INF], [-INF, 3]], [[0, 0], [0, 1]], [[0, 0], [0, 0]]),
        ("nn.logSoftmax", (), [0, -1000], [0, -1000], [-1, 1]),
        ("nn.layerNorm", ([1.0, 2.0, 3.0],), [0.1, 0.1, 0.1], [0, 0, 0], [0, 0, 0]),
        ("loss.logLoss", ([0.0, 1.0],), [0, 1], 0, [INF, -INF]),
        ("loss.sparseSoftmaxCrossEntropy", (1,), [-INF, 3], 0, [0, 0]),
    ],
    ids=str,
)
def test_values_and_slopes_at_the_edges(sd, op, args, x, value, slope):
    x = np.array(x, np.float32)
    (variable,) = placeholders(sd, [x])
    result = method_of(sd, op)(variable, *args)
    found = sd.function([variable], [result, *sd.gradients(result, variable)])(x)
    assert_allclose(found[0], value, 1e-6, 1e-7)
    assert_allclose(found[1], slope, 1e-6)


def test_nan_passes_through_every_activation(sd):
    names = "tanh relu relu6 leakyRelu sigmoid softplus logSigmoid softsign swish gelu preciseGelu elu selu"
    x = sd.placeHolder("x", "float32", 2)
    results = [getattr(sd.nn, name)(x) for name in [*names.split(), "hardSigmoid", "hardTanh"]]
    assert_array_equal(np.isnan(sd.function([x], results)([NAN, 1])), [[True, False]] * len(results))


def test_activations_keep_their_relative_accuracy_far_out(sd):
    x, values = sd.placeHolder("x", "float64", -1), np.array([-700, -50, -1e-20, 1e-20, 50, 700])
    results = sd.function([x], [sd.nn.sigmoid(x), sd.nn.softplus(x), sd.nn.logSigmoid(x)])(values)
    assert_allclose(results, [special.expit(values), np.logaddexp(values, 0), special.log_expit(values)], 1e-14)


@pytest.mark.parametrize("dtype", [each.numpy for each in DataType if each.kind in "fiu"], ids=str)
def test_ops_that_keep_the_dtype(sd, dtype):
    value = np.array([[3, 0, 5], [2, 7, 1]], dtype)
    (x,) = placeholders(sd, [value])
    pairs = [
        (x.sum(0), value.sum(0, dtype)),
        (x.prod(0), value.prod(0, dtype)),
        (x.max(1), value.max(1)),
        (sd.math.amin(x, 0), value.min(0)),
        (sd.cumsum(x, 1), value.cumsum(1, dtype)),
        (x @ x.T, (value @ value.T).astype(dtype)),
        (x**2 // 3 % 4, (value**2 // 3 % 4).astype(dtype)),
        (sd.math.sign(x), np.sign(value)),
        (sd.math.round(x), value),
        (sd.clipByValue(x, 1, 4), value.clip(1, 4).astype(dtype)),
        (sd.nn.relu6(x), value.clip(0, 6).astype(dtype)),
        (sd.where(x > 2, x, 1), np.where(value > 2, value, 1)),
        (sd.scatterAdd(x, [1, 1], x), np.stack([value[0], value[1] + value.sum(0, dtype)])),
        (x[::-1, [2, 0]], value[::-1, [2, 0]]),
        (sd.sort(x, descending=True), np.array([[5, 3, 0], [7, 2, 1]], dtype)),
        (sd.scatterDiv(x, [1], 2), np.array([[3, 0, 5], [1, 3.5, 0.5]]).astype(dtype)),
        (sd.segmentProd(x, [0, 0]), np.array([[6, 0, 5]], dtype)),
        (sd.unsortedSegmentMin(x, [0, 0], 1), value.min(0, keepdims=True)),
        (sd.einsum("ij,ij->i", x, x), np.array([34, 54], dtype)),
        (x.at[:, 1].add(1), np.array([[3, 1, 5], [2, 8, 1]], dtype)),
    ]
    for actual, (_, expected) in zip(sd.function([x], [result for result, _ in pairs])(value), pairs, strict=True):
        assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "uint64"])
def test_long_sorts_are_stable(sd, dtype):
    special_values = [NAN, -NAN, INF, -INF, 0.0, -0.0, -1.5, 1e-40] if "float" in dtype else [0, 1, 7]
    limits = np.finfo(dtype) if "float" in dtype else np.iinfo(dtype)
    generator, x = np.random.default_rng(0), sd.placeHolder("x", dtype, 2, 400)
    function = sd.function([x], sd.argsort(x))
    tied = generator.choice(np.array([*special_values, limits.min, limits.max], dtype), (2, 400))
    for value in (tied, generator.permutation(800).reshape(2, 400).astype(dtype)):
        assert_array_equal(function(value), np.argsort(value, stable=True))


def test_long_segment_sums_do_not_drift(sd):
    x, ids = sd.constant(np.full(10**6, 0.3, np.float32)), np.zeros(10**6, np.int32)
    assert_allclose(sd.segmentSum(x, ids).eval(), [300_000], 1e-6)


def test_einsum_multiplies_the_cheapest_pair_first(sd):
    tall = sd.constant(np.ones((200_000, 2)))
    assert sd.einsum("ia,ja,jb->ib", tall, tall, tall).eval()[0, 0] == 400_000


def test_the_indexed_ops_work_on_a_batch(sd):
    def body(_, slices):
        x, ids, i = slices
        return [
            sd.sort(x),
            sd.unsortedSegmentMax(x, ids, 2),
            sd.scatterMul(x, ids, x),
            x.at[i : i + 2].set(x[:2] * x[i]),
        ]

    arrays = [np.array([[3.0, 1, 2], [0, 5, 4]]), np.array([[1, 0, 1], [0, 0, 1]]), np.array([1, 0])]
    found = []
    for batched in (True, False):
        inputs = [sd.constant(array) for array in arrays]
        rows = [body(sd, [each[k] for each in inputs]) for k in range(2)]
        results = sd.vmap(body, *inputs) if batched else [sd.stack(0, *pair) for pair in zip(*rows, strict=True)]
        found.append(sd.function([], [*results, *(sd.gradients(y**2, inputs[0])[0] for y in results)])())
    np.testing.assert_equal(*found)


def test_concat_and_stack_say_that_the_axis_comes_first(sd):
    x = sd.constant([1, 2])
    for method in (sd.concat, sd.stack):
        for arguments in [([x, x], 0), ([x, x],), (x, x)]:
            with pytest.raises(TypeError, match="the axis comes first"):
                method(*arguments)


def test_range_keeps_a_symbolic_size(sd):
    x = sd.placeHolder("x", "float32", "n")
    assert sd.range(x.getShape()[0]).getShape() == sd.range(0, sd.sizeAt(x, 0)).getShape() == x.getShape()


def test_float_reductions_of_large_integers_round_once(sd):
    x = sd.constant(np.array([2**30, 2**30 + 2, 2**30 + 4], np.int32))
    assert sd.function([], [x.std(), x.mean(), sd.math.manhattanDistance(x, x[::-1])])() == [2, 2**30, 8]


def test_one_axis_may_be_a_constant(sd):
    value, one = np.arange(6.0).reshape(2, 3), sd.constant(1)
    x = sd.constant(value)
    results = [sd.concat(one, x, x), sd.expandDims(x, one), sd.gather(x, 2, one), sd.sizeAt(x, one)]
    np.testing.assert_equal(sd.function([], results)(), [np.hstack([value, value]), value[:, None], value[:, 2], 3])


def test_random_parameters_have_gradients(sd):
    mean, spread = sd.var("mean", np.array([1.0, 2.0])), sd.var("spread", np.array(0.5))
    draws = sd.random.normal(mean, spread, DataType.DOUBLE, 5, 2)
    value, for_mean, for_spread = sd.function([], [draws, *sd.gradients(draws, mean, spread)])()
    assert_array_equal(for_mean, [5, 5])
    assert_allclose(for_spread, ((value - [1, 2]) / 0.5).sum())


def test_random_sizes_may_be_unknown(sd):
    x = sd.placeHolder("x", "float32", "n")
    function = sd.function([x], sd.random.uniform(0, 1, DataType.FLOAT, 2 * x.getShape()[0], 3))
    assert [function(np.zeros(n)).shape for n in (0, 1, 4)] == [(0, 3), (2, 3), (8, 3)]


@pytest.mark.parametrize(("keep", "settings"), [(0.8, {"keep": 0.8}), (0.75, {"rate": 0.25}), (1, {"rate": 0})])
def test_dropout_in_training(sd, keep, settings):
    x = sd.var("x", np.full(10_000, 3.0))
    y = sd.nn.dropout(x, **settings)
    value, slope = sd.function([], [y, *sd.gradients(y, x)], training=True)()
    assert_allclose(value[value != 0], 3 / keep)
    assert_allclose(slope, value / 3)
    assert abs(np.mean(value != 0) - keep) < 0.02
