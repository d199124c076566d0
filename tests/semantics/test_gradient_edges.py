"""Gradients at the edges: broadcasts, ties, zeros, infinities and repeated indices."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from samediff import DataType, DataTypeError, Pooling2DConfig

INF = np.inf


def run(sd, build, *values):
    """The result of `build` on DOUBLE placeholders, then the gradient of its sum for each."""
    inputs = [sd.placeHolder(f"in{len(sd.variables())}", DataType.DOUBLE, *np.shape(value)) for value in values]
    y = build(*inputs)
    return sd.function(inputs, [y, *sd.gradients(y, *inputs)])(*values)


def test_broadcasts_are_summed_back_on_both_sides(sd):
    _, a, b = run(sd, lambda a, b: a.rdiv(b), [[1], [2]], [[2, 4, 6]])
    assert_allclose(a, [[-12], [-3]], strict=False)
    assert_allclose(b, [[1.5, 1.5, 1.5]])


@pytest.mark.parametrize("shapes", [((), (2, 3)), ((3,), (2, 1)), ((2, 1, 3), (4, 1)), ((1, 1), (1,)), ((1,), (0,))])
def test_broadcasts_of_any_rank(sd, shapes):
    a, b = (np.random.default_rng(0).normal(size=shape) for shape in shapes)
    _, *grads = run(sd, lambda a, b: a * b, a, b)
    for grad, own, other in zip(grads, (a, b), (b, a), strict=True):
        positions, factors = np.broadcast_arrays(np.arange(own.size).reshape(own.shape), other)
        assert grad.shape == own.shape
        assert_allclose(grad.ravel(), np.bincount(positions.ravel(), factors.ravel(), own.size))


def test_the_incoming_gradient_counts_in_a_loss(sd):
    y, grad = run(sd, lambda x: 3 * sd.loss.meanSquaredError(np.zeros(2), x), [1, 3])
    assert y == 15
    assert_allclose(grad, [3, 9])


@pytest.mark.parametrize(
    "name", ["absoluteDifference", "huberLoss", "hingeLoss", "logLoss", "sigmoidCrossEntropy", "softmaxCrossEntropy"]
)
def test_every_loss_scales_with_its_incoming_gradient(sd, name):
    labels, predictions, loss = np.eye(2), [[0.3, 0.6], [0.2, 0.9]], getattr(sd.loss, name)
    _, plain, scaled = run(sd, lambda a, b: loss(labels, a) - 3 * loss(labels, b), predictions, predictions)
    assert plain.all()
    assert_allclose(scaled, -3 * plain)


def test_keep_dims_with_a_negative_axis(sd):
    y, grad = run(sd, lambda x: sd.squaredNorm(x, -1, keepDims=True) * [[1], [10]], [[1, 2], [3, 4]])
    assert_array_equal(y, [[5], [250]])
    assert_array_equal(grad, [[2, 4], [60, 80]])


@pytest.mark.parametrize(("axes", "keep"), list(itertools.product([(-1,), (1,), (0, -2), (-3, -1)], [False, True])))
def test_reductions_on_any_axes_of_any_size(sd, axes, keep):
    x = np.random.default_rng(0).normal(size=(2, 1, 3, 4))
    expected = (x**2).sum(axes, keepdims=keep)
    weights = np.arange(expected.size, dtype=float).reshape(expected.shape) + 1
    y, grad = run(sd, lambda x: sd.squaredNorm(x, *axes, keepDims=keep) * weights, x)
    assert_allclose(y, expected * weights, strict=True)
    assert_allclose(grad, 2 * x * (weights if keep else np.expand_dims(weights, axes)))


@pytest.mark.parametrize(
    ("build", "x", "expected"),
    [
        (lambda x: x.max(), [7, 2, 7], [1, 0, 0]),
        (lambda x: x.min(), [7, 2, 2], [0, 1, 0]),
        (lambda x: x.normmax(), [1, -7, 7], [0, -1, 0]),
        (lambda x: x.max(0), [[1, 3], [1, 3]], [[1, 1], [0, 0]]),
        (lambda x: x.max(), [[0, 3], [3, 3]], [[0, 1], [0, 0]]),
        (lambda x: x.max(), [-INF, -INF], [1, 0]),
        (lambda x: x.max(), [0] * 20 + [1] * 47, np.eye(67)[20]),
    ],
)
def test_a_tie_in_a_reduction_goes_to_the_first_winner(sd, build, x, expected):
    assert_array_equal(run(sd, build, x)[1], expected)


@pytest.mark.parametrize("name", ["max", "min"])
def test_a_tie_of_two_variables_is_split(sd, name):
    extreme = getattr(sd.math, name)
    assert_array_equal(run(sd, lambda x: extreme(x, x), [3, 0])[1], [1, 1])
    assert_array_equal(run(sd, extreme, [3, 0], [3, 0])[1:], np.full((2, 2), 0.5))


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda sd, x: sd.scalarMin(x, 0), [1, 0, 0]),
        (lambda sd, x: sd.scalarMax(x, 0), [0, 0, 1]),
        (lambda sd, x: sd.nn.relu(x), [0, 0, 1]),
        (lambda sd, x: sd.clipByValue(x, -1, 1), [0, 1, 0]),
        (lambda sd, x: abs(x), [-1, 0, 1]),
        (lambda sd, x: x.norm1(), [-1, 0, 1]),
    ],
)
def test_a_tie_with_a_number_gives_zero(sd, build, expected):
    assert_array_equal(run(sd, lambda x: build(sd, x), [-1, 0, 1])[1], expected)


@pytest.mark.parametrize(
    ("build", "x", "expected"),
    [
        (lambda sd, x: x.norm2(), [0, 0], [0, 0]),
        (lambda sd, x: x.norm2(1), [[0, 0], [3, 4]], [[0, 0], [0.6, 0.8]]),
        (lambda sd, x: x.std(), [4, 4, 4], [0, 0, 0]),
        (lambda sd, x: x.std(), [0.1] * 7, [0] * 7),
        (lambda sd, x: sd.math.euclideanDistance(x, x), [1, 2], [0, 0]),
        (lambda sd, x: sd.math.euclideanDistance(x, np.array([1.0, 2.0])), [1, 2], [0, 0]),
    ],
)
def test_no_zero_over_zero(sd, build, x, expected):
    assert_allclose(run(sd, lambda x: build(sd, x), x)[1], expected)


def test_no_division_by_an_input(sd):
    assert_array_equal(run(sd, lambda x: x.prod(-1), [[5, 0, 2], [0, 0, 3]])[1], [[0, 10, 0], [0, 0, 0]])
    assert_array_equal(run(sd, lambda x: x.prod(), [[5, 0], [2, 3]])[1], [[0, 30], [0, 0]])
    assert_array_equal(run(sd, lambda x: sd.cumprod(x, 0), [2, 0, 3])[1], [1, 8, 0])


def test_the_second_derivative_of_a_product_with_zeros(sd):
    assert_array_equal(run(sd, lambda x: sd.gradients(x.prod(), x)[0][0], [0, 0, 3])[1], [0, 3, 0])


def test_powers_at_zero(sd):
    y, base, exponent = run(sd, lambda x, p: x**p, [0, 0, 0], [0, 1, 2])
    assert_array_equal(y, [1, 0, 0])
    assert_array_equal(base, [0, 1, 0])
    assert_array_equal(exponent[1:], [0, 0])
    assert_array_equal(run(sd, lambda x: sd.stack(0, x**0, x**1, x**2) * [1, 10, 100], 0)[1], 10)


@pytest.mark.parametrize(
    ("build", "values", "slope"),
    [
        (lambda sd, x: sd.math.sqrt(x), 3, 1 / 6),
        (lambda sd, x: sd.math.log(x), np.log(9), 1 / 9),
        (lambda sd, x: 1 / x, 1 / 9, -1 / 81),
        (lambda sd, x: x**0.5, 3, 1 / 6),
        (lambda sd, x: x * sd.math.log(x), 9 * np.log(9), np.log(9) + 1),
        (lambda sd, x: sd.math.exp(-1000 * x), 0, 0),
        (lambda sd, x: sd.math.tanh(sd.math.sqrt(x)), np.tanh(3), (1 - np.tanh(3) ** 2) / 6),
    ],
)
def test_a_zero_incoming_gradient_beats_any_slope(sd, build, values, slope):
    y, grad = run(sd, lambda x: sd.where(x > 0, build(sd, x), 0), [-4, 0, 9])
    assert_allclose(y, [0, 0, values])
    assert_allclose(grad, [0, 0, slope])


def test_a_zero_incoming_gradient_beats_nan_in_a_matrix_product(sd):
    _, _, grad = run(sd, lambda x, w: (x @ w)[0], [[1, 2], [np.nan, INF]], np.ones((2, 2)))
    assert_array_equal(grad, [[1, 1], [2, 2]])


def test_the_guard_keeps_the_second_derivative(sd):
    first, second = run(sd, lambda x: sd.gradients((sd.math.exp(x) - 1) ** 2, x)[0], 0)
    assert (first, second) == (0, 2)
    first, second = run(sd, lambda x: sd.gradients(sd.math.sin(x) * sd.math.tanh(x), x)[0], 0)
    assert (first, second) == (0, 2)


@pytest.mark.parametrize(
    ("build", "values", "slopes"),
    [
        (lambda sd: sd.nn.softplus, [0, np.log(2), 1000], [0, 0.5, 1]),
        (lambda sd: sd.nn.sigmoid, [0, 0.5, 1], [0, 0.25, 0]),
        (lambda sd: sd.nn.logSigmoid, [-1000, -np.log(2), 0], [1, 0.5, 0]),
        (lambda sd: sd.nn.swish, [0, 0, 1000], [0, 0.5, 1]),
        (lambda sd: sd.nn.gelu, [0, 0, 1000], [0, 0.5, 1]),
        (lambda sd: sd.nn.elu, [-1, 0, 1000], [0, 1, 1]),
        (lambda sd: sd.math.tanh, [-1, 0, 1], [0, 1, 0]),
    ],
)
def test_smooth_functions_at_zero_and_far_out(sd, build, values, slopes):
    assert_allclose(run(sd, build(sd), [-1000, 0, 1000]), [values, slopes], atol=1e-300)


def test_masks_of_minus_infinity(sd):
    y, grad = run(sd, lambda x: sd.math.logSumExp(x, 1), [[-INF, -INF], [-INF, 3]])
    assert_array_equal(y, [-INF, 3])
    assert_array_equal(grad, [[0, 0], [0, 1]])
    y, grad = run(sd, lambda x: sd.nn.softmax(x)[1], [-INF, 3, 3])
    assert_allclose([y, *grad], [0.5, 0, 0.25, -0.25])
    y, grad = run(sd, lambda x: sd.loss.softmaxCrossEntropy(np.array([[0.0, 1, 0]]), x), [[-INF, 3, 3]])
    assert_allclose([y, *grad[0]], [np.log(2), 0, -0.5, 0.5])


def test_repeated_indices_accumulate(sd):
    assert_array_equal(run(sd, lambda x: x[[2, 0, 2, 2]] * [1, 2, 3, 4], [5, 6, 7])[1], [2, 0, 8])
    y, base, rows = run(sd, lambda x, u: sd.scatterAdd(x, [1, 1], u) * [1, 2, 3], [5, 6, 7], [10, 20])
    assert_array_equal([*y, *base, *rows], [5, 72, 21, 1, 2, 3, 2, 2])


def test_the_last_of_a_repeated_index_wins_a_scatter_set(sd):
    y, base, rows = run(sd, lambda x, u: sd.scatterUpdate(x, [1, 1], u) * [1, 2, 3], [5, 6, 7], [10, 20])
    assert_array_equal([*y, *base, *rows], [5, 40, 21, 1, 0, 3, 0, 2])


def test_no_path_to_the_loss_gives_zeros(sd):
    w = sd.var("w", np.ones(2))
    sd.var("idle", np.ones((2, 3), np.float32))
    sd.placeHolder("x", DataType.DOUBLE, "batch")
    sd.var("count", np.array([1, 2]))
    (w.sum() + (sd.var("compared", np.ones(())) > 0)).markAsLoss()
    grads = sd.calculateGradients({"x": [1, 2, 3]}, "idle", "compared", "x")
    assert_array_equal(grads["idle"], np.zeros((2, 3), np.float32), strict=True)
    assert_array_equal(grads["compared"], np.zeros(()), strict=True)
    assert_array_equal(grads["x"], np.zeros(3), strict=True)
    with pytest.raises(DataTypeError, match="count"):
        sd.calculateGradients({}, "count")


@pytest.mark.parametrize(("dtype", "far", "rtol"), [("bfloat16", 6, 2e-2), ("float16", 4, 3e-3), ("float32", 20, 1e-6)])
def test_saturating_slopes_are_true_far_out(sd, dtype, far, rtol):
    values = np.array([-far, 0, far], float)
    x = sd.var("x", values.astype(DataType.of(dtype).numpy))
    for y, slope in ((sd.nn.sigmoid(x), np.cosh(values / 2) ** -2 / 4), (sd.nn.tanh(x), np.cosh(values) ** -2)):
        np.testing.assert_allclose(sd.gradients(y.sum(), x)[0].eval().astype(float), slope, rtol)


def test_a_tie_in_a_pool_goes_to_the_first_winner(sd):
    x = sd.var("x", np.array([[[[2.0, 7.0], [7.0, 7.0]]]]))
    (grad,) = sd.gradients(sd.cnn.maxPooling2d(x, Pooling2DConfig(kH=2, kW=2)).sum(), x)
    assert grad.eval().ravel().tolist() == [0, 1, 0, 0]


def test_a_mask_keeps_nan_out_of_the_second_derivative(sd):
    def slope(x):
        return sd.gradients(sd.where(x > 0, sd.math.sin(sd.math.sqrt(x)), 0), x)[0]

    _, second = run(sd, slope, [-4, 0, 9])
    assert_allclose(second, [0, 0, -np.sin(3) / 36 - np.cos(3) / 108])


def test_an_infinite_gradient_meets_an_infinite_weight_beside_a_zero(sd):
    _, grad, _ = run(sd, lambda x, w: x @ w * np.array([INF, 0]), [[1], [2]], [[-INF, INF]])
    assert_array_equal(grad, [[-INF], [-INF]])
