"""`ifCond`."""

import numpy as np
import pytest

from samediff import SameDiffError
from tests.control.helpers import BOOL, DOUBLE, LONG, close, counting_square, orders, repeat


def test_each_branch_to_third_order(sd):
    x = sd.placeHolder("x", DOUBLE)
    y = sd.ifCond(lambda _: x > 0, lambda _: sd.math.sqrt(x), lambda _: x**3)
    f = sd.function([x], orders(sd, y, x, 3))
    close(f(4), [2, 1 / 4, -1 / 32, 3 / 256])
    close(f(-2), [-8, 12, -12, 6])


def test_only_the_chosen_branch_runs(sd):
    square, calls = counting_square()
    x = sd.placeHolder("x", DOUBLE)
    y = sd.ifCond(x > 0, lambda _: square(square(x)), lambda _: -x)
    assert sd.function([x], orders(sd, y, x, 1))(-3) == [3, -1] and not calls
    assert y.eval({x: 3}) == 81 and calls == [3, 9]


@pytest.mark.parametrize(
    "risky",
    [
        lambda sd, x, i: x[i],
        lambda sd, x, i: x[1],
        lambda sd, x, i: x.max(),
        lambda sd, x, i: x[x > 0].max(),
        lambda sd, x, i: x.reshape(2)[1],
        lambda sd, x, i: repeat(sd, 1, lambda y: x.max() + y, x.sum() * 0),
    ],
    ids=["gather", "index", "max", "masked", "reshape", "loop"],
)
@pytest.mark.parametrize("in_loop", [False, True])
def test_the_other_branch_cannot_fail(sd, risky, in_loop):
    x, i, go = sd.placeHolder("x", DOUBLE, "n"), sd.placeHolder("i", LONG), sd.placeHolder("go", BOOL)

    def branch():
        return sd.ifCond(go, lambda _: risky(sd, x, i), lambda _: -1)

    y = repeat(sd, 1, lambda y: y + branch(), sd.constant(0.0)) if in_loop else branch()
    f = sd.function([x, i, go], [y, *sd.gradients(y, x)])
    assert f([], 1, False)[0] == -1
    value, grad = f([2, 5], 1, True)
    assert (value, grad.tolist()) == (5, [0, 1])
    with pytest.raises(SameDiffError):
        f([], 1, True)


def test_lists_numbers_and_outer_variables_as_results(sd):
    x, go = sd.placeHolder("x", "float32"), sd.placeHolder("go", BOOL)
    results = sd.ifCond(go, lambda _: [x, 1, 2, 0.5, np.ones(2)], lambda _: [0, x, 3, 1, np.zeros(2)])
    assert [each.dataType().name for each in results[:2]] == ["FLOAT", "FLOAT"]
    f = sd.function([x, go], results)
    assert [each.tolist() for each in f(7, True)] == [7, 1, 2, 0.5, [1, 1]]
    assert [each.tolist() for each in f(7, False)] == [0, 7, 3, 1, [0, 0]]


def test_unknown_sizes_need_agree_only_in_the_branch_that_is_taken(sd):
    a, b, go = sd.placeHolder("a", DOUBLE, -1), sd.placeHolder("b", DOUBLE, -1), sd.placeHolder("go", BOOL)
    f = sd.function([a, b, go], sd.ifCond(go, lambda _: a * 2, lambda _: b * 3))
    close(f([1], [2], False), [6])
    close(f([1], [2, 3], True), [2])
    with pytest.raises(SameDiffError):
        f([1], [2, 3], False)


def test_nested_branches_and_a_constant_condition(sd):
    x = sd.placeHolder("x", DOUBLE)
    y = sd.ifCond(x < 0, lambda _: -x, lambda _: sd.ifCond(x < 1, lambda _: x * x, lambda _: 2 * x - 1))
    f = sd.function([x], orders(sd, sd.ifCond(np.array(True), lambda _: y, lambda _: x), x, 1))
    assert [f(each) for each in (-2, 0.5, 3)] == [[2, -1], [0.25, 1], [5, 2]]
