"""The op classes: their names, constructors, settings and accessors. The table checks their values."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance

from samediff import (
    ArgumentError,
    DataType,
    DataTypeError,
    GraphError,
    NoOpNameFoundException,
    OpType,
    OutOfRangeError,
    SameDiff,
    ShapeError,
    UnknownNameError,
    ops,
)
from samediff.ops import Dot, ScalarMin, SquaredNorm, StandardDeviation
from tests.ops.cases.rows import MATRIX as X
from tests.ops.cases.rows import OTHER as Y
from tests.ops.cases.rows import WHOLE
from tests.ops.cases.table import CASES

# Class, opName, opNum, and the names in ONNX and TensorFlow, as in Java. A dash is a name that the op lacks.
NAMES = {
    (OpType.SCALAR, ops.BaseScalarOp): """
        ScalarAdd add_scalar 0 - -
        ScalarSubtraction sub_scalar 1 - -
        ScalarMultiplication mul_scalar 2 - -
        ScalarDivision div_scalar 3 DivScalar DivScalar
        ScalarReverseDivision rdiv_scalar 4 RDiv RDiv
        ScalarReverseSubtraction rsub_scalar 5 - -
        ScalarMax max_scalar 6 - -
        ScalarMin scalar_min 13 - -
        ScalarSet set_scalar 14 - -
        ScalarSetValue setvalorless_scalar 14 - -
        ScalarRemainder remainder_scalar 17 - -
        ScalarFMod fmod_scalar 18 - -
        Pow pow 31 Pow Pow
        PowDerivative _powderivative 32 - -
        LeakyReLU leakyrelu 35 LeakyRelu LeakyRelu
        ReplaceNans replace_nans 37 - -
        LogX log_x 38 - -
        RectifiedLinear relu 39 Relu Relu
        Relu6 relu6 40 - Relu6
        Step step 41 - -""",
    (OpType.SCALAR_BOOL, ops.BaseScalarBoolOp): """
        ScalarEquals equals_scalar 0 - -
        ScalarGreaterThan greaterthan_scalar 1 - -
        ScalarLessThan lessthan_scalar 2 Less -
        ScalarEps eps_scalar 3 ScalarEps -
        ScalarGreaterThanOrEqual greaterthanorequal_scalar 4 - -
        ScalarNotEquals notequals_scalar 6 - -
        ScalarAnd and_scalar 7 AndScalar -
        ScalarOr or_scalar 8 OrScalar -
        ScalarXor xor_scalar 9 Xor_scalar -
        ScalarNot not_scalar 10 NotScalar -
        ScalarLessThanOrEqual lessthanorequal_scalar 11 - -""",
    (OpType.REDUCE_FLOAT, ops.BaseReduceFloatOp): """
        Mean reduce_mean 0 ReduceMean Mean
        AMean amean 1 - -
        Norm1 reduce_norm1 2 - -
        Norm2 reduce_norm2 3 Norm -
        NormMax reduce_normmax 4 - -
        SquaredNorm reduce_sqnorm 7 - -
        Entropy entropy 8 - -
        LogEntropy logentropy 9 - -
        ShannonEntropy shannonentropy 10 - entropy_shannon""",
    (OpType.REDUCE_SAME, ops.BaseReduceSameOp): """
        Sum reduce_sum 0 Sum Sum
        Max reduce_max 1 ReduceMax Max
        Min reduce_min 2 ReduceMin Min
        Prod reduce_prod 3 ReduceProd Prod
        ASum asum 4 - -
        AMax amax 5 - -
        AMin amin 6 - -""",
    (OpType.REDUCE3, ops.BaseReduce3Op): """
        ManhattanDistance manhattan 0 - -
        EuclideanDistance euclidean 1 - -
        CosineSimilarity cosinesimilarity 2 - -
        Dot dot 3 - -
        EqualsWithEps equals_with_eps 4 - -
        CosineDistance cosinedistance 5 - -
        JaccardDistance jaccarddistance 6 - -
        HammingDistance hammingdistance 7 - -""",
    (OpType.VARIANCE, ops.Variance): "Variance var 0 - -",
    (OpType.SUMMARYSTATS, ops.Variance): "StandardDeviation std 1 - -",
}
LINES = [(*family, *line.split()) for family, text in NAMES.items() for line in text.strip().splitlines()]


@pytest.fixture
def graph():
    """A graph for the tests that no backend has a part in."""
    return SameDiff.create("numpy")


@pytest.mark.parametrize(
    ("family", "base", "kind", "name", "number", "onnx", "tensorflow"), LINES, ids=[line[2] for line in LINES]
)
def test_names_and_numbers(family, base, kind, name, number, onnx, tensorflow):
    op = getattr(ops, kind)()
    assert isinstance(op, base) and isinstance(op, ops.BaseOp) and isinstance(op, ops.DifferentialFunction)
    assert (op.opName(), str(op), op.opNum(), op.getNumOutputs()) == (name, name, int(number), 1)
    assert op.opType() is op.getOpType() is family
    for one, several, expected in [
        (op.onnxName, op.onnxNames, onnx),
        (op.tensorflowName, op.tensorflowNames, tensorflow),
    ]:
        if expected == "-":
            with pytest.raises(NoOpNameFoundException, match=name):
                one()
        else:
            assert (one(), several()) == (expected, [expected])


SQUARES, KEPT_SQUARES = (X**2).sum(1), (X**2).sum(1, keepdims=True)
DOTS, KEPT_DOTS = (X * Y).sum(1), (X * Y).sum(1, keepdims=True)
DISTANCES = np.linalg.norm(X - Y, axis=1)
LEAKY = np.where(X < 0, 0.01 * X, X)

# In these calls `z` is an array that fits the result, and `axes` is a variable that holds [1].
FORMS = {
    "ScalarMin(sd, x, 0.5)": np.minimum(X, 0.5),
    "ScalarMin(sd, x, scalar=np.float32(0.5))": np.minimum(X, 0.5),
    "ScalarAdd(sd, x, 2, True)": X + 2,
    "ScalarAdd(sd, x, 2, [1.0])": X + 2,
    "ScalarSetValue(sd, x, 2, False, [1.0])": np.full_like(X, 2),
    "Pow(sd, x, True, 3)": X**3,
    "LeakyReLU(sd, x)": LEAKY,
    "ScalarLessThan(sd, x, 0.5, False)": X < 0.5,
    "ScalarMin(X, 0.5)": np.minimum(X, 0.5),
    "ScalarMin(X.tolist(), np.array(0.5))": np.minimum(X, 0.5),
    "ScalarMin(X, 0.5, z=z)": np.minimum(X, 0.5),
    "ScalarMin(x=X, scalar=0.5, z=z)": np.minimum(X, 0.5),
    "ScalarMin(X, None, z, 0.5)": np.minimum(X, 0.5),
    "ScalarMin(X, None, None, 0.5)": np.minimum(X, 0.5),
    "ScalarMin(X, np.array(1.0), z, 0.5)": np.minimum(X, 1),
    "ScalarMin(X, z, np.array(0.5))": np.minimum(X, 0.5),
    "ScalarMin(np.array(2.0), np.array(0.5))": np.array(0.5),
    "ScalarAdd(X)": X,
    "ScalarMultiplication(X)": X * 0,
    "ScalarReverseSubtraction(X, z, 2)": 2 - X,
    "LeakyReLU(X)": LEAKY,
    "LeakyReLU(X, z)": LEAKY,
    "Step(X, z, 1)": (X > 1) * 1.0,
    "ScalarLessThan(X, z, 0.5)": X < 0.5,
    "ScalarXor(X > 0, True)": X <= 0,
    "SquaredNorm(sd, x)": (X**2).sum(),
    "SquaredNorm(sd, x, None)": (X**2).sum(),
    "SquaredNorm(sd, x, [2147483647])": (X**2).sum(),
    "SquaredNorm(sd, x, [1])": SQUARES,
    "SquaredNorm(sd, x, np.array([1]))": SQUARES,
    "SquaredNorm(sd, x, dimensions=-1)": SQUARES,
    "SquaredNorm(sd, x, True)": (X**2).sum(keepdims=True),
    "SquaredNorm(sd, x, True, 1)": KEPT_SQUARES,
    "SquaredNorm(sd, x, [1], True)": KEPT_SQUARES,
    "SquaredNorm(sd, x, 1, keepDims=True)": KEPT_SQUARES,
    "SquaredNorm(sd, x, axes)": SQUARES,
    "SquaredNorm(sd, x, axes, True)": KEPT_SQUARES,
    "SquaredNorm(X)": (X**2).sum(),
    "SquaredNorm(X, 0, 1)": (X**2).sum(),
    "SquaredNorm(X, z, 1)": SQUARES,
    "SquaredNorm(X, None, 1)": SQUARES,
    "SquaredNorm(X, True, 1)": KEPT_SQUARES,
    "SquaredNorm(X, z, True, 1)": KEPT_SQUARES,
    "SquaredNorm(X, None, z, 1)": SQUARES,
    "SquaredNorm(X, None, z, True, [1])": KEPT_SQUARES,
    "SquaredNorm(X, [1], True)": KEPT_SQUARES,
    "AMean(X, 1)": abs(X).mean(1),
    "EuclideanDistance(sd, x, y, 1)": DISTANCES,
    "EuclideanDistance(sd, x, y, axes)": DISTANCES,
    "EuclideanDistance(sd, x, y, True, False, [1])": DISTANCES[:, None],
    "EuclideanDistance(X, Y, 1)": DISTANCES,
    "EuclideanDistance(X, Y, z, 1)": DISTANCES,
    "EuclideanDistance(X, Y[0], 1)": np.linalg.norm(X - Y[0], axis=1),
    "EuclideanDistance(X, Y[:1], 1)": np.linalg.norm(X - Y[0], axis=1),
    "EuclideanDistance(X, Y, True, 1)": distance.cdist(X, Y),
    "EuclideanDistance(X, Y[:2], z, True, 1)": distance.cdist(X, Y[:2]),
    "EuclideanDistance(X, Y, True, False, 1)": DISTANCES[:, None],
    "EuclideanDistance(X, Y, z, False, True, 0)": distance.cdist(X.T, Y.T),
    "Dot(sd, x, y)": (X * Y).sum(),
    "Dot(sd, x, y, 1)": DOTS,
    "Dot(sd, x, y, 1, keepDims=True)": KEPT_DOTS,
    "Dot(X, Y, 1)": DOTS,
    "Dot(X, Y, z, 1)": DOTS,
    "Dot(X, Y, True, 1)": X @ Y.T,
    "Dot(X, Y, True, 1, z=z)": X @ Y.T,
    "Dot(X, Y, z, True, 1)": KEPT_DOTS,
    "Dot(X, Y, None, True, 1)": KEPT_DOTS,
    "Dot(X, Y, z, True, False, 1)": DOTS,
    "Dot(X, Y, None, False, True, 1)": KEPT_DOTS,
    "EqualsWithEps(sd, x, y, [1], 1.0)": (abs(X - Y) > 1).sum(1, float),
    "EqualsWithEps(X, Y, np.float32(1), 1)": (abs(X - Y) > 1).sum(1, float),
    "EqualsWithEps(X, Y, z, 1.0, 0)": (abs(X - Y) > 1).sum(0, float),
    "EqualsWithEps(X, X + [0, 1e-6, 1e-4, 1], z)": np.array(6.0),
    "StandardDeviation(sd, x, False, True, [1])": X.std(1, keepdims=True),
    "StandardDeviation(sd, x, 1)": X.std(1, ddof=1),
    "StandardDeviation(sd, x, 1, biasCorrected=False, keepDims=True)": X.std(1, keepdims=True),
    "StandardDeviation(X)": X.std(ddof=1),
    "StandardDeviation(X, 1)": X.std(1, ddof=1),
    "StandardDeviation(X, False, 1)": X.std(1),
    "StandardDeviation(X, True, True, 1)": X.std(1, ddof=1, keepdims=True),
    "StandardDeviation(X, z, False, 0)": X.std(0),
    "StandardDeviation(X, z, False, True, [1])": X.std(1, keepdims=True),
    "Variance(sd, x, False, True, [1], 0.5, 0.25)": X.var(1, keepdims=True),
    "Variance(X, 0.5, 0.25, 1)": X.var(1, ddof=1),
}


@pytest.mark.parametrize("form", FORMS)
def test_constructor_forms(graph, form):
    expected, x = np.asarray(FORMS[form]), X.copy()
    z = np.empty_like(expected)
    variables = {"x": graph.var("x", X), "y": graph.var("y", Y), "axes": graph.constant([1])}
    op = eval(form, {**vars(ops), **variables, "sd": graph, "X": x, "Y": Y, "z": z, "np": np})
    in_graph = "(sd" in form
    result = op.outputVariable().eval() if in_graph else op.exec()
    assert_allclose(result, expected, 1e-12, strict=True)
    assert op.calculateOutputShape() == [(expected.shape, DataType.of(expected.dtype))]
    assert graph.ops() == ([op] if in_graph else [])
    assert (result is z) == (" z" in form)
    assert_array_equal(x, X)


def test_x_y_and_z():
    op = Dot(X, Y, 1)
    assert op.x() is op.getInputArgument(0) is X and op.y() is op.getInputArgument(1) is Y and op.z() is None
    first = op.exec()
    assert op.z() is first and op.toCustomOp() is op
    op.setX(Y)
    assert_allclose(op.exec(), (Y * Y).sum(1))
    assert_allclose(first, DOTS)
    z = np.empty(3)
    op.setY(X)
    op.setZ(z)
    assert op.exec() is z
    assert_allclose(z, DOTS)
    op.clearArrays()
    assert op.x() is op.y() is op.z() is None
    with pytest.raises(GraphError, match="setX"):
        op.exec()


def test_an_empty_op_runs_once_it_has_arrays():
    op = StandardDeviation(False)
    op.setX(X)
    op.setDimensions(1)
    assert_allclose(op.exec(), X.std(1))


def test_exec_reads_the_arrays_as_they_are_when_it_runs():
    x = np.zeros(2)
    op = SquaredNorm(x)
    x[:] = 3
    assert op.exec() == 18


def test_an_op_of_a_graph_runs_eagerly_on_stored_inputs(graph):
    op = SquaredNorm(graph, graph.var("x", X), 1)
    assert_array_equal(op.x(), X)
    assert op.y() is None
    assert_allclose(op.exec(), SQUARES)


def test_writing_over_the_input_must_be_asked_for():
    x, y = X.copy(), X.copy()
    assert ScalarMin(x, 0.5, z=x).exec() is x and ScalarMin(y, 0.5, inPlace=True).exec() is y
    assert_array_equal([x, y], [np.minimum(X, 0.5)] * 2)


def test_in_place_is_recorded_but_changes_nothing_in_a_graph(graph):
    x = graph.var("x", X)
    op = ops.ScalarAdd(graph, x, 2, True, [1.0])
    assert (op.inPlace, op.extraArgs(), ops.ScalarAdd(graph, x, 2).inPlace) == (True, (1.0,), False)
    assert_array_equal(op.outputVariable().eval(), X + 2)
    assert_array_equal(x.getArr(), X)


def test_a_reduction_allocates_when_z_is_x():
    x = X.copy()
    assert_allclose(SquaredNorm(x, x, 1).exec(), SQUARES)
    assert_array_equal(x, X)


def test_z_may_be_a_view_or_another_float():
    holder = np.zeros((3, 2), np.float32)
    SquaredNorm(X, holder[:, 1], 1).exec()
    assert_allclose(holder, np.stack([np.zeros(3), SQUARES], 1), 1e-6)


@pytest.mark.parametrize(
    ("op", "error"),
    [
        (SquaredNorm(X, np.zeros(4), 1), ShapeError),
        (ScalarMin(X, 0.5, z=np.zeros((4, 3))), ShapeError),
        (ScalarMin(X, 0.5, z=np.zeros((3, 4), np.int64)), DataTypeError),
        (ops.ScalarLessThan(X, 0.5, z=np.zeros((3, 4))), DataTypeError),
        (ops.Sum(WHOLE, np.zeros((), np.int8)), DataTypeError),
    ],
    ids=str,
)
def test_a_z_that_does_not_fit_is_refused_and_left_alone(op, error):
    with pytest.raises(error, match="z is"):
        op.exec()
    assert not op.z().any()


def test_arrays_and_variables_do_not_mix(graph):
    x = graph.var("x", X)
    with pytest.raises(ArgumentError, match="graph first"):
        SquaredNorm(x)
    with pytest.raises(ArgumentError, match="outputVariable"):
        SquaredNorm(graph, x, z=np.zeros(()))
    with pytest.raises(ArgumentError, match="written to"):
        SquaredNorm(X, z=np.broadcast_to(0.0, ()))
    with pytest.raises(GraphError, match="exec"):
        SquaredNorm(X).outputVariable()
    assert graph.ops() == []


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        (SquaredNorm(np.float32([3, 4])), 25.0),
        (SquaredNorm(np.array([[3.0, 4.0]]), True), 25.0),
        (ops.Sum(np.array([2**60, 1])), 2**60 + 1),
        (ops.Any(np.array([0, 2])), 1),
    ],
    ids=str,
)
def test_final_result(op, expected):
    with pytest.raises(GraphError, match="exec"):
        op.getFinalResult()
    op.exec()
    assert op.getFinalResult() == expected and type(op.getFinalResult()) is type(expected)


@pytest.mark.parametrize("x", [X, np.zeros((0, 3))], ids=["several", "none"])
def test_a_final_result_is_one_number(x):
    op = SquaredNorm(x, 1)
    op.exec()
    with pytest.raises(ShapeError, match="not one number"):
        op.getFinalResult()


def test_validate_data_types(graph):
    assert ScalarMin(X, 0.5).validateDataTypes() and ScalarMin(WHOLE, 1, z=np.zeros((3, 4))).validateDataTypes(True)
    assert Dot(graph, graph.placeHolder("x", "int32", 3), graph.placeHolder("y", "int32", 3)).validateDataTypes()
    for op in (ScalarMin(X, 0.5, z=WHOLE.copy()), SquaredNorm(WHOLE, z=np.zeros((), np.int64)), ops.Sum(X > 0)):
        with pytest.raises(DataTypeError):
            op.validateDataTypes()


@pytest.mark.parametrize(
    ("op", "given", "expected"),
    [
        (SquaredNorm(), "HALF", "HALF"),
        (SquaredNorm(), "LONG", "FLOAT"),
        (StandardDeviation(), "INT", "FLOAT"),
        (StandardDeviation(), "DOUBLE", "DOUBLE"),
        (Dot(), "INT INT", "FLOAT"),
        (Dot(), "FLOAT DOUBLE", "DOUBLE"),
        (ScalarMin(), "BYTE", "BYTE"),
        (ScalarMin(scalar=2.0), "INT", "INT"),
        (ScalarMin(scalar=0.5), "INT", "FLOAT"),
        (ops.ScalarLessThan(), "DOUBLE", "BOOL"),
        (ops.Sum(), "UINT16", "UINT16"),
        (ops.CountZero(), "BOOL", "LONG"),
    ],
    ids=str,
)
def test_output_data_types_need_no_arrays(op, given, expected):
    given = [DataType[name] for name in given.split()]
    assert op.calculateOutputDataTypes(given) == [DataType[expected]]
    with pytest.raises(DataTypeError, match="input dtypes"):
        op.calculateOutputDataTypes([*given, DataType.FLOAT])


def test_output_shape_keeps_unknown_sizes(graph):
    x = graph.placeHolder("x", DataType.INT, "batch", 3, 4)
    op = SquaredNorm(graph, x, -2, keepDims=True)
    (descriptor,) = op.calculateOutputShape()
    assert (descriptor.shape, descriptor.dataType) == ((x.getShape()[0], 1, 4), DataType.FLOAT)
    assert op.resultType() is DataType.FLOAT


def test_results_follow_a_new_scalar(sd):
    x = sd.var("x", X)
    op, twin = ScalarMin(sd, x, 0.5), ScalarMin(sd, x, 0.5)
    loss = (op.outputVariable() * 3).markAsLoss()
    function = sd.function([], [loss, twin.outputVariable()])
    for bound in (0.5, -1):
        op.setScalar(bound)
        assert op.scalar().shape == () and op.scalar() == op.scalarValue == bound
        assert_array_equal(function(), [3 * np.minimum(X, bound), np.minimum(X, 0.5)])
        assert_array_equal(sd.calculateGradients(None)["x"], 3 * (bound > X))


def test_a_new_scalar_may_change_the_dtype_of_later_ops(sd):
    op = ScalarMin(sd, sd.constant(WHOLE), 2)
    later = op.outputVariable() + 1
    op.setScalar(np.array(2.5))
    assert_array_equal(later.eval(), np.float32(np.minimum(WHOLE, 2.5) + 1), strict=True)


def test_a_new_scalar_on_arrays():
    op = ScalarMin(X, 0.0)
    for bound in (0.0, -0.0, 1):
        op.setScalar(bound)
        assert np.signbit(op.exec()).tolist() == np.signbit(np.where(bound <= X, bound, X)).tolist()
        assert_array_equal(op.z(), np.minimum(X, bound))
    op.setDimension(0, 1)
    assert op.getDimension() == op.dimensions() == (0, 1)


def test_results_follow_new_reduction_settings(sd):
    op = StandardDeviation(sd, sd.var("x", X), 1)
    later = op.outputVariable() * 2
    assert (op.isKeepDims(), op.isBiasCorrected(), op.dimensions, op.dimensions()) == (False, True, (1,), (1,))
    assert_allclose(later.eval(), 2 * X.std(1, ddof=1), strict=True)
    op.setBiasCorrected(False)
    op.setKeepDims(True)
    assert_allclose(later.eval(), 2 * X.std(1, keepdims=True), strict=True)
    op.setDimensions(0)
    op.keepDims, op.biasCorrected = False, True
    assert later.getShape() == (4,)
    assert_allclose(later.eval(), 2 * X.std(0, ddof=1), strict=True)


def test_a_setting_that_does_not_fit_changes_nothing(graph):
    op = SquaredNorm(graph, graph.var("x", X), 1)
    later = op.outputVariable() + np.ones(3)
    for axis, error in [(0, ShapeError), (5, OutOfRangeError)]:
        with pytest.raises(error):
            op.setDimensions(axis)
    assert op.dimensions == (1,)
    assert_allclose(later.eval(), SQUARES + 1)


def test_an_empty_axes_variable_reduces_nothing(graph):
    x = graph.var("x", X)
    op = SquaredNorm(graph, x, graph.constant(np.zeros(0, np.int32)))
    assert op.isEmptyReduce() and not SquaredNorm(graph, x).isEmptyReduce()
    assert_allclose(op.outputVariable().eval(), X**2)
    assert_array_equal(op.noOp(), X)
    op.setDimensions()
    assert_allclose(op.outputVariable().eval(), (X**2).sum())


def test_complex_accumulation():
    assert Dot(X, Y, True, 1).isComplexAccumulation()
    assert not Dot(X, Y, 1).isComplexAccumulation() and not SquaredNorm(X).isComplexAccumulation()


GRAD = np.array([1.0, -2.0, 3.0])


@pytest.mark.parametrize("method", ["doDiff", "diff"])
@pytest.mark.parametrize(
    ("build", "grad", "expected"),
    [
        (lambda sd, x, y: SquaredNorm(sd, x, 1), GRAD, [2 * X * GRAD[:, None]]),
        (lambda sd, x, y: ScalarMin(sd, x, 0.5), Y, [Y * (X < 0.5)]),
        (lambda sd, x, y: ops.ScalarSet(sd, x, 0.5), Y, [0 * X]),
        (lambda sd, x, y: ops.ScalarLessThan(sd, x, 0.5), Y, [0 * X]),
        (lambda sd, x, y: Dot(sd, x, y, 1), GRAD, [Y * GRAD[:, None], X * GRAD[:, None]]),
        (
            lambda sd, x, y: StandardDeviation(sd, x, 1),
            GRAD,
            [(GRAD / (3 * X.std(1, ddof=1)))[:, None] * (X - X.mean(1, keepdims=True))],
        ),
    ],
    ids=["SquaredNorm", "ScalarMin", "ScalarSet", "ScalarLessThan", "Dot", "StandardDeviation"],
)
def test_gradient_rules(sd, method, build, grad, expected):
    op = build(sd, sd.var("x", X), sd.var("y", Y))
    found = getattr(op, method)([sd.constant(grad)])
    assert_allclose(sd.function([], found)(), expected, 1e-12, strict=True)


@pytest.mark.parametrize("row", [row for row in CASES if row.is_class], ids=repr)
def test_do_diff_gives_one_gradient_like_each_input(graph, row):
    inputs = [graph.constant(array) for array in row.arrays]
    (result,) = row.apply(graph, *row.arguments(graph, inputs))
    found = result.getCreator().doDiff([graph.onesLike(result)])
    assert [each.getShapeDescriptor() for each in found] == [each.getShapeDescriptor() for each in inputs]
    with pytest.raises(ArgumentError, match="one gradient"):
        result.getCreator().doDiff([])


def test_accessors(graph):
    x, y = graph.var("x", X), graph.var("y", Y)
    op = Dot(graph, x, y, 1)
    assert op.args() == [op.arg(), op.arg(1)] == [op.larg(), op.rarg()] == [x, y] and op.argNames() == ["x", "y"]
    assert op.outputs() == op.outputVariables() == [op.outputVariable()] == [graph.getVariable("dot")]
    assert op.getOwnName() == "dot" and op.getSameDiff() is graph and op.outputVariable().getCreator() is op
    assert op.outputVariables("product")[0].name() == "product" and op.outputVariablesNames() == ["product"]
    with pytest.raises(OutOfRangeError):
        op.arg(2)
    with pytest.raises(GraphError, match="two inputs"):
        SquaredNorm(graph, x).rarg()


def test_replace_arg(sd):
    op = Dot(sd, sd.var("x", X), sd.var("y", Y), 1)
    assert_allclose(op.outputVariable().eval(), DOTS)
    op.replaceArg(1, "x")
    assert op.argNames() == ["x", "x"]
    assert_allclose(op.outputVariable().eval(), SQUARES)
    with pytest.raises(GraphError, match="its own result"):
        op.replaceArg(0, op.outputVariable())


def test_dup_is_independent(graph):
    op = ScalarMin(graph, graph.var("x", X), 0.5)
    twin = op.dup()
    twin.setScalar(-1)
    assert graph.ops() == [op, twin] and twin.getOwnName() == "scalar_min_1"
    assert_array_equal([each.outputVariable().eval() for each in (op, twin)], [np.minimum(X, 0.5), np.minimum(X, -1)])


def test_an_eager_op_copies_and_pickles():
    op = StandardDeviation(X, False, 1)
    twins = [op.dup(), pickle.loads(pickle.dumps(op))]
    op.setDimensions(0)
    assert_allclose([twin.exec() for twin in twins], [X.std(1)] * 2)


def test_properties(graph):
    op = StandardDeviation(graph, graph.var("x", X), False, 1)
    assert op.propertiesForFunction().items() >= {"biasCorrected": False, "keepDims": False, "dimensions": (1,)}.items()
    op.setPropertiesForFunction({"keepDims": True, "dimensions": [0]})
    assert_allclose(op.outputVariable().eval(), X.std(0, keepdims=True), strict=True)
    with pytest.raises(UnknownNameError, match="did you mean 'keepDims'"):
        op.setPropertiesForFunction({"keepdims": True})


def test_the_op_behind_a_method_has_properties_too(graph):
    result = graph.nn.softmax(graph.var("x", X), 0)
    op = result.getCreator()
    assert (op.opName(), op.opType(), op.propertiesForFunction()) == ("softmax", OpType.CUSTOM, {"dimension": 0})
    op.setPropertiesForFunction({"dimension": 1})
    assert_allclose(result.eval(), np.exp(X) / np.exp(X).sum(1, keepdims=True))


@pytest.mark.parametrize(
    ("build", "kind"),
    [
        (lambda sd, x: sd.squaredNorm(x), SquaredNorm),
        (lambda sd, x: sd.scalarMin(x, 1), ScalarMin),
        (lambda sd, x: x.std(True), StandardDeviation),
        (lambda sd, x: x.dot(x), Dot),
        (lambda sd, x: 2 - x, ops.ScalarReverseSubtraction),
        (lambda sd, x: x > 2, ops.ScalarGreaterThan),
    ],
)
def test_methods_add_the_op_classes(graph, build, kind):
    assert type(build(graph, graph.var("x", X)).getCreator()) is kind
