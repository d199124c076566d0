"""What rows of the table cannot say about `math`, `linalg`, `loss` and `random`."""

import mpmath
import numpy as np
import pytest
from scipy import stats

from samediff import DataType, NotDefinedError, SameDiff, checkGradients
from tests.ops.cases.rows import floats


def derivatives(sd, y, x, count):
    found = [y]
    for _ in range(count):
        found += sd.gradients(found[-1], x)
    return found


def check_twice(sd, loss, x):
    """Compare the first and second derivatives of `loss` with finite differences."""
    for each in (loss, (sd.gradients(loss, x)[0] * floats(*x.getShape(), seed=5)).sum()):
        sd.setLossVariables(each)
        checkGradients(sd, {})


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_gamma_functions_are_accurate(sd, dtype):
    near_roots = np.add.outer([1, 1.4616321449683623, 2], [-1e-3, -1e-7, 0, 1e-7, 1e-3]).ravel()
    positive = np.concatenate([np.linspace(0.01, 12, 97), np.logspace(-7, 9, 17), near_roots]).astype(dtype)
    negative = -np.concatenate([np.linspace(0.013, 11.9, 41), [1e-7, 0.5, 1.5, 3.0001, 1000.25]]).astype(dtype)
    x = sd.placeHolder("x", dtype, -1)
    f = sd.function([x], derivatives(sd, sd.math.lgamma(x), x, 4))
    for points, floor, ulps in [(positive, 0, 10), (negative, 1, 20)]:
        for order, actual in enumerate(f(points), -1):
            with mpmath.workdps(30):
                exact = [mpmath.loggamma(v).real if order < 0 else mpmath.psi(order, v) for v in points.tolist()]
            slack = ulps * np.finfo(dtype).eps
            np.testing.assert_allclose(actual, np.float64(exact), slack, slack * floor, err_msg=f"order {order}")


def test_gamma_functions_at_the_extremes(sd):
    inf, nan = np.inf, np.nan
    x = sd.constant([0.0, -0.0, -3, inf, -inf, nan, 1e300, 1e-300, -1e-300])
    lgamma, digamma, trigamma = (each.eval() for each in derivatives(sd, sd.math.lgamma(x), x, 2))
    log = 300 * np.log(10)
    np.testing.assert_allclose(lgamma, [inf, inf, inf, inf, inf, nan, 1e300 * (log - 1), log, log], 1e-14)
    np.testing.assert_allclose(digamma, [-inf, inf, nan, inf, nan, nan, log, -1e300, 1e300], 1e-14)
    np.testing.assert_allclose(trigamma, [inf, inf, inf, 0, nan, nan, 1e-300, inf, inf], 1e-14)


def test_kinks_and_ties(sd):
    x, y = sd.var("x", [0.0, 1e200]), sd.var("y", [0.0, 1e200])
    np.testing.assert_allclose(sd.gradients(sd.math.rationalTanh(x), x)[0].eval(), [1.7159 * 2 / 3, 0], 0, 1e-15)
    assert [g.eval().tolist() for g in sd.gradients(sd.math.mergeMax([x, y]), x, y)] == [[1, 1], [0, 0]]
    flat = sd.var("flat", [0.1, 0.1, 0.1])
    assert not sd.gradients(sd.math.standardize(flat, 0) * [1, 2, 3], flat)[0].eval().any()


def test_large_matrices(sd):
    values, rhs = np.random.default_rng(0).normal(size=(2, 2, 40, 40))
    a, b = sd.var("a", values), sd.var("b", rhs)
    x = sd.linalg.solve(a, b)
    inverse = np.linalg.inv(values)
    np.testing.assert_allclose(x.eval(), inverse @ rhs, 1e-8)
    np.testing.assert_allclose(sd.gradients(x, b)[0].eval(), inverse.mT @ np.ones_like(rhs), 1e-8)
    slopes = sd.gradients(sd.linalg.matrixDeterminant(a), a)[0].eval()
    np.testing.assert_allclose(slopes, np.linalg.det(values)[:, None, None] * inverse.mT, 1e-8)
    extreme = np.diag([1e300, 1e300, 1e-300, 1e-300])
    np.testing.assert_allclose(sd.linalg.matrixDeterminant(extreme).eval(), 1)


@pytest.mark.parametrize("shape", [(70, 90), (90, 70), (5, 4, 3), (5, 3, 4), (1, 1)])
def test_both_kernels_of_qr_and_least_squares(shape):
    sd, generator = SameDiff.create("numpy"), np.random.default_rng(0)
    a, b = generator.normal(size=shape), generator.normal(size=(*shape[:-1], 2))
    for full, mode in [(False, "reduced"), (True, "complete")]:
        for actual, expected in zip(sd.linalg.qr(a, full), np.linalg.qr(a, mode), strict=True):
            np.testing.assert_allclose(actual.eval(), expected, atol=1e-10)
    np.testing.assert_allclose(sd.linalg.lstsq(a, b).eval(), np.linalg.pinv(a) @ b, atol=1e-10)
    a[0] = 0
    np.testing.assert_allclose(sd.linalg.lstsq(a, b).eval(), np.linalg.pinv(a) @ b, atol=1e-10)


def test_lu_of_a_batch_is_that_of_each_matrix():
    sd, batch = SameDiff.create("numpy"), np.random.default_rng(0).normal(size=(20, 5, 5))
    batch[0, :, 1] = 0
    np.testing.assert_allclose(sd.linalg.lu(batch).eval(), [sd.linalg.lu(each).eval() for each in batch], atol=1e-12)


UNCHECKED = {
    "cholesky": lambda linalg, a: linalg.cholesky(a, check=False),
    "logdet": lambda linalg, a: linalg.logdet(a, check=False),
    "inverse": lambda linalg, a: linalg.matrixInverse(a, check=False),
    "solve": lambda linalg, a: linalg.solve(a, np.ones(2), check=False),
    "triangular": lambda linalg, a: linalg.triangularSolve(a, np.ones(2), check=False),
}


@pytest.mark.parametrize("name", UNCHECKED)
def test_without_checks_a_bad_matrix_spoils_only_itself(sd, name):
    a = sd.var("a", [[[2, 1], [1, 2]], [[1, 0], [0, 0]], [[np.nan, 0], [0, 1]]])
    result, alone = UNCHECKED[name](sd.linalg, a), UNCHECKED[name](sd.linalg, a[0])
    values = result.eval()
    assert np.isnan(values[1:]).all()
    np.testing.assert_allclose(values[0], alone.eval())
    np.testing.assert_allclose(*(sd.gradients(each, a)[0].eval() for each in (result[0], alone)), atol=1e-12)


def test_without_checks_a_lopsided_matrix_gives_nan(sd):
    assert np.isnan(sd.linalg.cholesky([[2.0, 1.0], [0.0, 2.0]], check=False).eval()).all()


@pytest.mark.parametrize("shape", [(4, 3), (2, 3, 4)])
def test_least_squares_of_deficient_rank(sd, shape):
    left, right, rhs = floats(*shape[:-1], 2), floats(2, shape[-1]), floats(*shape[:-1], 1)
    factor = sd.var("left", left)
    x = sd.linalg.lstsq(factor @ sd.var("right", right), rhs)
    np.testing.assert_allclose(x.eval(), np.linalg.pinv(left @ right, 1e-10) @ rhs)
    check_twice(sd, sd.math.sin(x).sum(), factor)


def test_the_third_derivative_of_the_determinant():
    sd = SameDiff.create("numpy")
    a = sd.var("a", floats(4, 4))
    check_twice(sd, sd.math.sin(sd.gradients(sd.linalg.matrixDeterminant(a), a)[0] / 9).sum(), a)


def test_full_singular_vectors():
    sd = SameDiff.create("numpy")
    a = sd.var("a", floats(4, 2))
    s, u, v = sd.linalg.svd(a, True, True).getCreator().outputVariables()
    np.testing.assert_allclose(((u[:, :2] * s) @ v.T).eval(), a.eval())
    check_twice(sd, (u[:, 2:] @ u[:, 2:].T * floats(4, 4)).sum(), a)


def test_equal_singular_values_and_eigenvalues(sd):
    a, weights = sd.var("a", np.eye(3)), floats(3, 3)
    _, u, v = sd.linalg.svdFactors(a)
    np.testing.assert_allclose(sd.gradients(u @ v.T * weights, a)[0].eval(), (weights - weights.T) / 2, atol=1e-12)
    np.testing.assert_allclose(sd.gradients(sd.linalg.eigh(a)[0], a)[0].eval(), np.eye(3))


def test_eig_says_that_it_has_no_gradient():
    sd = SameDiff.create("numpy")
    a = sd.var("a", np.eye(2))
    with pytest.raises(NotDefinedError, match="eigh"):
        sd.gradients(sd.linalg.eig(a)[0], a)


@pytest.mark.parametrize("shape", [(0, 2, 2), (0, 0), (3, 0), (2, 0, 3)])
def test_empty_matrices(sd, shape):
    a, array, linalg = sd.placeHolder("a", DataType.DOUBLE, *[-1] * len(shape)), np.zeros(shape), sd.linalg
    results = [*linalg.qr(a, True), linalg.svd(a), linalg.lstsq(a, a)]
    expected = [*np.linalg.qr(array, "complete"), np.linalg.svdvals(array), np.linalg.pinv(array) @ array]
    if shape[-1] == shape[-2]:
        results += [linalg.cholesky(a), linalg.solve(a, a), linalg.lu(a), linalg.eigh(a)[1], linalg.logdet(a)]
        expected += [array] * 4 + [np.zeros(shape[:-2])]
    for actual, wanted in zip(sd.function([a], results)(array), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)


@pytest.mark.parametrize("dtype", [DataType.HALF, DataType.BFLOAT16])
def test_narrow_floats_keep_their_dtype_and_do_not_overflow(sd, dtype):
    x, a = sd.constant(np.full(1000, 100, dtype.numpy)), sd.constant(np.array([[4, 2], [2, 10]], dtype.numpy))
    for result, expected in [
        (sd.loss.meanSquaredError(x * 0, x), 10000),
        (sd.math.moments(x)[0], 100),
        (sd.math.lgamma(x)[0], 359.13),
        (sd.linalg.cholesky(a), [[2, 0], [1, 3]]),
        (sd.linalg.solve(a, a[0]), [1, 0]),
        (sd.random.logNormal(0, 0, dtype), 1),
    ]:
        assert result.dataType() is dtype
        np.testing.assert_allclose(result.eval().astype(float), expected, 5e-3, 1e-6)


def test_ctc_ignores_padding_and_gives_inf_for_what_cannot_be_spelt(sd):
    values = floats(3, 3, 3)
    values[0, 2] = np.nan
    logits = sd.var("logits", values)
    loss = sd.loss.ctcLoss([[1, 2], [1, 1], [0, 0]], logits, [2, 2, 0], [2, 2, 0])
    logs = values[0] - np.log(np.exp(values[0]).sum(-1, keepdims=True))
    np.testing.assert_allclose(loss.eval(), [-logs[0, 1] - logs[1, 2], np.inf, 0])
    expected = np.zeros_like(values)
    expected[0, :2] = np.exp(logs[:2]) - np.eye(3)[1:]
    np.testing.assert_allclose(sd.gradients(loss, logits)[0].eval(), expected, atol=1e-12)


def test_binomial_with_a_parameter_for_each_draw(sd):
    n, p = np.array([0, 5, 5, 12, 300, 2.5, 5]), np.array([0.5, 0, 1, 0.9, 0.3, 0.5, 2])
    x = sd.placeHolder("x", DataType.FLOAT, "batch")
    draws = sd.random.binomial(n, p, DataType.FLOAT, x.getShape()[0], 7).eval({x: np.zeros(20000)})
    assert (draws[:, :3] == [0, 0, 5]).all() and np.isnan(draws[:, 5:]).all()
    np.testing.assert_allclose([draws[:, 3:5].mean(0), draws[:, 3:5].var(0)], stats.binom.stats(n[3:5], p[3:5]), 0.05)


def test_draws_differentiate_in_their_parameters(sd):
    rate = sd.var("rate", np.array([2.0, 0.5]))
    draws = sd.random.exponential(rate, DataType.DOUBLE, 2)
    values, slopes = sd.function([], [draws, sd.gradients(draws, rate)[0]])()
    np.testing.assert_allclose(slopes, -values / [2.0, 0.5])


def test_factorisations_under_vmap(sd):
    matrices = floats(5, 3, 3)
    (values,) = sd.vmap(lambda sd, rows: [sd.linalg.svd(rows[0])], sd.constant(matrices))
    np.testing.assert_allclose(values.eval(), np.linalg.svdvals(matrices))


@pytest.mark.parametrize("special", [1.0, 0.0, 1e-200], ids=["ordinary", "zero", "tiny"])
def test_the_gradients_of_long_products(sd, special):
    values = 1 + floats(80, 64) / 10
    values[3, 5] = special
    x = sd.var("x", values)
    (slopes,) = sd.gradients(sd.prod(x, 1).sum(), x)
    (curvatures,) = sd.gradients(slopes[:, 5].sum(), x)
    without = [np.delete(values, k, 1).prod(1) for k in range(64)]
    without_two = [np.delete(values, [k, 5], 1).prod(1) * (k != 5) for k in range(64)]
    np.testing.assert_allclose(slopes.eval(), np.transpose(without), 1e-12)
    np.testing.assert_allclose(curvatures.eval(), np.transpose(without_two), 1e-12)


@pytest.mark.parametrize("condition", [1e1, 1e4])
def test_least_squares_in_float(sd, condition):
    u, _, vt = np.linalg.svd(floats(60, 30), full_matrices=False)
    a, b = (u * np.geomspace(1, condition, 30) @ vt).astype(np.float32), floats(60, 2).astype(np.float32)
    wanted = np.linalg.lstsq(a.astype(float), b.astype(float))[0]
    np.testing.assert_allclose(sd.linalg.lstsq(a, b, 0.0).eval(), wanted, 1e-3, 1e-5)


def test_a_batch_of_small_systems_shared_among_threads(sd):
    a, b = floats(3000, 8, 8) + 8 * np.eye(8), floats(3000, 8, 1)
    wanted = np.linalg.solve(a, b)
    a[2900, 0, 0], wanted[2900] = np.nan, np.nan
    np.testing.assert_allclose(sd.linalg.solve(a, b).eval(), wanted)
    a[2950] = 0
    with pytest.raises(np.linalg.LinAlgError, match="2950"):
        sd.linalg.solve(a, b).eval()


def test_integers_at_their_limits(sd):
    assert sd.math.amin(np.int8([-128, 1])).eval() == 1
    unsigned, signed = np.uint64([2**53 + 1, 0, 2**64 - 1, 5]), np.int64([2**53, -1, -1, 5])
    assert sd.eq(unsigned, signed).eval().tolist() == [False, False, False, True]
    assert sd.lt(signed, unsigned).eval().tolist() == [True, True, True, False]


def test_half_draws_use_all_their_bits(sd):
    assert len(np.unique(sd.random.uniform(0, 1, DataType.HALF, 100_000).eval())) == 2048


def test_variadic_axes_by_keyword(sd):
    assert sd.cumsum([[1, 2], [3, 4]], axis=1).eval().tolist() == [[1, 3], [3, 7]]


@pytest.mark.parametrize(("size", "width"), [(1, 1), (3, 2), (16, 1)])
def test_any_number_of_small_systems(sd, size, width):
    a, b = (sd.placeHolder(name, DataType.DOUBLE, "batch", size, n) for name, n in (("a", size), ("b", width)))
    x = sd.linalg.solve(a, b)
    function = sd.function([a, b], [x, *sd.gradients(x.sum(), b)])
    for count in (0, 1, 130):
        left, right = floats(count, size, size), floats(count, size, width, seed=1)
        found, grad = function(left, right)
        np.testing.assert_allclose(found, np.linalg.solve(left, right), 1e-8)
        np.testing.assert_allclose(grad, np.linalg.solve(left.mT, np.ones_like(right)), 1e-8)
    left[5, 0, 0] = np.inf
    assert np.isnan(function(left, right)[0]).any((1, 2)).nonzero()[0].tolist() == [5]
    left[7] = size - 1
    with pytest.raises(np.linalg.LinAlgError, match=r"\[7\]"):
        function(left, right)


def test_a_custom_gradient_that_solves_small_systems_is_linear(sd):
    a, b = floats(70, 2, 2) + 4 * np.eye(2), sd.var("b", floats(70, 2, 1))
    solve = sd.linalg.solve
    (x,) = sd.customGradient(lambda sd, v: [solve(a, v[0])], lambda sd, v, y, g: [solve(a.mT, g[0])], b)
    np.testing.assert_allclose(sd.jvp(x, b, np.ones((70, 2, 1))).eval(), np.linalg.solve(a, np.ones((70, 2, 1))))
