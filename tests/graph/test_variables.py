"""Making variables of each kind, naming them, finding them and removing them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import samediff
from samediff import (
    ArgumentError,
    ConstantInitScheme,
    DataType,
    DataTypeError,
    GraphError,
    IdentityInitScheme,
    OneInitScheme,
    SameDiff,
    ShapeError,
    VariableType,
    XavierInitScheme,
    ZeroInitScheme,
)


@pytest.fixture
def sd():
    """Nothing here depends on the backend."""
    return SameDiff.create("numpy", seed=0)


def names(variables):
    return [variable.name() for variable in variables]


@pytest.mark.parametrize(
    ("make", "name", "kind", "value"),
    [
        (lambda sd: sd.var("v", np.ones(2)), "v", "VARIABLE", np.ones(2)),
        (lambda sd: sd.var(np.int16([1, 2])), "sd_var", "VARIABLE", np.int16([1, 2])),
        (lambda sd: sd.var(None, [1.5]), "sd_var", "VARIABLE", np.array([1.5])),
        (lambda sd: sd.var(np.ones(2), name="v"), "v", "VARIABLE", np.ones(2)),
        (lambda sd: sd.var("v", 2.5), "v", "VARIABLE", np.array(2.5)),
        (lambda sd: sd.var("v", 2, 3), "v", "VARIABLE", np.zeros((2, 3), np.float32)),
        (lambda sd: sd.var("v", 2), "v", "VARIABLE", np.zeros(2, np.float32)),
        (lambda sd: sd.var("v", DataType.DOUBLE), "v", "VARIABLE", np.zeros(())),
        (lambda sd: sd.var(DataType.INT, 2), "sd_var", "VARIABLE", np.zeros(2, np.int32)),
        (lambda sd: sd.var("v", "float64", (2, 3)), "v", "VARIABLE", np.zeros((2, 3))),
        (lambda sd: sd.var("v", ZeroInitScheme("c"), np.float64, 2), "v", "VARIABLE", np.zeros(2)),
        (lambda sd: sd.var("v", OneInitScheme(), 2), "v", "VARIABLE", np.ones(2, np.float32)),
        (lambda sd: sd.var("v", ConstantInitScheme("f", 0.1), "DOUBLE", 2), "v", "VARIABLE", np.full(2, 0.1)),
        (lambda sd: sd.var("v", IdentityInitScheme(), DataType.DOUBLE, 3, 3), "v", "VARIABLE", np.eye(3)),
        (lambda sd: sd.scalar("v", 2.5), "v", "VARIABLE", np.array(2.5)),
        (lambda sd: sd.scalar("v", DataType.FLOAT, 2), "v", "VARIABLE", np.array(2, np.float32)),
        (lambda sd: sd.constant(2.5), "sd_var", "CONSTANT", np.array(2.5)),
        (lambda sd: sd.constant("c", 2), "c", "CONSTANT", np.array(2, np.int32)),
        (lambda sd: sd.constant("c", 2**40), "c", "CONSTANT", np.array(2**40)),
        (lambda sd: sd.constant("c", True), "c", "CONSTANT", np.array(True)),
        (lambda sd: sd.constant("c", DataType.HALF, [1, 2]), "c", "CONSTANT", np.float16([1, 2])),
        (lambda sd: sd.constant("c", np.zeros((0, 2))), "c", "CONSTANT", np.zeros((0, 2))),
        (lambda sd: sd.zero("c", 2), "c", "CONSTANT", np.zeros(2, np.float32)),
        (lambda sd: sd.one("c", DataType.LONG, 2, 1), "c", "CONSTANT", np.ones((2, 1), np.int64)),
    ],
)
def test_constructor_forms(sd, make, name, kind, value):
    variable = make(sd)
    assert (variable.name(), variable.getVariableType()) == (name, VariableType[kind])
    assert (variable.getShape(), variable.dataType().numpy) == (value.shape, value.dtype)
    assert_array_equal(variable.getArr(), value, strict=True)
    assert_array_equal(variable.eval(), value, strict=True)


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda sd: sd.var("v", DataType.FLOAT, -1, 3), ShapeError),
        (lambda sd: sd.var("v", DataType.FLOAT, 0), ShapeError),
        (lambda sd: sd.var("v", XavierInitScheme(), DataType.FLOAT, "batch", 3), ArgumentError),
        (lambda sd: sd.var("v", XavierInitScheme(), DataType.INT, 3), DataTypeError),
        (lambda sd: sd.var("v", XavierInitScheme, DataType.FLOAT, 3), DataTypeError),
        (lambda sd: sd.var("v", IdentityInitScheme(), 2, 3), ShapeError),
        (lambda sd: sd.var("v", np.array(["a"])), DataTypeError),
        (lambda sd: sd.var("v", np.ones(2, complex)), DataTypeError),
        (lambda sd: sd.var("", np.ones(2)), ArgumentError),
        (lambda sd: sd.constant("c"), ArgumentError),
        (lambda sd: sd.constant("c", DataType.INT, 2.5), DataTypeError),
        (lambda sd: sd.scalar("v", [1.0, 2.0]), ShapeError),
        (lambda sd: sd.placeHolder("x", "real", 3), DataTypeError),
        (lambda sd: sd.placeHolder("x", 3, 3), DataTypeError),
        (lambda sd: sd.placeHolder("x", DataType.FLOAT, -2), ShapeError),
        (lambda sd: sd.placeHolder("x", DataType.FLOAT, 2.5), ArgumentError),
        (lambda sd: sd.placeHolder(3, DataType.FLOAT), ArgumentError),
    ],
)
def test_bad_constructor_calls(sd, make, error):
    with pytest.raises(error):
        make(sd)
    assert sd.variables() == []


def test_what_each_kind_says_of_itself(sd):
    x, w, c = sd.placeHolder("x", "float32", [2, 3]), sd.var("w", 3), sd.constant("c", 1)
    y = x * w
    assert repr(x) == 'SDVariable(name="x",variableType=PLACEHOLDER,dtype=FLOAT,shape=[2, 3])'
    assert repr(w) == 'SDVariable(name="w",variableType=VARIABLE,dtype=FLOAT)'
    assert repr(sd) == "SameDiff(nVars=4,nOps=1)"
    assert (y.getVariableType(), y.getShape(), y.getSameDiff()) == (VariableType.ARRAY, (2, 3), sd)
    assert (x.placeholderShape(), w.placeholderShape(), x.getCreator()) == ((2, 3), None, None)
    assert (x.getArr(), y.getArr()) == (None, None)
    assert (sd.placeHolders(), sd.constants(), sd.trainableVariables(), sd.inputs()) == ([x], [c], [w], ["x"])
    for call in (lambda: y.getArr(True), lambda: y.setArray(np.ones((2, 3)))):
        with pytest.raises(GraphError, match="multiply"):
            call()


def test_look_up_by_name_or_by_variable(sd):
    b, a = sd.var("b", 2), sd.var("a", 2)
    y = sd.math.add("y", b, a)
    op = y.getCreator()
    assert (sd.variables(), sd.variableMap(), sd.ops()) == ([b, a, y], {"b": b, "a": a, "y": y}, [op])
    for key in ("y", y):
        assert (sd.getVariable(key), sd.hasVariable(key), sd.getVariableOutputOp(key)) == (y, True, op)
    for key in ("z", SameDiff.create("numpy").var("a", 2)):
        assert (sd.getVariable(key), sd.hasVariable(key)) == (None, False)
    assert (sd.getOpById("add"), sd.opExists("add"), sd.opExists("y")) == (op, True, False)
    assert (sd.getInputsForOp(op), sd.getOutputsForOp(op), sd.numElements()) == (["b", "a"], ["y"], 6)
    assert sd.outputs() is None
    sd.setOutputs(y, "a")
    assert sd.outputs() == ["y", "a"]


def test_set_array_casts_and_checks(sd):
    w = sd.var("w", DataType.INT, 2)
    sd.associateArrayWithVariable([1.0, 2.0], "w")
    for bad, error in [([1, 2, 3], ShapeError), (1, ShapeError), ([0.5, 1], DataTypeError)]:
        with pytest.raises(error, match="'w'"):
            w.setArray(bad)
    assert_array_equal(sd.getArrForVarName("w"), np.int32([1, 2]), strict=True)


@pytest.mark.parametrize(
    ("scheme", "variance"),
    [
        ("Xavier", lambda fan_in, fan_out: 2 / (fan_in + fan_out)),
        ("XavierFanIn", lambda fan_in, fan_out: 1 / fan_in),
        ("Relu", lambda fan_in, fan_out: 2 / fan_in),
        ("Uniform", lambda fan_in, fan_out: 1 / fan_in / 3),
        ("XavierUniform", lambda fan_in, fan_out: 6 / (fan_in + fan_out) / 3),
        ("ReluUniform", lambda fan_in, fan_out: 6 / fan_in / 3),
    ],
)
def test_schemes_have_their_variance(sd, scheme, variance):
    make = getattr(samediff, f"{scheme}InitScheme")
    for instance, shape, fans in [
        (make(), (100, 300), (100, 300)),
        (make(), (3, 3, 40, 80), (360, 720)),
        (make("c", 5, 7), (100, 300), (5, 7)),
        (make(fanIn=5), (100, 300), (5, 300)),
    ]:
        values = sd.var(instance, DataType.DOUBLE, *shape).getArr() / np.sqrt(variance(*fans))
        assert abs(values.mean()) < 0.03
        assert abs(values.var() - 1) < 0.04
        assert (abs(values).max() <= np.sqrt(3)) == ("Uniform" in scheme)


def test_the_seed_decides_the_first_values():
    def draw(seed):
        sd = SameDiff.create("numpy", seed)
        return [sd.var(XavierInitScheme(), DataType.DOUBLE, 3).getArr() for _ in range(2)]

    assert_array_equal(draw(1), draw(1))
    assert len(np.unique([draw(1), draw(2), draw(None), draw(None)])) == 24


def test_automatic_names_are_the_first_free_ones(sd):
    x = sd.var(np.eye(2))
    sd.var("add_2", 1)
    made = [x + 1, x + x, x + x, x + x, x * x, x @ x, *sd.unstack(x, 0), sd.constant(1)]
    expected = ["add_scalar", "add", "add_1", "add_3", "multiply", "matmul", "unstack", "unstack:1", "sd_var_1"]
    assert names(made) == expected
    sd.remove("add", "add_1")
    assert names([x + x, x + x, x + x]) == ["add", "add_1", "add_4"]


def test_a_name_comes_first_or_as_a_keyword(sd):
    x = sd.var("x", np.eye(2))
    made = [sd.nn.softmax("a", x), sd.nn.softmax(x, name="b"), x.mul("c", x), x.sum(0, name="d"), x.castTo("e", "INT")]
    assert names([*made, *sd.unstack(["f", "g"], x, 0), x.mul(None, x)]) == [*"abcdefg", "multiply_1"]
    assert made[2].getCreator().getOwnName() == "multiply"


@pytest.mark.parametrize(
    "make",
    [
        lambda sd, x: sd.var("x", 1),
        lambda sd, x: sd.constant("x", 1),
        lambda sd, x: sd.placeHolder("x", DataType.FLOAT),
        lambda sd, x: x.add("x", np.ones(2)),
        lambda sd, x: sd.unstack(["first", "x"], x, 0),
        lambda sd, x: sd.renameVariable("other", "x"),
    ],
)
def test_a_used_name_is_an_error_that_suggests_remove(sd, make):
    x, other = sd.var("x", 2), sd.var("other", 2)
    with pytest.raises(GraphError, match=r"sd\.remove\('x'\)"):
        make(sd, x)
    assert (sd.variableMap(), sd.ops()) == ({"x": x, "other": other}, [])


def test_a_scope_applies_to_every_kind(sd):
    with sd.withNameScope("a") as outer:
        x = sd.placeHolder("x", DataType.FLOAT)
        with sd.withNameScope("b"):
            assert sd.currentNameScope() == "a/b"
            inner = [sd.var("w", 1), sd.constant("c", 1), sd.zero("z"), sd.scalar(1.0), x + x, x.neg("n")]
    with sd.withNameScope("ab"):
        sibling = x + x
    assert names([x, *inner, sibling]) == [
        "a/x",
        *(f"a/b/{n}" for n in ["w", "c", "z", "sd_var", "add", "n"]),
        "ab/add",
    ]
    assert sd.getVariablesInScope("a") == sd.getVariablesInScope(outer) == [x, *inner]
    assert [op.getOwnName() for op in sd.getOpsInScope("a")] == ["a/b/add", "a/b/neg"]
    assert sd.currentNameScope() is None


def test_scopes_close_in_order(sd):
    outer, inner = sd.withNameScope("a"), sd.withNameScope("b")
    with pytest.raises(GraphError, match="innermost"):
        outer.close()
    assert sd.var("w", 1).rename("exact").name() == "exact"
    inner.close()
    outer.close()
    assert sd.currentNameScope() is None


def test_an_error_inside_a_scope_ends_it_and_those_left_open(sd):
    with pytest.raises(ShapeError), sd.withNameScope("a"):
        sd.withNameScope("b")
        sd.var("w", -1)
    assert sd.currentNameScope() is None


def test_remove_takes_all_that_depends_on_a_variable(sd):
    x, w = sd.var("x", np.ones(2)), sd.var("w", np.ones(2))
    kept = x * 2
    first, second = sd.unstack(kept + w, 0)
    sd.setOutputs(kept, (second * 3).markAsLoss())
    sd.remove(first)
    assert (names(sd.variables()), sd.getLossVariables()) == (["x", "w", "mul_scalar", "add"], [])
    sd.remove(["w"])
    assert (sd.variables(), sd.ops(), sd.outputs()) == ([x, kept], [kept.getCreator()], ["mul_scalar"])
    for use in (w.eval, lambda: x + w, lambda: w.setArray([1, 1]), lambda: w.rename("v"), lambda: sd.remove(x, w)):
        with pytest.raises(GraphError, match="'w' has been removed"):
            use()
    assert_array_equal((kept + sd.var("w", np.ones(2))).eval(), [3, 3])


def test_a_removed_op_cannot_be_altered(sd):
    x = sd.var("x", np.ones(2))
    y = x * 2
    sd.remove(y)
    with pytest.raises(GraphError, match="removed"):
        y.getCreator().replaceArg(0, x)


def test_the_backend_comes_from_the_argument_then_the_environment(monkeypatch):
    monkeypatch.delenv("SAMEDIFF_BACKEND", raising=False)
    assert SameDiff.create().backend == "cpu"
    monkeypatch.setenv("SAMEDIFF_BACKEND", "numpy")
    assert (SameDiff.create().backend, SameDiff.create("cpu").backend) == ("numpy", "cpu")
    with pytest.raises(GraphError, match=r"'abacus'.*numpy"):
        SameDiff.create("abacus")
