"""Each kind of schedule, at sizes that choose it and that fill no block evenly, against NumPy."""

import numpy as np
import pytest

from samediff import DataType, SameDiff, ShapeError
from samediff.compiler.cuda import products, running
from samediff.ops.cnn.configs import Conv2DConfig, Pooling2DConfig

pytestmark = pytest.mark.usefixtures("gpu")


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def check(build, *arrays, expect=(), unknown=False, tolerance=2e-5):
    """Compare with the `numpy` backend, and see that the schedule has the `expect`ed words. Returns the schedule."""
    sd = SameDiff.create("numpy")
    shapes = [[f"n{size}" if unknown else size for size in each.shape] for each in arrays]
    inputs = [sd.placeHolder(f"x{n}", each.dtype, *shapes[n]) for n, each in enumerate(arrays)]
    function = sd.function(inputs, build(sd, *inputs))
    expected = function(*arrays)
    sd.backend = "cuda"
    for actual, wanted in zip(function(*arrays), expected, strict=True):
        assert actual.dtype == wanted.dtype
        actual, wanted = actual.astype(float), wanted.astype(float)
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        np.testing.assert_allclose(actual, wanted, rtol=0, atol=tolerance * scale, strict=True)
    schedule = function.explain("loops")
    assert [words for words in expect if words not in schedule] == [], schedule
    return schedule


def layer(sd, x, w):
    y = sd.math.tanh(x @ w / 16)
    return [y, y.sum(), *sd.gradients(y * y, x, w)]


@pytest.fixture
def library(monkeypatch):
    """Sends to cuBLAS products that are small enough to check quickly."""
    monkeypatch.setattr(products, "LARGE", 0)


def test_a_product_in_tiles_with_what_follows_it():
    schedule = check(layer, normal(37, 131), normal(131, 141), expect=["tiles of"])
    assert schedule.count("launch") == 2


@pytest.mark.parametrize(("batch", "dtype", "tile"), [(49, np.float32, "64 x 64"), (25, np.float64, "32 x 64")])
def test_large_tiles(batch, dtype, tile):
    left, right = normal(batch, 67, 21, dtype=dtype), normal(batch, 21, 61, dtype=dtype)
    check(lambda sd, a, b: [a @ b], left, right, expect=[tile] * (batch > 30))


def test_a_long_inner_axis_is_split_among_blocks():
    schedule = check(lambda sd, a, b: [a.T @ b], normal(4501, 9), normal(4501, 11), unknown=True)
    assert "tiles of" in schedule and "i2 < 32:" in schedule


def test_convolution_and_overlapping_pools():
    def network(sd, x, w):
        y = sd.cnn.conv2d(x, w, Conv2DConfig(kH=3, kW=3, pH=1, pW=1, dataFormat="NHWC"))
        y = sd.cnn.maxPooling2d(y, Pooling2DConfig(kH=3, kW=3, sH=2, sW=2, isNHWC=True))
        return [y, *sd.gradients(y * y, x, w)]

    check(network, normal(1, 5, 7, 47), normal(3, 3, 47, 43), expect=["tiles of"])


@pytest.mark.parametrize(("dtype", "unknown"), [(np.float32, False), (np.float64, True)])
def test_cublas_reads_both_inputs_either_way_round(library, dtype, unknown):
    arrays = normal(261, 131, dtype=dtype), normal(131, 263, dtype=dtype)
    assert check(layer, *arrays, unknown=unknown).count("cuBLAS") == 3


def test_cublas_takes_batches_slices_and_copies_of_other_views(library):
    def build(sd, a, b):
        return [a[:, 1:, 2:] @ b[:, 2:], a @ b[0], (a[:, ::-1] @ b).permute(1, 0, 2)]

    assert check(build, normal(3, 19, 133), normal(3, 133, 129)).count("cuBLAS") == 3


def test_cublas_is_not_asked_for_an_empty_sum(library):
    sd = SameDiff.create("cuda")
    a, b = sd.placeHolder("a", DataType.FLOAT, 130, "n"), sd.placeHolder("b", DataType.FLOAT, "n", 270)
    function = sd.function([a, b], a @ b)
    np.testing.assert_array_equal(function(np.ones((130, 0)), np.ones((0, 270))), np.zeros((130, 270)))
    assert "cuBLAS" in function.explain("loops")


@pytest.mark.parametrize("way", ["tiles of", "cuBLAS"])
def test_a_zero_gradient_beats_an_infinite_input(monkeypatch, way):
    monkeypatch.setattr(products, "LARGE", 0 if way == "cuBLAS" else products.LARGE)
    x, mask = normal(131, 17), normal(131, 129)
    x[5, 3], x[7, 4], mask[5] = np.inf, np.inf, 0
    check(lambda sd, x, w, m: sd.gradients((x @ w) * m, w), x, normal(17, 129), mask, expect=[way])


@pytest.mark.parametrize("dtype", [DataType.HALF, DataType.BFLOAT16])
def test_products_of_16_bit_floats_reach_cublas_as_they_are(simulated, dtype):
    check(layer, normal(129, 131, dtype=dtype.numpy), normal(131, 133, dtype=dtype.numpy), tolerance=2e-2)
    assert simulated.counts[f"{dtype} products"] == 3 and not simulated.counts["FLOAT products"]


def test_tf32_must_be_asked_for(simulated, library, monkeypatch):
    arrays = normal(19, 131), normal(131, 133)
    check(lambda sd, a, b: [a @ b], *arrays, tolerance=2e-6, expect=["cuBLAS"])
    monkeypatch.setenv("SAMEDIFF_TF32", "1")
    check(lambda sd, a, b: [a @ b], *arrays, tolerance=3e-3)
    with pytest.raises(AssertionError, match="Not equal"):
        check(lambda sd, a, b: [a @ b], *arrays)


@pytest.mark.parametrize("shape", [(3, 40_001), (2_503, 37), (5, 7, 1_201), (1_301, 3, 29)], ids=str)
def test_reductions_along_every_axis(shape):
    def build(sd, x):
        return [x.sum(), (x > 3).castTo(DataType.BYTE).max(0), x.sum(0, 2 % len(shape) or 1), x.argmax(1), x.min(-1)]

    check(build, normal(*shape))


def test_rows_of_softmax_and_their_column_sums_are_one_kernel():
    def build(sd, x, b):
        loss = sd.math.logSumExp(x + b, 1).sum()
        return [loss, *sd.gradients(loss, x, b)]

    schedule = check(build, normal(1_003, 33), normal(33), expect=["in shared memory", "the last block"])
    assert schedule.count("launch") == 1


def test_a_long_running_sum_is_made_in_chunks():
    def build(sd, x):
        return [
            sd.cumsum(x, False, False, 1),
            sd.cumsum(x.castTo(DataType.INT), True, True, 1),
            sd.cumsum(x, False, False, 0),
        ]

    check(build, 5 * normal(2, 33_001), expect=["i3 < 64"])


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.int16])
def test_scatters_with_repeated_indices(dtype):
    def build(sd, base, rows, values):
        kinds = (sd.scatterAdd, sd.scatterUpdate, sd.scatterMax, sd.scatterMin)
        return [*(kind(base, rows, values) for kind in kinds), sd.scatterMul(base, rows[:9], values[:9])]

    rows = np.random.default_rng(0).integers(50, size=701)
    check(build, (9 * normal(50, 3)).astype(dtype), rows, (9 * normal(701, 3)).astype(dtype))


def test_the_pieces_of_a_concatenation_run_side_by_side():
    schedule = check(lambda sd, x: [sd.concat(0, *(x * k for k in range(2, 9))).sum(0)], normal(3, 1_501))
    assert schedule.count("launch") == 2


def recurrent(sd, steps, w):
    def body(sd, carries, slices):
        state = sd.math.tanh(carries[0] @ w / 12 + slices[0])
        return [state], [state]

    _, (states,) = sd.scan(body, [steps[0]], [steps])
    return [states, *sd.gradients(states * states, steps, w)]


def test_a_block_takes_its_rows_through_a_whole_loop():
    schedule = check(recurrent, normal(3, 2, 257), normal(257, 257), expect=["1024 threads"])
    assert "\nrepeat" not in schedule


@pytest.mark.parametrize("most_nodes", [2, 1000])
def test_a_loop_too_large_for_a_block_is_a_launch_for_each_step(monkeypatch, most_nodes):
    def build(sd, steps):
        def body(sd, carries, slices):
            return [sd.math.sin(carries[0][::-1]) + slices[0].mean()], [carries[0].sum()]

        (last,), (sums,) = sd.scan(body, [steps[0]], [steps], reverse=True)
        return [last, sums, *sd.gradients(last, steps)]

    monkeypatch.setattr(running, "_MOST_NODES", most_nodes)
    check(build, normal(3, 17_001), expect=["\nrepeat"])


def test_the_host_runs_large_while_loops_and_branches():
    def build(sd, x):
        (y,) = sd.whileLoop([abs(x)], lambda sd, v: v[0].max() < 20, lambda sd, v: [v[0] * 2])
        return [sd.ifCond(y.sum() > 0, lambda sd: y[y > 9].sum(), lambda sd: y.sum())]

    check(build, normal(17_001), expect=["\nwhile", "\nif"])


def test_a_branch_inside_a_kernel_checks_its_sizes():
    sd = SameDiff.create("cuda")
    a, b = (sd.placeHolder(name, DataType.FLOAT, name) for name in "ab")
    function = sd.function([a, b], sd.ifCond(a[0] > 0, lambda sd: sd.dot(a, b), lambda sd: a.sum()))
    assert function([1, 2], [3, 4]) == 11 and function([-1, 2], [1, 2, 3]) == 1
    with pytest.raises(ShapeError):
        function([1, 2], [1, 2, 3])
    assert "        require" in function.explain("loops")


def test_the_ends_of_a_slice_may_be_far_beyond_32_bits():
    check(lambda sd, x: [x[5 - 2**62 : 2**62 + 3] * 2], normal(9), unknown=True)


def test_indices_of_64_bits(simulated, monkeypatch):
    monkeypatch.setattr(running, "WIDE", 1000)
    check(layer, normal(19, 131), normal(131, 133))
    assert ["typedef i64 idx" in each for each in simulated.sources] == [True]
