"""A loaded graph is a full graph."""

import sys

import numpy as np
import pytest

from samediff import Composite, DataType, DifferentialFunction, FormatError, GraphError, InvokeParams, SameDiff
from samediff.ops import ScalarAdd, Sum
from samediff.ops.namespace import Namespace, op
from tests.formats import everything
from tests.formats.everything import FEED, NOTES, Power, Shift
from tests.formats.helpers import assert_same_values, loaded, op_records, packed, round_trip, saved, unpacked

DOUBLE = DataType.DOUBLE
X = {"x": FEED["x"]}


@pytest.fixture
def x():
    return SameDiff.create("numpy", seed=0).placeHolder("x", DOUBLE, -1, 3)


def test_every_feature(backend):
    sd = everything.build(backend)
    twin = round_trip(sd)
    np.testing.assert_equal(everything.observe(twin), everything.observe(sd))
    assert twin.summary() == sd.summary()
    assert twin.toGraphviz().source == sd.toGraphviz().source
    assert saved(twin.dup()) == saved(twin)


def test_stored_gradients_differentiate_again_and_save_again():
    sd = everything.build()
    twin = round_trip(sd)
    for graph in (sd, twin):
        graph.gradients((graph.getVariable("x-grad") ** 2).sum(), "x")[0].rename("second")
    again = round_trip(twin)
    expected = sd.outputSingle(FEED, "second")
    for graph in (twin, again):
        np.testing.assert_allclose(graph.outputSingle(FEED, "second"), expected, 1e-12)


def _loop(sd, x, **options):
    return sd.whileLoop([x.sum() ** 2 + 2], lambda _, v: v[0] < 99, lambda _, v: [v[0] * 1.5 + x.max()], **options)[0]


def _scan(sd, x, **options):
    return sd.scan(lambda sd, c, r: ([sd.math.tanh(c[0] * r[0])], [c[0]]), [np.ones(3)], [x], **options)[1][0]


def _halved(sd, carries):
    return [sd.math.sin(carries[0]) / 2]


def _invoked(sd, x):
    function = SameDiff.create("numpy")
    v = function.placeHolder("v", DOUBLE, -1, -1)
    kept = function.nn.dropout(function.nn.softmax(v.reshape(v.getShape()[1], -1)), 0.5)
    kept[kept > 0].norm2()
    sd.putSubFunction("f", function)
    return sd.invoke(InvokeParams("f", [x]))[0] + sd.invoke(InvokeParams("f", [x[:1]]))[0]


MODELS = {
    "while": _loop,
    "checkpointed while": lambda sd, x: _loop(sd, x, checkpoint=True),
    "scan": _scan,
    "checkpointed scan": lambda sd, x: _scan(sd, x, checkpoint=True, reverse=True),
    "mapped while": lambda sd, x: sd.vmap(lambda sd, rows: [_loop(sd, rows[0])], x)[0],
    "rows of a carry": lambda sd, x: sd.scan(lambda _, c, i: ([c[0].at[i[0]].add(c[0][0] ** 2)], []), [x], [[0, 2]])[0][
        0
    ],
    "mask in a branch": lambda sd, x: sd.ifCond(x.sum() > 0, lambda _: x[x > 0].prod(), lambda _: x[7, 0]),
    "mask in a condition": lambda sd, x: sd.whileLoop([x], lambda _, v: v[0][v[0] > 0.2].sum() > 1, _halved)[0],
    "mask in a scan": lambda sd, x: sd.scan(lambda _, c, r: ([c[0] * r[0][r[0] > 0].prod()], []), [1.0], [x])[0][0],
    "jacobian of a mask": lambda sd, x: sd.jacobian(sd.math.sin(x[x > 0]), x),
    "jacobian of a loop": lambda sd, x: sd.jacobian(_loop(sd, x) * x[0], x),
    "solve": lambda sd, x: sd.linalg.solve(x @ x.T + sd.linalg.diag(x[:, 0] + 9), x),
    "jacobian": lambda sd, x: sd.jacobian(sd.nn.softmax(x), x),
    "running product": lambda sd, x: sd.cumprod(x, False, False, 0),
    "function": _invoked,
}


@pytest.mark.parametrize("model", MODELS)
def test_control_flow_before_and_after_differentiating(x, model):
    sd = x.getSameDiff()
    (MODELS[model](sd, x) ** 2).sum().rename("order0")
    for order in (1, 2):
        twin = round_trip(sd)
        for graph in (sd, twin):
            (graph.gradients(f"order{order - 1}", "x")[0] ** 2).sum().rename(f"order{order}")
        assert_same_values(twin, sd, X, [f"order{order}"], training=True)
    assert_same_values(round_trip(sd), sd, X, ["order0", "order1", "order2"], training=True)


def test_stored_slices_take_empty_inputs(sd):
    x = sd.placeHolder("x", DOUBLE, -1, 3)
    sd.gradients([x[1:], x[::-2], x[-3:, 1], sd.cumprod(x, True, True, 0), _scan(sd, x, checkpoint=True)], x)
    twin = round_trip(sd)
    for rows in (0, 1, 5):
        assert_same_values(twin, sd, {"x": X["x"][:rows]}, ["x-grad"])


def test_ops_keep_their_stable_gradients(x):
    x.getSameDiff().nn.softplus("y", x)
    twin = round_trip(x.getSameDiff())
    np.testing.assert_equal(twin.gradients("y", "x")[0].eval({"x": [[-1000, 0, 1000]]}), [[0, 0.5, 1]])


def test_a_plain_model_is_stored_as_its_calls(x):
    sd = x.getSameDiff()
    sd.nn.softmax(sd.math.tanh(x[:, 1:]).reshape(x.getShape()[0], -1)).sum()
    (graph,) = unpacked(saved(sd))[0]["graphs"]
    assert graph["bodies"] == []
    assert [node["op"]["name"] for node in graph["nodes"]][1:] == [
        "math.tanh",
        "sd.reshape",
        "nn.softmax",
        "reduce_sum",
    ]


def test_editing(x):
    sd = x.getSameDiff()
    Sum(sd, ScalarAdd(sd, sd.nn.softmax(x, 1), 1.0).outputVariable(), 0).outputVariable().rename("y")
    sd.reshape(x, sd.constant("shape", [-1]))
    twin = round_trip(sd)
    for graph in (sd, twin):
        softmax, add, total = graph.ops()[:3]
        add.setScalar(5.0)
        total.setDimensions(1)
        softmax.replaceArg(0, graph.getVariable("x") * 2)
        graph.placeHolder("other", DOUBLE, -1)
        assert add.dimensions() == add.extraArgs() == ()
        with pytest.raises(GraphError, match="axes or sizes"):
            graph.getVariable("shape").setArray([3])
        graph.remove("shape")
    assert saved(twin).count(b"other") == 1
    assert twin.summary() == sd.summary()
    assert_same_values(round_trip(twin), sd, X, ["y"])


def test_later_random_ops_and_weights_draw_alike(x):
    sd = x.getSameDiff()
    sd.random.uniform(0, 1, DOUBLE, 3).eval()
    twin = round_trip(sd)
    for graph in (sd, twin):
        graph.random.uniform(0, 1, DOUBLE, 3) + graph.var(everything.XavierInitScheme(), DOUBLE, 3)
    assert_same_values(twin, sd, {})


def test_a_measured_size_can_be_used_by_later_ops(x):
    sd = x.getSameDiff()
    x[x > 0].rename("kept")
    twin = round_trip(sd)
    ones = twin.fill(twin.getVariable("kept").getShape(), DOUBLE, 1)
    assert ones.eval(X).shape == ((X["x"] > 0).sum(),)


def test_a_gradient_outlives_its_op(x):
    sd = x.getSameDiff()
    y = sd.math.sin("y", x)
    sd.identity("copy", x).getCreator().forward = y.getCreator()
    sd.remove(y)
    assert round_trip(sd).toGraphviz().source == sd.toGraphviz().source


def test_functions_go_on_sharing_their_weights():
    twin = round_trip(everything.build())
    twin.getVariable("scaled/gain").setArray([1, 2, 3])
    assert twin.getFunction("scaled").getArrForVarName("gain").tolist() == [1, 2, 3]
    count = len(twin.trainableVariables())
    twin.invoke(InvokeParams("scaled", ["x"]))
    assert len(twin.trainableVariables()) == count


def test_graphs_that_store_each_other_and_the_gradient_graph(x):
    sd, other = x.getSameDiff(), SameDiff.create("numpy")
    sd.putSubFunction("other", other)
    other.putSubFunction("first", sd)
    (x * sd.var("w", np.ones(3))).sum()
    twin = round_trip(sd)
    assert twin.getFunction("other").getFunction("first") is twin
    gradient = sd.grad("w").getSameDiff()
    assert_same_values(round_trip(gradient), gradient, X)


def test_a_long_chain_needs_no_recursion_and_shares_bodies(x):
    sd, y = x.getSameDiff(), x
    for _ in range(10_000):
        y = sd.math.sin(y)
    sd.gradients(y, x)
    assert len(sd.ops()) > 20_000 > sys.getrecursionlimit()
    data = saved(sd)
    assert len(unpacked(data)[0]["graphs"][0]["bodies"]) == 1
    assert [each.name() for each in loaded(data).variables()] == [each.name() for each in sd.variables()]


def test_saving_inside_a_body_is_refused(x):
    with pytest.raises(GraphError, match="inside a body"):
        x.getSameDiff().vmap(lambda sd, rows: saved(sd), x)


def test_own_ops_keep_their_settings(x):
    sd = x.getSameDiff()
    Power(sd, x, 2, **NOTES)
    notes = round_trip(sd).ops()[0]._notes
    assert repr(notes) == repr(NOTES)


def test_an_own_op_may_hold_its_inputs_and_read_outer_variables(x):
    sd = x.getSameDiff()
    outer = sd.var("outer", 2.0)

    class Holding(Composite):
        def __init__(self, sd, x):
            super().__init__(sd, x)
            self.x = x

        def opName(self):
            return "saved_holding"

        def formula(self, x):
            return x * outer

    Holding(sd, x)
    twin = round_trip(sd)
    assert twin.ops()[0].x is twin.getVariable("x")
    np.testing.assert_equal(twin.calculateGradients(X), sd.calculateGradients(X))


def test_an_own_method(x):
    class SavedExtras(Namespace):
        @op("saved_twice")
        def twice(self, x: "SDVariable") -> "SDVariable":  # noqa: F821
            return x * 2

    SavedExtras(x.graph).twice(x)
    assert_same_values(round_trip(x.getSameDiff()), x.getSameDiff(), X)


def test_a_subclass_is_not_taken_for_its_parent(x):
    class Doubled(Shift):
        def formula(self, x):
            return super().formula(x) * 2

    sd = x.getSameDiff()
    Doubled(sd, x, 1.0)
    Shift(sd, x, 1.0)
    assert [type(each) for each in round_trip(sd).ops()] == [Doubled, Shift]


def test_a_redefined_class_is_taken_at_its_latest(x):
    def define(factor):
        members = {"opName": lambda _: "saved_redefined", "formula": lambda _, x: x * factor}
        return type("Redefined", (Composite,), members)

    define(1)(x.getSameDiff(), x)
    data, latest = saved(x.getSameDiff()), define(2)
    assert type(loaded(data).ops()[0]) is latest


def test_a_missing_class_is_named(x):
    Power(x.getSameDiff(), x, 2)
    document, tensors = unpacked(saved(x.getSameDiff()))
    next(op_records(document)).update(name="this.s", class_name="Zen")
    with pytest.raises(FormatError, match=r"own op 'this\.s'.*class Zen"):
        loaded(packed(document, tensors))
    assert "this" not in sys.modules


@pytest.mark.parametrize("value", [len, object(), np.array(["a"]), DifferentialFunction, 1j], ids=lambda v: type(v))
def test_a_setting_that_cannot_be_saved(x, tmp_path, value):
    Power(x.getSameDiff(), x, 2, odd=value)
    with pytest.raises(FormatError, match=r"cannot save saved_power.*test_graphs.py.*'_notes'"):
        x.getSameDiff().save(tmp_path / "model")
    assert list(tmp_path.iterdir()) == []
