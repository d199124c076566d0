"""Nothing goes stale, failures change nothing, and graphs survive size, threads, processes and odd names."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from samediff import DataType, GraphError, SameDiff, SameDiffError, UnknownNameError, XavierInitScheme

FEED = {"x": [1.0, 2.0]}


@pytest.fixture
def model(sd):
    """The loss sum(x * w ** 2) at w = 3, with a function for its value and gradient. Every cache is warm."""
    x, w = sd.placeHolder("x", DataType.DOUBLE, "batch"), sd.var("w", np.array(3.0))
    loss = (x * w**2).sum().rename("loss")
    function = sd.function([x], [loss, *sd.gradients(loss, w)])
    assert function(FEED["x"]) == [27, 18]
    assert results(sd) == [27, 18, 18]
    return function


def results(sd, feed=FEED, loss="loss", w="w"):
    return [sd.output(feed, loss)[loss], sd.calculateGradients(feed)[w], sd.grad(w).eval(feed)]


def test_current_after_set_array(sd, model):
    held = sd.grad("w")
    sd.getVariable("w").setArray(1)
    assert (results(sd), model(FEED["x"]), held.eval(FEED)) == ([3, 6, 6], [3, 6], 6)


def test_current_after_updates(sd, model):
    w = sd.getVariable("w")
    sd.setLossVariables("loss")
    step = sd.function([], [], updates={w: w - 1})
    for value in (2, 1):
        step()
        assert (results(sd), model(FEED["x"])) == ([3 * value**2, 6 * value, 6 * value], [3 * value**2, 6 * value])


def test_current_after_a_constant_changes(sd):
    c = sd.constant("c", 1.0)
    function = sd.function([], c * sd.constant(5.0))
    assert function() == 5
    c.setArray(0)
    assert function() == 0


def test_current_after_adding_ops(sd, model):
    (sd.getVariable("loss") * sd.var("factor", np.array(2.0))).rename("later")
    assert results(sd, loss="later") == [54, 36, 36]
    assert sd.calculateGradients(FEED) == {"w": 36, "factor": 27}
    assert model(FEED["x"]) == [27, 18]


def test_current_after_a_change_of_loss(sd, model):
    other = sd.getVariable("w") * 5
    other.markAsLoss()
    assert results(sd)[1:] == [5, 5]
    sd.addLossVariable("loss")
    assert results(sd)[1:] == [23, 23]
    sd.setLossVariables("loss")
    assert results(sd)[1:] == [18, 18]


def test_current_after_renaming(sd, model):
    for old, new in [("w", "spare"), ("loss", "w"), ("spare", "loss"), ("x", "input")]:
        sd.renameVariable(old, new)
    assert results(sd, {"input": FEED["x"]}, loss="w", w="loss") == [27, 18, 18]
    assert model(FEED["x"]) == [27, 18]
    with pytest.raises(UnknownNameError, match="'x'"):
        sd.output(FEED, "loss")


def test_errors_give_the_current_name(sd, model):
    sd.renameVariable("x", "input")
    for call in (model, lambda value: sd.output({"input": value}, "loss")):
        for value in ([[1.0]], "text"):
            with pytest.raises(SameDiffError, match="'input'"):
                call(value)


def test_current_after_removing(sd, model):
    sd.remove("w")
    (sd.getVariable("x") * sd.var("w", np.array(2.0))).sum().rename("loss")
    sd.setLossVariables("loss")
    assert results(sd) == [6, 3, 3]
    with pytest.raises(GraphError, match="removed"):
        model(FEED["x"])


def test_current_after_a_new_batch_size(sd, model):
    for size in (5, 1, 0, 100, 5):
        assert results(sd, {"x": np.ones(size)}) == [9 * size, 6 * size, 6 * size]
        assert model(np.ones(size)) == [9 * size, 6 * size]


def test_current_after_a_change_of_backend(sd, model, backend):
    executables = set()
    for name in ("numpy", backend):
        sd.backend = name
        assert (results(sd), model(FEED["x"])) == ([27, 18, 18], [27, 18])
        assert sd.getFunction("grad").backend == name
        executables.add(type(model.plan().executable))
    assert len(executables) == len({"numpy", backend})


def test_current_after_an_op_is_altered(sd):
    a, b = sd.var("a", np.array(3.0)), sd.var("b", np.array(5.0))
    y = sd.scalarMin(a, 4)
    function = sd.function([], y)
    assert (function(), sd.calculateGradients({})) == (3, {"a": 1, "b": 0})
    y.getCreator().replaceArg(0, b)
    assert (function(), sd.calculateGradients({})) == (4, {"a": 0, "b": 0})
    y.getCreator().setScalar(6)
    assert (function(), sd.calculateGradients({})) == (5, {"a": 0, "b": 1})


def test_an_edit_of_the_stored_array_is_refused(sd, model):
    with pytest.raises(ValueError, match="read-only"):
        sd.getVariable("w").getArr()[...] = 1
    assert results(sd) == [27, 18, 18]


def test_ops_that_differ_in_one_setting_share_nothing(sd):
    def variants(x, std):
        return [x.sum(0), x.sum(1), x[:1], x[1:], x * 2, x * 3, std(x, False), std(x, True)]

    values = np.array([[1.0, 2.0], [4.0, 8.0]])
    outputs = variants(sd.var("x", values), lambda x, corrected: x.std(corrected))
    expected = variants(values, lambda x, corrected: x.std(ddof=int(corrected)))
    for output, together, value in zip(outputs, sd.function([], outputs)(), expected, strict=True):
        assert_allclose([output.eval(), together], [value, value])


@pytest.mark.parametrize("shape", [(), (5000,)])
def test_an_update_sees_the_old_weights_throughout(sd, shape):
    a, b = sd.var("a", np.full(shape, 2.0)), sd.var("b", np.full(shape, 3.0))
    da, db = sd.gradients(a * b, a, b)
    sd.function([], [], updates={a: a - 0.1 * da, b: b - 0.1 * db})()
    assert_allclose([a.getArr(), b.getArr()], [np.full(shape, 1.7), np.full(shape, 2.8)])
    sd.function([], [], updates={a: b, b: a})()
    assert_allclose([a.getArr(), b.getArr()], [np.full(shape, 2.8), np.full(shape, 1.7)])


@pytest.mark.parametrize("move", [lambda w: w.T + 1, lambda w: w[::-1] * 2, lambda w: w @ w, lambda w: w - w[0]])
def test_an_update_that_moves_elements_reads_the_old_ones(sd, move):
    values = np.random.default_rng(0).normal(size=(67, 67))
    w = sd.var("w", values)
    step = sd.function([], [], updates={w: move(w)})
    step()
    step()
    assert_allclose(w.getArr(), move(move(values)), atol=1e-9)


def test_a_failed_call_applies_no_update(sd):
    count, table = sd.var("count", np.zeros(5000)), sd.var("table", np.zeros(3))
    index = sd.placeHolder("index", DataType.INT, 1)
    step = sd.function([index], [], updates={count: count + 1, table: sd.scatterAdd(table, index, [1.0])})
    step(np.int32([0]))
    for bad in (np.int32([3]), [0.5], [0, 1]):
        with pytest.raises(SameDiffError):
            step(bad)
    assert_array_equal(count.getArr(), 1)
    assert_array_equal(table.getArr(), [1, 0, 0])


def test_a_failed_addition_leaves_the_random_numbers_as_they_were(sd):
    def draw(sd):
        w = sd.var("w", XavierInitScheme(), DataType.DOUBLE, 3)
        return [w.eval(), sd.random.uniform(0, 1, DataType.DOUBLE, 3).eval()]

    untroubled = SameDiff.create(sd.backend, seed=0)
    for each in (sd, untroubled):
        each.constant("used", 1.0)
    with pytest.raises(GraphError):
        sd.var("used", XavierInitScheme(), DataType.DOUBLE, 3)
    with pytest.raises(GraphError):
        sd.random.uniform("used", 0, 1, DataType.DOUBLE, 3)
    assert_array_equal(draw(sd), draw(untroubled))


def test_twenty_thousand_chained_ops(sd):
    y = sd.var("w", np.array([1.0, 2.0]))
    for _ in range(10_000):
        y = y * 1.0001 + 0.0001
    y.rename("y")
    growth = 1.0001**10_000
    outputs, gradients = sd.calculateGradientsAndOutputs({}, ["y"], ["w"])
    assert_allclose(outputs["y"], np.array([2, 3]) * growth - 1)
    assert_allclose(gradients["w"], growth)
    for twin in (sd.dup(), pickle.loads(pickle.dumps(y)).getSameDiff()):
        assert len(twin.ops()) == 20_000
    sd.remove("w")
    assert not sd.variables()


def test_sixty_doublings(sd):
    y = w = sd.var("w", np.array([1.0, 3.0]))
    for _ in range(60):
        y = y + y
    assert_array_equal(y.eval(), [2.0**60, 3 * 2.0**60])
    assert_array_equal(sd.gradients(y, w)[0].eval(), [2.0**60] * 2)


@pytest.fixture
def restless_threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(4) as pool:
        yield pool
    sys.setswitchinterval(interval)


def test_concurrent_calls_each_get_their_own_result(sd, restless_threads):
    x, w = sd.placeHolder("x", DataType.DOUBLE, "batch", 8), sd.var("w", np.ones((8, 8)))
    loss = (x @ w @ w).sum()
    function = sd.function([x], loss)

    def call(number):
        rows = 1 + number % 3 * 500
        fed = np.full((rows, 8), float(number))
        values = [function(fed), loss.eval({x: fed}), sd.calculateGradients({x: fed})["w"].sum()]
        return values == [512 * rows * number, 512 * rows * number, 1024 * rows * number]

    assert all(restless_threads.map(call, range(120)))


def test_concurrent_updates_are_all_applied_and_never_seen_half_done(sd, restless_threads):
    a, b = sd.var("a", np.zeros(5000)), sd.var("b", np.zeros(5000))
    step, gap = sd.function([], [], updates={a: a + 1, b: b + 1}), sd.function([], (a - b).normmax())
    assert not any(restless_threads.map(lambda number: gap() if number % 2 else step(), range(400)))
    assert_array_equal(a.getArr(), 200)


def test_threads_can_build_while_others_run(sd, model, restless_threads):
    w = sd.getVariable("w")
    sd.setLossVariables("loss")

    def work(number):
        y = sd.nn.softplus(w * (number + 100))
        right = y.eval() == 3 * (number + 100) and sd.calculateGradients(FEED)["w"] == 18
        sd.remove(y)
        return right

    assert all(restless_threads.map(work, range(12)))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x, pickle.HIGHEST_PROTOCOL))])
def test_graphs_and_functions_pickle_and_copy(sd, model, clone):
    w = sd.getVariable("w")
    sd.setLossVariables("loss")
    function, step, twin = clone((model, sd.function([], [], updates={w: w - 1}), sd))
    assert twin.backend == sd.backend
    step()
    assert (results(twin), function(FEED["x"])) == ([12, 12, 12], [12, 12])
    assert (twin.getVariable("w") * 2).eval() == 4
    assert results(sd) == [27, 18, 18]
    assert clone(sd.grad("w")).eval(FEED) == 18


def test_a_copy_goes_on_with_the_same_random_stream(sd):
    sd.random.normal("noise", 0, 1, DataType.FLOAT, 3).eval()
    assert_array_equal(sd.dup().outputSingle({}, "noise"), sd.outputSingle({}, "noise"))


@pytest.mark.parametrize(
    "name",
    ["a/b", "x<y", "\"'`", "变量 é 🙂", "a\nb\x00", "{0} %s {", "@f(i32 %0)", "1/0", "add", "x:1", "x-grad", "²"],
)
def test_names_are_text(sd, name):
    with sd.withNameScope(name):
        x = sd.placeHolder(name, DataType.DOUBLE, name)
    w = sd.var(name, np.array(2.0))
    y = sd.math.mul(name + "!", x + w, w)
    feed = {f"{name}/{name}": [1, 2]}
    assert_array_equal(sd.output(feed, y)[name + "!"], [6, 8])
    assert sd.calculateGradients(feed) == {name: 11}
    assert pickle.loads(pickle.dumps(sd)).grad(name).eval(feed) == 11
    with pytest.raises(SameDiffError) as caught:
        x.reshape(2, 2).eval(feed)
    assert repr(x.name()) in str(caught.value)


def test_runs_repeat_to_the_bit(backend):
    def run():
        sd = SameDiff.create(backend, seed=3)
        x, w = sd.placeHolder("x", DataType.FLOAT, "batch", 64), sd.var("w", XavierInitScheme(), DataType.FLOAT, 64, 32)
        loss = sd.math.logSumExp(sd.math.tanh(x @ w), 1).sum()
        function = sd.function([x], [loss, *sd.gradients(loss, w)])
        return {b"".join(each.tobytes() for each in function(data)) for _ in range(5)}

    data = np.random.default_rng(0).normal(size=(4099, 64)).astype(np.float32)
    assert len(run() | run()) == 1
