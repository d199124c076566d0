"""What the `cpu` backend promises beyond right values: fusion, few compilations, threads and memory."""

import logging
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from samediff import DataType, SameDiff, SameDiffError


@pytest.fixture
def sd():
    return SameDiff.create("cpu", seed=0)


@pytest.fixture
def compilations(caplog, monkeypatch, tmp_path):
    """Counts the plans compiled since the test began, with a cache that was empty then."""
    monkeypatch.setenv("SAMEDIFF_CACHE_DIR", str(tmp_path))
    caplog.set_level(logging.INFO, "samediff.compiler")
    return lambda: sum("a plan" in record.message for record in caplog.records)


def dense(sd):
    x = sd.placeHolder("x", DataType.DOUBLE, "batch", 20)
    w = sd.var("w", np.random.default_rng(0).normal(size=(20, 30)))
    sd.math.tanh(x @ w).mean().markAsLoss()
    return w.getArr()


def test_a_hundred_batch_sizes_cost_one_compilation(sd, compilations):
    w = dense(sd)
    for batch in range(1, 3000, 30):
        x = np.random.default_rng(batch).normal(size=(batch, 20))
        expected = x.T @ (1 - np.tanh(x @ w) ** 2) / (batch * 30)
        np.testing.assert_allclose(sd.calculateGradients({"x": x})["w"], expected, atol=1e-14)
    assert compilations() == 1


def fresh_gradient():
    sd = SameDiff.create("cpu")
    dense(sd)
    return sd.calculateGradients({"x": np.ones((3, 20))})["w"]


def test_an_equal_graph_comes_from_the_cache(compilations):
    assert np.array_equal(fresh_gradient(), fresh_gradient())
    assert compilations() == 1


def run_python(code, **environment):
    result = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


def test_another_process_uses_the_cache_and_needs_no_compiler(tmp_path):
    code = """if True:
        import logging, numpy, samediff
        logging.basicConfig(level="INFO")
        sd = samediff.SameDiff.create("cpu")
        x = sd.placeHolder("x", "float32", "rows", "columns")
        print(sd.nn.softmax(x @ x.T).sum().eval({x: numpy.ones((300, 7))}).round())
    """
    runs = [run_python(code, SAMEDIFF_CACHE_DIR=str(tmp_path), PATH="", PYTHONHASHSEED=seed) for seed in "12"]
    assert [run.stdout for run in runs] == ["300.0\n"] * 2
    assert ["compiled" in run.stderr for run in runs] == [True, False]


def test_importing_loads_no_heavy_library():
    code = "import sys, samediff; print({'llvmlite', 'networkx', 'graphviz', 'pygraphviz'} & set(sys.modules))"
    assert run_python(code).stdout == "set()\n"


def test_softmax_and_its_gradient_are_one_kernel(sd):
    x, weights = (sd.placeHolder(name, DataType.FLOAT, 2000, 512) for name in "xw")
    (grad,) = sd.gradients(sd.nn.softmax(x) * weights, x)
    outermost = [
        line for line in sd.function([x, weights], grad).explain("loops").splitlines() if line.startswith("for")
    ]
    assert len(outermost) == 1 and outermost[0].startswith("for blocks")


def test_equal_nests_are_compiled_once(sd):
    def functions(layers):
        y = x = sd.placeHolder(f"x{layers}", DataType.FLOAT, 16, 16)
        for _ in range(layers):
            y = sd.math.tanh(y @ x)
        return sd.function([x], y).explain("llvm").count("define ")

    assert functions(80) == functions(40) < 8


@pytest.mark.parametrize("threads", ["1", "2", "5"])
@pytest.mark.parametrize("rows", [0, 1, 17, 4099])
def test_any_number_of_threads_gives_the_result(sd, monkeypatch, threads, rows):
    monkeypatch.setenv("SAMEDIFF_NUM_THREADS", threads)
    x = sd.placeHolder("x", DataType.DOUBLE, "rows", 300)
    function = sd.function([x], [x.sum(0), sd.math.exp(x).sum(1), x.T @ x, x.sum()])
    value = np.random.default_rng(0).normal(size=(rows, 300))
    first = function(value)
    for actual, expected in zip(first, [value.sum(0), np.exp(value).sum(1), value.T @ value, value.sum()], strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-9)
    assert all(np.array_equal(a, b) for _ in range(20) for a, b in zip(function(value), first, strict=True))


@pytest.mark.parametrize("setting", ["0", "many", "-2"])
def test_a_bad_thread_count_is_named(sd, monkeypatch, setting):
    monkeypatch.setenv("SAMEDIFF_NUM_THREADS", setting)
    with pytest.raises(SameDiffError, match="SAMEDIFF_NUM_THREADS"):
        (sd.constant(1.0) + 1).eval()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize("turned", [(False, False), (True, False), (False, True)])
def test_products_of_awkward_sizes(sd, dtype, declared, turned):
    random = np.random.default_rng(1)
    functions = {}
    for sizes in [(2, 2, 2), (7, 65, 3), (50, 700, 131), (203, 19, 48), (5, 0, 4), (8, 300, 256), (40, 300, 256)]:
        rows, depth, columns = sizes if declared else ("rows", "depth", "columns")
        if (rows, depth, columns) not in functions:
            shapes = [
                shape[:: -1 if turn else 1]
                for shape, turn in zip([(rows, depth), (depth, columns)], turned, strict=True)
            ]
            inputs = [
                sd.placeHolder(f"{name}{len(functions)}", dtype, *shape)
                for name, shape in zip("ab", shapes, strict=True)
            ]
            functions[rows, depth, columns] = sd.function(inputs, sd.mmul(*inputs, *turned))
        a, b = (random.integers(-9, 9, shape).astype(dtype) for shape in (sizes[:2], sizes[1:]))
        actual = functions[rows, depth, columns](a.T if turned[0] else a, b.T if turned[1] else b)
        np.testing.assert_array_equal(actual, (a.astype(int) @ b.astype(int)).astype(dtype), strict=True)


def test_large_results_are_never_overwritten_while_any_view_is_held(sd):
    x = sd.placeHolder("x", DataType.DOUBLE)
    function = sd.function([x], sd.broadcastTo(x, 100_000) * 2)
    held = [[function(n), function(n)[5:], memoryview(function(n)), function(n).reshape(100, -1).T] for n in range(5)]
    assert all((np.asarray(view) == 2 * n).all() for n, views in enumerate(held) for view in views)


@pytest.mark.parametrize("size", [10, 100_000])
def test_an_update_is_in_place_unless_someone_holds_the_array(sd, size):
    w = sd.var("w", np.ones(size))
    step = sd.function([], [], updates={w: w * 2})
    address = w.getArr().ctypes.data
    step()
    held = w.getArr()
    assert held.ctypes.data == address
    step()
    assert (held == 2).all() and (w.getArr() == 4).all()


@pytest.mark.parametrize(
    "update",
    [
        lambda a, b: (b, a),
        lambda a, b: (a[::-1], b + a),
        lambda a, b: (a.T + b, a @ b),
        lambda a, b: (a - a.sum(0), b * a),
    ],
)
@pytest.mark.parametrize("size", [5, 300])
def test_updates_that_read_each_other_see_the_old_values(sd, update, size):
    old = np.random.default_rng(0).normal(size=(2, size, size))
    a, b = sd.var("a", old[0]), sd.var("b", old[1])
    step = sd.function([], [], updates=dict(zip((a, b), update(a, b), strict=True)))
    step(), step()
    np.testing.assert_allclose([a.getArr(), b.getArr()], update(*update(*old)), atol=1e-9)


def test_an_unknown_stage_lists_the_known_ones(sd):
    function = sd.function([], sd.constant(np.ones(3)) + 1)
    assert "main" in function.explain("assembly")
    with pytest.raises(SameDiffError, match="program, loops, llvm, assembly"):
        function.explain("bytecode")


def test_a_sparse_update_is_in_place_and_a_bad_index_changes_nothing(sd):
    table, rows = sd.var("table", np.zeros((1000, 8))), sd.placeHolder("rows", DataType.LONG, -1)
    step = sd.function([rows], [], updates={table: sd.scatterAdd(table, rows, 1.0)})
    address = table.getArr().ctypes.data
    step([3, 3, 7])
    with pytest.raises(IndexError):
        step([5, 1000])
    with pytest.raises(TypeError, match="takes 1 arrays"):
        step()
    assert table.getArr().ctypes.data == address
    assert table.getArr()[:, 0].tolist() == np.bincount([3, 3, 7], minlength=1000).tolist()


def test_a_gather_from_a_view_copies_nothing(sd):
    table, rows = np.arange(60_000.0).reshape(1000, 60), sd.placeHolder("rows", DataType.LONG, 3)
    function = sd.function([rows], sd.constant(table).T[5:50:2, rows])
    np.testing.assert_array_equal(function([9, -1, 0]), table.T[5:50:2, [9, -1, 0]])
    assert "< 1000" not in function.explain("loops")


def test_the_memory_of_dropped_results_is_bounded(sd):
    x = sd.placeHolder("x", DataType.DOUBLE)
    tracemalloc.start()
    for extra in range(12):
        assert sd.broadcastTo(x, 6_000_000 + extra).eval({x: extra})[-1] == extra
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 300e6


def test_reductions_along_different_axes_see_a_value_before_its_update(sd):
    old, x = np.arange(600.0).reshape(20, 30), sd.placeHolder("x", DataType.DOUBLE, 20, 30)
    w = sd.var("w", old)
    rows, total = sd.function([x], [w.sum(1), w.sum()], updates={w: x * 2})(np.ones((20, 30)))
    assert np.array_equal(rows, old.sum(1)) and total == old.sum()


def test_a_plan_from_the_cache_runs_and_blames_its_own_graph(compilations):
    def build(name, table):
        sd = SameDiff.create("cpu")
        index = sd.placeHolder("index", DataType.LONG, 2)
        return sd.function([index], sd.gather(name, sd.constant("table", table), index, 0) * 2)

    assert build("first", np.arange(5.0))([1, 3]).tolist() == [2, 6]
    second = build("second", -np.arange(5.0))
    assert second([1, 3]).tolist() == [-2, -6]
    with pytest.raises(IndexError, match="second"):
        second([1, 9])
    assert compilations() == 1


def test_graphs_that_differ_only_in_a_number_share_no_code(compilations):
    for factor in (0.0, -0.0, 3.0):
        sd = SameDiff.create("cpu")
        x = sd.placeHolder("x", DataType.DOUBLE, 2)
        assert (x * factor).eval({x: [1, 1]}).tobytes() == np.full(2, factor).tobytes()
    assert compilations() == 3


def test_a_thread_that_outlives_the_main_one_can_compile(tmp_path):
    code = """if True:
        import threading, samediff
        def late():
            threading.main_thread().join()
            sd = samediff.SameDiff.create("cpu")
            print(sd.math.exp(sd.placeHolder("x", "float64")).eval({"x": 0}))
        threading.Thread(target=late).start()
    """
    assert run_python(code, SAMEDIFF_CACHE_DIR=str(tmp_path)).stdout == "1.0\n"
