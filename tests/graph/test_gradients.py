"""The ways to ask for gradients, the choice of loss, and the check against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from samediff import DataType, DataTypeError, GradientCheckError, GraphError, checkGradients

X, W = np.array([[1.0, 2], [3, 4], [5, 6]]), np.array([0.5, -1])
FEED = {"x": X}
HIDDEN = X @ W + 2
EXPECTED = {"w": 2 * HIDDEN @ X, "b": 2 * HIDDEN.sum(), "x": np.outer(2 * HIDDEN, W), "hidden": 2 * HIDDEN}


@pytest.fixture
def loss(sd):
    x, w, b = sd.placeHolder("x", DataType.DOUBLE, "batch", 2), sd.var("w", W), sd.var("b", np.array(2.0))
    return ((x @ w + b).rename("hidden") ** 2).sum().rename("loss")


def assert_expected(gradients, *names):
    assert list(gradients) == list(names)
    for name in names:
        assert_allclose(gradients[name], EXPECTED[name], strict=True)


def test_calculate_gradients(sd, loss):
    sd.var("count", np.array(1))
    assert_expected(sd.calculateGradients(FEED), "w", "b")
    assert_expected(sd.calculateGradients(FEED, "hidden", sd.getVariable("x"), "w", "w"), "hidden", "x", "w")
    assert_expected(sd.calculateGradients(FEED, ["b"]), "b")
    assert sd.calculateGradients(FEED, loss) == {"loss": 1}


def test_calculate_gradients_and_outputs(sd, loss):
    both = sd.calculateGradientsAndOutputs(FEED, [loss, "w"], ["w"])
    assert_allclose([both.outputs["loss"], *both.getOutputs()["w"]], [HIDDEN @ HIDDEN, *W])
    assert_expected(both.getGradients(), "w")
    outputs, gradients = sd.calculateGradientsAndOutputs(FEED, None, ["b"])
    assert outputs == {}
    assert_expected(gradients, "b")
    assert sd.calculateGradientsAndOutputs(FEED, ["b"], None) == ({"b": 2}, {})


def test_gradients_are_variables_of_the_graph(sd, loss):
    grads = sd.gradients(loss, "w", ["x", "hidden"])
    assert [grad.name() for grad in grads] == ["w-grad", "x-grad", "hidden-grad"]
    assert grads[1].getShape() == sd.getVariable("x").getShape()
    assert_expected(dict(zip(["w", "x", "hidden"], sd.function(["x"], grads)(X), strict=True)), "w", "x", "hidden")
    assert [grad.name() for grad in sd.gradients("loss")] == ["w-grad_1", "b-grad"]
    assert_expected(sd.calculateGradients(FEED), "w", "b")


def test_each_gradient_has_its_own_name_and_takes_none_from_the_model(sd):
    a, b, c = (sd.var(name, np.array(2.0)) for name in "abc")
    y = (a + b) * c
    before = sd.variableMap()
    grads = sd.gradients(y, a, b, c, y)
    assert [grad.name() for grad in grads] == ["a-grad", "b-grad", "c-grad", "multiply-grad"]
    assert sd.function([], grads)() == [2, 2, 4, 1]
    assert before.items() <= sd.variableMap().items()


def test_a_gradient_has_the_dtype_of_its_variable(sd):
    narrow, wide = sd.var("narrow", np.float32([2])), sd.var("wide", np.array([3.0]))
    (narrow * wide).castTo(DataType.FLOAT)
    gradients = sd.calculateGradients({})
    assert_array_equal(gradients["narrow"], np.float32([3]), strict=True)
    assert_array_equal(gradients["wide"], np.array([2.0]), strict=True)


@pytest.mark.parametrize("finish", [lambda y: y, lambda y: y.reshape(-1), lambda y: y.sum(0), lambda y: y.T])
def test_a_loss_that_is_no_scalar_is_summed(sd, finish):
    finish(sd.var("w", W) * 2 + X)
    assert_array_equal(sd.calculateGradients({})["w"], [6, 6])


@pytest.mark.parametrize(
    ("build", "derivatives"),
    [
        (lambda sd, x: x**4, lambda x: [4 * x**3, 12 * x**2, 24 * x]),
        (lambda sd, x: x * x, lambda x: [2 * x, 2 + 0 * x, 0 * x]),
        (lambda sd, x: 1 / x, lambda x: [-(x**-2), 2 * x**-3, -6 * x**-4]),
        (lambda sd, x: sd.math.sin(2 * x), lambda x: [2 * np.cos(2 * x), -4 * np.sin(2 * x), -8 * np.cos(2 * x)]),
        (lambda sd, x: x * sd.math.exp(x), lambda x: [(x + order) * np.exp(x) for order in (1, 2, 3)]),
        (
            lambda sd, x: sd.math.tanh(x),
            lambda x: np.array([1 + 0 * x, -2 * np.tanh(x), 6 * np.tanh(x) ** 2 - 2]) / np.cosh(x) ** 2,
        ),
        (
            lambda sd, x: sd.nn.softplus(x),
            lambda x: [(s := 1 / (1 + np.exp(-x))), s * (1 - s), s * (1 - s) * (1 - 2 * s)],
        ),
    ],
)
def test_derivatives_to_third_order(sd, build, derivatives):
    x = sd.placeHolder("x", DataType.DOUBLE, "n")
    orders = [build(sd, x)]
    for _ in range(3):
        orders += sd.gradients(orders[-1], x)
    values = np.array([-1.5, 0.3, 2])
    assert_allclose(sd.function([x], orders[1:])(values), derivatives(values), rtol=1e-12)


def test_a_hessian_vector_product(sd, loss):
    (grad,) = sd.gradients(loss, "w")
    assert_allclose(sd.gradients(grad * [1, -2], "w")[0].eval(FEED), 2 * X.T @ X @ [1, -2])


def test_a_loss_can_hold_a_gradient(sd, loss):
    sd.squaredNorm(sd.gradients(loss, "b")[0])
    assert_allclose(sd.calculateGradients(FEED)["w"], 2 * EXPECTED["b"] * 2 * X.sum(0))
    assert_allclose(sd.grad("w").eval(FEED), 2 * EXPECTED["b"] * 2 * X.sum(0))


def test_stop_gradient(sd):
    w = sd.var("w", np.array(3.0))
    y = w * w * sd.stopGradient(w)
    (first,) = sd.gradients(y, w)
    assert sd.function([], [y, first, *sd.gradients(first, w), *sd.gradients(sd.stopGradient(y), w)])() == [
        27,
        18,
        6,
        0,
    ]


def test_only_floats_are_differentiated(sd, loss):
    count = sd.var("count", np.array(1))
    positive = loss > 0
    sd.setLossVariables(loss)
    before = sd.variables()
    for call in (lambda: sd.gradients(loss, "w", count), lambda: sd.grad(count), lambda: sd.gradients(positive, "w")):
        with pytest.raises(DataTypeError, match="not a float"):
            call()
    with pytest.raises(DataTypeError, match="not a float"):
        positive.markAsLoss()
    assert (sd.variables(), sd.hasGradientFunction()) == (before, False)


def test_the_grad_graph(sd, loss):
    w = sd.getVariable("w")
    assert (sd.hasGradientFunction(), sd.getFunction("grad"), w.gradient(), w.hasGradient()) == (
        False,
        None,
        None,
        False,
    )
    sd.createGradFunction()
    graph = sd.getFunction("grad")
    assert sd.grad("w") is sd.grad(w) is w.gradient() is sd.getGradForVariable("w") is graph.getVariable("w-grad")
    assert [sd.variableHasGradient(name) for name in ("b", "hidden", "x")] == [True, True, False]
    assert sd.getFunction("other") is None
    sd.createGradFunction("x")
    values = sd.getFunction("grad").output(FEED, [f"{name}-grad" for name in EXPECTED])
    assert_expected(dict(zip(EXPECTED, values.values(), strict=True)), *EXPECTED)


def test_the_grad_graph_is_fed_by_the_variables_of_the_model(sd, loss):
    x = sd.getVariable("x")
    assert_allclose(sd.grad("x").eval({x: X}), EXPECTED["x"])
    with pytest.raises(GraphError, match="another graph"):
        x - sd.grad("x")


def test_the_grad_graph_differentiates_again(sd, loss):
    grad = sd.grad("b")
    assert_allclose(grad.getSameDiff().gradients(grad, "w")[0].eval(FEED), 2 * X.sum(0))


def test_grad_is_the_whole_gradient_of_a_variable_used_twice(sd):
    w = sd.var("w", np.array(3.0))
    w * w + w
    assert (sd.grad("w").name(), sd.grad("w").eval()) == ("w-grad", 7)


def test_asking_for_gradients_leaves_the_graph_as_it_was(sd, loss):
    before = sd.variableMap(), sd.ops(), sd.getLossVariables()
    sd.calculateGradients(FEED)
    sd.grad("x")
    checkGradients(sd, FEED)
    assert (sd.variableMap(), sd.ops(), sd.getLossVariables()) == before
    assert (loss * 2).name() == "mul_scalar"


def test_marked_losses_alone_count_and_are_summed(sd):
    w = sd.var("w", np.array(3.0))
    sd.loss.l2Loss(w)
    first = (w * 10).markAsLoss()
    assert sd.calculateGradients({}) == {"w": 10}
    second = (first * 10).markAsLoss().markAsLoss()
    assert (sd.calculateGradients({}), sd.getLossVariables()) == ({"w": 110}, [first.name(), second.name()])
    sd.setLossVariables()
    assert sd.calculateGradients({}) == {"w": 3}


def test_the_only_loss_op_beats_unused_results(sd):
    w = sd.var("w", np.array(3.0))
    w * 10
    sd.loss.l2Loss(w)
    assert (sd.calculateGradients({}), sd.getLossVariables()) == ({"w": 3}, ["l2_loss"])


def test_an_unused_result_that_is_no_float_is_no_candidate(sd):
    w = sd.var("w", np.array([3.0]))
    w.argmax()
    w * 10
    assert sd.calculateGradients({}) == {"w": 10}


@pytest.mark.parametrize(
    "build",
    [
        lambda sd, w: (w.mul("first", 2), w.mul("second", 3)),
        lambda sd, w: (sd.loss.l2Loss("first", w), sd.loss.l2Loss("second", w)),
        lambda sd, w: sd.loss.l2Loss("first", w).mul("second", 3),
        lambda sd, w: sd.loss.l2Loss("first", w).add("second", sd.loss.l2Loss(w)),
    ],
)
def test_an_unclear_loss_is_an_error_that_lists_the_candidates(sd, build):
    build(sd, sd.var("w", np.array(3.0)))
    for call in (lambda: sd.calculateGradients({}), lambda: sd.grad("w"), lambda: checkGradients(sd)):
        with pytest.raises(GraphError, match=r"'first'.*'second'.*markAsLoss"):
            call()


@pytest.mark.parametrize("dtype", [DataType.DOUBLE, DataType.FLOAT, DataType.HALF])
def test_check_gradients_passes_right_ones_and_changes_nothing(sd, dtype):
    x, labels = sd.placeHolder("x", dtype, "batch", 2), sd.placeHolder("labels", DataType.INT, "batch")
    w = sd.var("w", np.array([[0.1, -0.2, 0.3], [0.2, 0.1, -0.4]], dtype.numpy))
    before = w.eval()
    sd.loss.sparseSoftmaxCrossEntropy(sd.math.tanh(x @ w) / 3, labels)
    feed = {x: X.astype(dtype.numpy), labels: [0, 2, 1]}
    assert checkGradients(sd, feed)
    assert_array_equal(w.getArr(), before, strict=True)
    assert_array_equal(feed[x], X)


@pytest.mark.parametrize(
    ("build", "values"),
    [
        (lambda sd, w: sd.nn.relu(w) + abs(w) + sd.clipByValue(w, -1, 1), [-1.0, 0, 1]),
        (lambda sd, w: w.max() + w.norm2(), [0.0, 0]),
        (lambda sd, w: w**3, [0.0, 1e-4]),
        (lambda sd, w: w * w + 1e9, [1.0]),
        (lambda sd, w: w * w, [1e8, 1e-8]),
        (lambda sd, w: sd.math.log(w), [1e-9, 1e9]),
        (lambda sd, w: sd.math.sin(w), [np.pi / 2, 0]),
        (lambda sd, w: sd.math.logSumExp(w), [-np.inf, 1, 2]),
        (lambda sd, w: (w + 1000) * (w + 1000) - 1e6, [1e-3, 0]),
        (lambda sd, w: sd.nn.dropout(w * w, 0.5), [1.0, 2, 3, 4]),
    ],
)
def test_check_gradients_passes_kinks_and_extreme_scales(sd, build, values):
    build(sd, sd.var("w", np.array(values)))
    assert checkGradients(sd, training=True)


def test_check_gradients_names_the_variable_and_the_element(sd):
    x, w = sd.placeHolder("x", DataType.FLOAT, 2, 3), sd.var("w", np.float32(2))
    hidden = (x * w).rename("hidden")
    w * w + hidden + sd.stopGradient(x) * [[0, 0, 0], [0, 0, 0.01]]
    feed = {x: np.ones((2, 3))}
    with pytest.raises(GradientCheckError, match=r"'x' at element \[1, 2\] is 2, .* 2\.01"):
        checkGradients(sd, feed)
    assert checkGradients(sd, feed, w, "hidden", maxPerVariable=3)


def test_check_gradients_does_not_pass_a_loss_of_nan(sd):
    sd.math.sqrt(sd.var("w", np.array([-1.0])))
    with pytest.raises(GradientCheckError, match="nan"):
        checkGradients(sd)
