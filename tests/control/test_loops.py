"""Values and gradients of `whileLoop` and `scan`."""

import functools
import math

import mpmath
import numpy as np
import pytest

from samediff import SameDiff, SameDiffError
from tests.control.helpers import DOUBLE, LONG, close, counting_square, iterate, normal, orders, repeat, slopes
from tests.fuzz.checks import PLAIN, Trial, check_backend, check_unrolled
from tests.fuzz.graphs import nested_recipe

both_loops = pytest.mark.parametrize("loop", [repeat, iterate])
checkpoints = pytest.mark.parametrize("checkpoint", [False, True])


def taylor(function, x, count):
    with mpmath.workdps(30):
        return [float(each) for each in mpmath.diffs(function, mpmath.mpf(x), count)]


@checkpoints
def test_the_trip_count_depends_on_data_and_may_be_zero(sd, checkpoint):
    x = sd.placeHolder("x", DOUBLE)
    (y,) = sd.whileLoop([x], lambda _, v: v[0] < 20, lambda _, v: [v[0] * x], checkpoint=checkpoint)
    f = sd.function([x], orders(sd, y, x, 2 if checkpoint else 3))
    for start, expected in [(3, [27, 27, 18, 6]), (25, [25, 1, 0, 0]), (2, [32, 80, 160, 240])]:
        assert f(start) == expected[: 3 if checkpoint else 4]


def test_a_branch_in_a_while_in_a_scan_to_third_order(sd):
    def reference(x):
        y = x
        for count in (2, 0, 3):
            for _ in range(count):
                y = mpmath.sin(y * x) if y > 0.6 else y * y + x
        return y

    x = sd.placeHolder("x", DOUBLE)

    def step(y):
        return sd.ifCond(y > 0.6, lambda _: sd.math.sin(y * x), lambda _: y * y + x)

    (y,), _ = sd.scan(lambda _, c, n: ([repeat(sd, n[0], step, c[0])], []), [x], [np.array([2, 0, 3])])
    f = sd.function([x], orders(sd, y, x, 3))
    for start in (0.4, 0.9):
        close(f(start), taylor(reference, start, 3))


def test_a_scan_whose_length_is_the_counter_of_an_outer_while(sd):
    x = sd.placeHolder("x", DOUBLE)
    _, y = sd.whileLoop(
        [0, x], lambda _, v: v[0] < 4, lambda _, v: [v[0] + 1, iterate(sd, v[0], lambda z: z * x, v[1])]
    )
    close(sd.function([x], orders(sd, y, x, 2))(2), [2**7, 7 * 2**6, 42 * 2**5])


def test_an_early_exit(sd):
    x, terms = sd.placeHolder("x", DOUBLE), sd.placeHolder("terms", DOUBLE, "n")

    def body(_, v):
        total = v[1] + terms[v[0]] * x**3
        return [v[0] + 1, total, total > 20]

    steps, y, _ = sd.whileLoop([0, x * 0, False], lambda _, v: (v[0] < sd.size(terms)) & ~v[2], body)
    f = sd.function([x, terms], [steps, *orders(sd, y, x, 3), *sd.gradients(y, terms)])
    for given, count in [([1, 2, 3, 4], 2), ([1, 1], 2), ([], 0)]:
        *scalars, grad = f(2, given)
        assert scalars == [count, *(sum(given[:count]) * k for k in (8, 12, 12, 6))]
        assert grad.tolist() == [8] * count + [0] * (len(given) - count)


@checkpoints
@pytest.mark.parametrize("reverse", [False, True])
def test_a_recurrent_network_of_unknown_length_and_batch(sd, reverse, checkpoint):
    def reference(w, xs, h):
        outputs = np.zeros(xs.shape, complex)
        for t in range(len(xs))[:: -1 if reverse else 1]:
            outputs[t] = h = np.tanh(h @ w + xs[t])
        return outputs, (outputs**2).sum() + h.sum()

    w = sd.var("w", normal(8, 8) / 3)
    xs, h = sd.placeHolder("xs", DOUBLE, "time", "batch", 8), sd.placeHolder("h", DOUBLE, "batch", 8)
    (last,), (outputs,) = sd.scan(
        lambda _, c, x: ([sd.math.tanh(c[0] @ w + x[0])],) * 2, [h], [xs], reverse=reverse, checkpoint=checkpoint
    )
    f = sd.function([xs, h], [outputs, *sd.gradients((outputs**2).sum() + last.sum(), w, xs, h)])
    for time, batch in [(7, 2), (1, 1), (4, 3), (0, 2)]:
        arrays = [w.getArr(), normal(time, batch, 8), normal(batch, 8)]
        actual, *grads = f(*arrays[1:])
        close(actual, reference(*arrays)[0].real)
        for k, grad in enumerate(grads):
            assert grad.shape == arrays[k].shape
            if grad.size:
                close(grad, slopes(lambda a, k=k, b=arrays: reference(*b[:k], a, *b[k + 1 :])[1], arrays[k]))


@both_loops
def test_a_weight_that_the_body_transforms(sd, loop):
    def reference(w):
        h = normal(2, 8)
        for _ in range(3):
            h = np.tanh(h @ -np.sin(w * mask).T / 2)
        return h.sum()

    w, mask = sd.var("w", normal(8, 8) / 3), np.tri(8)
    y = loop(sd, 3, lambda h: sd.math.tanh(h @ (-sd.math.sin(w * mask).T * 0.5)), normal(2, 8))
    close(sd.gradients(y, w)[0].eval(), slopes(reference, w.getArr()))


@both_loops
@checkpoints
def test_a_weight_made_in_the_body_is_made_once_and_trains(sd, loop, checkpoint):
    loop(sd, 3, lambda y: y * sd.var("w", np.array(2.0)), sd.constant(1.0), checkpoint=checkpoint).markAsLoss()
    (w,) = sd.trainableVariables()
    assert sd.calculateGradients({}) == {w.name(): 12}
    w.setArray(np.array(3.0))
    assert sd.calculateGradients({}) == {w.name(): 27}


@both_loops
def test_checkpoints_change_no_result_at_any_length(sd, loop):
    x, n = sd.placeHolder("x", DOUBLE), sd.placeHolder("n", LONG)
    f = sd.function([x, n], orders(sd, loop(sd, n, lambda y: y * x, x, checkpoint=True), x, 2))
    for count in range(18):
        close(f(1.1, count), [math.perm(count + 1, k) * 1.1 ** (count + 1 - k) for k in range(3)])


def test_carries_may_swap_repeat_and_stand_still(sd):
    start = [sd.placeHolder(name, DOUBLE, 40) for name in "abcd"]
    finals, _ = sd.scan(lambda _, c, __: ([c[1], c[0][::-1] + c[3], c[1], c[3]], []), start, length=5)
    arrays = a, b, c, d = [normal(40, seed=k) for k in range(4)]
    for _ in range(5):
        a, b, c = b, a[::-1] + d, b
    close(sd.function(start, finals)(*arrays), [a, b, c, d])


def test_rows_of_a_carry_are_filled_from_earlier_rows(sd):
    first, table = sd.placeHolder("first", DOUBLE, 3), sd.placeHolder("table", DOUBLE, "n", 3)
    _, filled = sd.whileLoop(
        [1, sd.scatterUpdate(table, 0, first)],
        lambda _, v: v[0] < sd.sizeAt(table, 0),
        lambda _, v: [v[0] + 1, sd.scatterUpdate(v[1], v[0], v[1][v[0] - 1] * first)],
    )
    row, zeros, powers = np.array([1.0, 2, 3]), np.zeros((4, 3)), np.arange(1, 5)[:, None]
    values, grad = sd.function([first, table], [filled, *sd.gradients(filled, first)])(row, zeros)
    close(values, row**powers)
    close(grad, (powers * row ** (powers - 1)).sum(0))
    assert not zeros.any()


@pytest.mark.parametrize("reverse", [False, True])
def test_rows_read_from_a_carry_to_second_order_for_each_example(sd, reverse):
    tables, sources = sd.placeHolder("tables", DOUBLE, 2, 4, 3), sd.constant(np.array([2, 0, 3, 1]))

    def step(rows, row):
        return sd.scatterUpdate(rows, row, sd.math.sin(rows[sources[row]] * rows[row, 0]) * rows[row])

    def scanned(_, table):
        return sd.scan(lambda _, c, x: ([step(*c, *x)], []), table, [np.arange(4)], reverse=reverse)[0]

    unrolled = [functools.reduce(step, range(4)[:: -1 if reverse else 1], tables[k]) for k in range(2)]
    actual, expected = (
        sd.function([tables], orders(sd, y, tables, 2))(normal(2, 4, 3))
        for y in (sd.vmap(scanned, tables)[0], sd.stack(0, unrolled))
    )
    close(actual, expected)


@both_loops
def test_a_gradient_inside_a_body(sd, loop):
    x, k = sd.placeHolder("x", DOUBLE), sd.placeHolder("k", DOUBLE)

    def reference(k):
        y = mpmath.mpf(0.5)
        for _ in range(4):
            y -= 0.1 * k * mpmath.cos(k * y)
        return y

    y = loop(sd, 4, lambda y: y - 0.1 * sd.gradients(sd.math.sin(k * y), y)[0], x)
    close(sd.function([x, k], orders(sd, y, k, 2))(0.5, 1.3), taylor(reference, 1.3, 2))


@both_loops
@checkpoints
def test_a_mask_inside_a_body(sd, loop, checkpoint):
    def reference(x):
        for _ in range(3):
            x = x - 0.3 * (x[x.real > 0] ** 2).sum()
        return x

    x = sd.placeHolder("x", DOUBLE, "n")
    y = loop(sd, 3, lambda y: y - 0.3 * (y[y > 0] ** 2).sum(), x, checkpoint=checkpoint)
    f = sd.function([x], [y, *sd.gradients(y, x)])
    for array in (np.array([1.2, -1, 0.5, 0.7]), np.array([-1.0])):
        close(f(array), [reference(array), slopes(reference, array).sum(0)])


def test_a_loop_over_a_masked_sequence(sd):
    x = sd.placeHolder("x", DOUBLE, "n")
    (y,), (partial,) = sd.scan(lambda _, c, s: ([c[0] * s[0]], c), [1.0], [x[x > 0]])
    value, before, grad = sd.function([x], [y, partial, *sd.gradients(y, x)])([2, -1, 3, 4])
    assert (value, before.tolist(), grad.tolist()) == (24, [1, 2, 6], [12, 0, 8, 6])


@both_loops
def test_a_loop_of_no_steps_runs_nothing(sd, loop):
    square, calls = counting_square()
    x, n, index = sd.placeHolder("x", DOUBLE, 3), sd.placeHolder("n", LONG), sd.placeHolder("index", LONG)
    y = loop(sd, n, lambda y: y + square(x) + x[index] + repeat(sd, index, square, x[0]), x)
    f = sd.function([x, n, index], [y, *sd.gradients(y, x)])
    close(f([1, 2, 3], 0, 7), [[1, 2, 3], [1, 1, 1]])
    assert not calls
    close(f([1, 2, 3], 2, 1), [[9, 16, 27], [17, 15, 13]])
    with pytest.raises(IndexError, match="7"):
        f([1, 2, 3], 1, 7)


@both_loops
def test_a_loop_of_no_steps_has_no_gradient_for_an_infinite_slope(sd, loop):
    w, n = sd.var("w", np.zeros((8, 8))), sd.placeHolder("n", LONG)
    y = loop(sd, n, lambda h: h @ sd.math.sqrt(w), np.ones((2, 8)))
    close(sd.gradients(y, w)[0].eval({n: 0}), np.zeros((8, 8)))


def test_bad_lengths_are_refused_when_run(sd):
    a, b, n = sd.placeHolder("a", DOUBLE, -1), sd.placeHolder("b", DOUBLE, -1), sd.placeHolder("n", LONG)
    _, (products,) = sd.scan(lambda _, c, x: ([], [x[0] * x[1]]), [], [a, b])
    with pytest.raises(SameDiffError, match=r"2.*3|3.*2"):
        products.eval({a: [1, 2], b: [1, 2, 3]})
    with pytest.raises(SameDiffError, match="-1"):
        iterate(sd, n, sd.math.sin, a).eval({a: [1], n: -1})


def test_a_long_float_sum_of_gradients_does_not_drift():
    sd = SameDiff.create("cpu")
    w, xs = sd.var("w", np.float32(1)), sd.placeHolder("xs", "float32", "n")
    _, (ys,) = sd.scan(lambda _, c, x: ([], [x[0] * w]), [], [xs])
    close(sd.gradients(ys, w)[0].eval({xs: np.full(10**6, 0.3)}), 300_000, rtol=1e-6)


@checkpoints
@pytest.mark.parametrize("loop", [repeat, iterate])
def test_a_gradient_that_stays_in_its_loop_does_not_drift(loop, checkpoint, tmp_path):
    sd = SameDiff.create("cpu")
    w = sd.var("w", np.float32(1))
    y = loop(sd, 10**6, lambda y: sd.math.abs(y) + w * 0.3, w * 0 + 1, checkpoint=checkpoint)
    sd.gradients(y, w)[0].rename("grad")
    sd.save(tmp_path / "loop.samediff")
    for graph in (sd, SameDiff.load(tmp_path / "loop.samediff", backend="cpu")):
        close(graph.outputSingle({}, "grad"), 300_000, rtol=1e-6)


@pytest.mark.parametrize("loop", [repeat, iterate])
def test_the_gradient_of_a_weight_that_is_a_carry_does_not_drift(loop):
    sd = SameDiff.create("cpu")
    w = sd.var("w", np.float32(1))

    def step(v):
        return [abs(v[0]) + v[1] * 0.3, v[1]]

    if loop is iterate:
        y = sd.scan(lambda _, c, __: (step(c), []), [np.float32(1), w], length=10**6)[0][0]
    else:
        y = sd.whileLoop([0, np.float32(1), w], lambda _, v: v[0] < 10**6, lambda _, v: [v[0] + 1, *step(v[1:])])[1]
    close(sd.gradients(y, w)[0].eval(), 300_000, rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_carried_sum_is_rounded_at_each_step_whatever_is_requested(sd, dtype):
    x, terms = sd.placeHolder("x", dtype), sd.placeHolder("terms", dtype, "n")
    (last,), (stacked,) = sd.scan(lambda _, c, s: ([c[0] + s[0]], [c[0] + s[0]]), [x], [terms])
    looped = repeat(sd, sd.size(terms), lambda y: y + 1, x)
    start, ones = dtype(2 / np.finfo(dtype).eps), np.ones(300, dtype)
    expected = np.cumsum([start, *ones], dtype=dtype)[-1]
    assert expected == start
    for outputs in ([last], [last, stacked], [looped], [looped, *sd.gradients(looped**2, x)]):
        assert sd.function([x, terms], outputs)(start, ones)[0] == expected
    assert sd.function([x, terms], sd.gradients(last**2 / 2, x))(start, ones) == [expected]


@pytest.mark.parametrize("seed", range(12))
def test_random_nests_agree_with_their_unrolled_form(seed, backend):
    trial = Trial(nested_recipe(seed), PLAIN)
    check_unrolled(trial)
    check_backend(trial, backend)
