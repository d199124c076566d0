"""`output` and its kin, `function`, and the operators of a variable."""

import operator
from types import MappingProxyType

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize, rosen, rosen_der

from samediff import DataType, DataTypeError, GraphError, ShapeError, UnknownNameError


@pytest.fixture
def xwy(sd):
    x, w = sd.placeHolder("x", DataType.DOUBLE), sd.var("w", np.array(3.0))
    return x, w, (x * w).rename("y")


def test_output_takes_names_variables_and_lists(sd, xwy):
    x, w, y = xwy
    for feed in ({"x": 2}, {x: 2}, MappingProxyType({"x": 2})):
        for request in (["y", "w"], [y, w], [[y, "w"]], [("y",), w, y], [{"y": 0, "w": 0}.keys()]):
            assert list(sd.output(feed, *request).items()) == [("y", 6), ("w", 3)]
        assert sd.outputSingle(feed, "y") == y.eval(feed) == 6
        assert sd.outputAll(feed) == {"x": 2, "w": 3, "y": 6}


def test_output_takes_a_generator(sd, xwy):
    assert sd.output({"x": 2}, (v for v in sd.variables() if not v.isPlaceHolder())) == {"w": 3, "y": 6}


def test_the_order_of_a_feed_does_not_matter(sd):
    y = sd.placeHolder("a", DataType.INT) - sd.placeHolder("b", DataType.INT)
    assert y.eval({"a": 5, "b": 2}) == y.eval({"b": 2, "a": 5}) == 3


def test_only_what_is_needed_runs(sd, xwy):
    _, w, _ = xwy
    sd.gather(np.ones(2), sd.var("index", np.array([5])), 0)
    assert (w + 1).eval() == sd.outputSingle(None, w + 1) == 4


def test_any_variable_can_be_fed_for_one_call(sd, xwy):
    x, w, y = xwy
    z = y + w
    assert (z.eval({x: 2, w: 10}), z.eval({y: 1}), z.eval({x: 2})) == (30, 4, 9)


def test_a_placeholder_can_hold_a_default(sd, xwy):
    x, _, y = xwy
    function = sd.function([], y)
    x.setArray(4)
    assert (y.eval(), y.eval({x: 1}), y.eval({}), function()) == (12, 3, 12, 12)
    sd.clearPlaceholders()
    for call in (y.eval, function):
        with pytest.raises(UnknownNameError, match="'x'"):
            call()


def test_more_requests_than_plans_are_kept(sd):
    sd.backend = "numpy"
    w = sd.var("w", np.array(0.0))
    outputs = [w + number for number in range(150)]
    assert [y.eval() for y in outputs * 2] == list(range(150)) * 2


def test_function_gives_one_array_or_a_list(sd, xwy):
    x, w, y = xwy
    assert_array_equal(sd.function([x], y)(2), np.array(6.0), strict=True)
    assert sd.function("x", "y")(2) == 6
    assert sd.function([x], [y])(2) == [6]
    assert sd.function((w, "x"), (y, x, y))(5, 2) == [10, 2, 10]
    assert sd.function([x], [])(2) == []


def test_function_returns_values_from_before_its_updates(sd, xwy):
    x, w, y = xwy
    count = sd.var("count", np.array(0))
    step = sd.function([x], [w, count], updates={w: y, "count": count + 1})
    assert [step(2), step(2), step(-1)] == [[3, 0], [6, 1], [12, 2]]
    w.setArray(1)
    assert (step(5), w.eval()) == ([1, 3], 5)


def test_an_update_can_be_a_number_or_an_array(sd):
    total, rows = sd.var("total", np.float32(5)), sd.var("rows", np.zeros(2, np.float32))
    reset = sd.function([], total, updates={total: 0, rows: [1, 2]})
    assert (reset(), reset()) == (5, 0)
    assert_array_equal(rows.getArr(), np.float32([1, 2]), strict=True)


def test_an_update_must_fit_a_stored_value(sd, xwy):
    x, w, y = xwy
    wide, narrow = w * np.ones(2), w.castTo(DataType.FLOAT)
    before = sd.variables()
    for updates, error in [
        ({x: w}, GraphError),
        ({y: w}, GraphError),
        ({w: wide}, ShapeError),
        ({w: [1, 2]}, ShapeError),
        ({w: narrow}, DataTypeError),
        ({w: y, "w": x}, GraphError),
    ]:
        with pytest.raises(error, match=repr(next(iter(updates)).name())):
            sd.function([x], [], updates=updates)
    assert sd.variables() == before


def test_function_suits_scipy(sd):
    x = sd.placeHolder("x", DataType.DOUBLE, "n")
    y = (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()
    function, start = sd.function([x], [y, *sd.gradients(y, x)]), np.linspace(-0.5, 0.7, 5)
    value, grad = function(start)
    assert_allclose([value, *grad], [rosen(start), *rosen_der(start)])
    assert_allclose(minimize(function, start, jac=True).x, 1, atol=1e-4)


def test_explain_shows_the_program(sd, xwy):
    function = sd.function(["x"], "y")
    assert "mul" in function.explain().lower()
    with pytest.raises(GraphError, match="program"):
        function.explain("poetry")


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "le", "gt", "ge", "matmul"]
)
def test_operators_either_way_round(sd, name):
    apply, values, array = getattr(operator, name), np.array([[1.5, 2], [3, 5]]), np.array([[2.0, 2], [7, 1]])
    x = sd.var("x", values)
    others = [array, array.tolist(), *([] if name == "matmul" else [2, 2.5, np.float32(2)])]
    outputs = [y for other in (sd.var("other", array), *others) for y in (apply(x, other), apply(other, x))]
    expected = [y for other in (array, *others) for y in (apply(values, other), apply(other, values))]
    for actual, value in zip(sd.function([], outputs)(), expected, strict=True):
        assert_allclose(actual, value, strict=True)


def test_unary_and_logical_operators(sd):
    def formulas(x):
        a, b = x > 0, x < 2
        return [-x, +x, abs(x), x.T, a & b, a | b, a ^ b, ~a, True & a, np.array([True, False]) | a, *x]

    values = np.array([[-1.0, 1], [2, 3]])
    for actual, expected in zip(sd.function([], formulas(sd.var("x", values)))(), formulas(values), strict=True):
        assert_array_equal(actual, expected, strict=True)


def test_equality_is_identity(sd):
    a, b = sd.constant(1), sd.constant(1)
    assert (a == a, a == b, a != b, len({a, b})) == (True, False, True, 2)
    assert a.eq(b).eval()


def test_a_call_that_draws_nothing_leaves_the_sequence_alone(sd):
    noise, dropped = sd.random.uniform(0, 1, DataType.DOUBLE, 3), sd.nn.dropout(sd.one("ones", 4), 0.5)
    sd.setSeed(1)
    first = noise.eval()
    sd.setSeed(1)
    dropped.eval()
    assert noise.eval().tolist() == first.tolist()
