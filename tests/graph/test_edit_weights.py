"""Choosing weights, freezing them, and what the trainers make of that."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from samediff import (
    Adam,
    ArgumentError,
    DataType,
    EarlyStoppingListener,
    GraphError,
    SameDiff,
    Sgd,
    TrainingConfig,
    VariableGroup,
    VariableType,
)

DOUBLE = DataType.DOUBLE
RANDOM = np.random.default_rng(0)
DATA = {"x": RANDOM.normal(size=(6, 3)), "y": RANDOM.normal(size=(6, 3))}
FIRST, SECOND = RANDOM.normal(size=(2, 3, 3))


def names(variables):
    return [variable.name() for variable in variables]


def reloaded(sd):
    file = io.BytesIO()
    sd.save(file)
    file.seek(0)
    return SameDiff.load(file)


@pytest.fixture
def sd():
    return SameDiff.create("numpy", seed=0)


@pytest.fixture
def model(sd):
    x, y = (sd.placeHolder(name, DOUBLE, "batch", 3) for name in "xy")
    hidden = sd.math.tanh(sd.mmul("encoder", x, sd.var("first", FIRST)))
    ((hidden @ sd.var("second", SECOND) - y) ** 2).sum().rename("loss")
    return sd


def slopes(first=FIRST, second=SECOND):
    hidden = np.tanh(DATA["x"] @ first)
    error = 2 * (hidden @ second - DATA["y"])
    return DATA["x"].T @ (error @ second.T * (1 - hidden**2)), hidden.T @ error


def test_weights_are_found_by_their_own_names_and_by_their_readers(model):
    model.constant("count", [1, 2])
    model.scalar("temperature", 2.0)
    inner = model.constant("onnx::MatMul_7", FIRST)
    model.scan(lambda sd, c, _: ([sd.mmul("cell", c[0], inner) * sd.constant("gate", [2.0])], []), [FIRST], length=2)
    assert names(model.weights("^(first|second|count|temp|onnx|x)")) == ["first", "second", "onnx::MatMul_7"]
    assert names(model.weights("enc")) == ["first"]
    assert names(model.weights("cell")) == ["onnx::MatMul_7", "sd_var"]  # the first carry too
    assert len(model.weights()) == 5
    with pytest.raises(ArgumentError, match="regular expression"):
        model.weights("(")


def test_only_weights_become_variables(sd):
    def weight(name, *shape):
        return sd.constant(name, RANDOM.uniform(0.5, 2, shape))

    x = sd.placeHolder("x", DOUBLE, 4, 4)
    x = (x - weight("pixel mean", 4)) / weight("pixel spread", 4)
    x = x @ weight("W matrix", 4, 4).T + sd.constant("W zeros", np.zeros(4))
    x = x / sd.math.sqrt((x ** sd.constant("exponent", [2.0])).mean(1, keepDims=True) + sd.constant("epsilon", [1e-5]))
    x = x * sd.constant("W ones", np.ones(4)) * sd.constant("half", [0.5]) + sd.constant("one", 1.0)
    x = abs(x) ** weight("exponents", 4) + sd.constant("W forget bias", [0.0, 1.0, 0.0, 0.0])
    x = sd.nn.batchNorm(x, *(weight(name, 4) for name in ("mean", "variance", "W gamma", "W beta")))
    x = sd.nn.batchNormRunning(x, *(weight(name, 4) for name in ("running mean", "running variance", "W gain")))[0]
    x = (x - weight("own mean", 4)) / sd.math.sqrt(weight("own variance", 4) + 1e-5)
    scale = sd.math.rsqrt(weight("folded variance", 4) + 1e-5) * weight("W folded gain", 4)
    x = x * scale + (weight("W folded bias", 4) - weight("folded mean", 4) * scale)
    scale = 1 / sd.math.sqrt(weight("bare variance", 4) + 1e-5)
    x = x * scale + -weight("negated mean", 4) * scale
    x = x * weight("W added gain", 4) - x * weight("W subtracted gain", 4)
    x = x - x * sd.math.rsqrt((x**2).mean(1, keepDims=True)) * weight("W gain of a subtracted norm", 4)
    causal = np.tril(np.ones((4, 4)))
    x = x * sd.constant("mask", causal)[:, :4] + sd.constant("added mask", (causal - 1) * 1e4)
    x = sd.nn.softmax(x + sd.constant("infinite mask", np.where(causal, 0, -np.inf)))
    x = sd.where(x > weight("threshold", 4), sd.math.min(x, weight("bound", 4)), x)
    x = x + sd.gather(weight("W table", 9, 4), [1, 2, 3, 4], 0) + sd.stopGradient(weight("stopped", 4))
    inner, power = weight("W in a loop", 4, 4), weight("exponent in a loop", 4)
    (x,) = sd.whileLoop([x], lambda sd, v: v[0].sum() < 9, lambda sd, v: [(v[0] @ inner) ** power])
    x = sd.ifCond(x.sum() > 0, lambda sd: x * weight("W in a branch", 4), lambda sd: x)
    x = sd.nn.prelu(x @ weight("W column", 4, 1) + weight("W one bias", 1), weight("W one slope", 1))
    sd.loss.meanSquaredError(weight("labels", 4, 1), x)
    weight("unused", 4)
    expected = [each for each in sd.constants() if "W " in each.name()]
    assert names(reloaded(sd).convertConstantsToVariables()) == names(expected)
    assert names(sd.convertConstantsToVariables("^W [tz]")) == ["W zeros", "W table"]
    sd.convertConstantsToVariables()
    assert sd.trainableVariables() == expected


def test_a_frozen_weight_stays_and_thaws_into_its_group(backend, model):
    model.backend = backend
    model.setTrainingConfig(TrainingConfig(Sgd(0.01), groups=[VariableGroup("first", Sgd(0.5))]))
    model.fitBatch(DATA)
    model.setWeights({"first": FIRST, "second": SECOND})
    assert model.getVariable("first").convertToConstant().getVariableType() is VariableType.CONSTANT
    assert list(model.calculateGradients(DATA)) == ["second"]
    for sd in (reloaded(model), model):
        sd.fitBatch(DATA)
        second = SECOND - 0.01 * slopes()[1]
        assert_array_equal(sd.getArrForVarName("first"), FIRST)
        assert_allclose(sd.getArrForVarName("second"), second)
        sd.renameVariable("first", "thawed")
        sd.convertToVariable("thawed")
        sd.fitBatch(DATA)
        assert_allclose(sd.getArrForVarName("thawed"), FIRST - 0.5 * slopes(second=second)[0])


def test_freezing_drops_the_state_of_every_trainer(model):
    model.setTrainingConfig(TrainingConfig(Adam()))
    other = model.trainer(TrainingConfig(Adam()), "loss", ["first", "second"])
    for trainer in (model._trainer, other):
        trainer.fitBatch(DATA)
    model.convertToConstants(["first"])
    for trainer in (model._trainer, other):
        trainer.fitBatch(DATA)
        assert {weight.name() for weight, _ in trainer.states} == {"second"}


def test_the_gradient_graph_follows(model):
    model.createGradFunction()
    model.convertToConstant("first")
    assert not model.getFunction("grad").hasVariable("first-grad")
    model.convertToVariables("first")
    assert_allclose(model.getGradForVariable("first").eval(DATA), slopes()[0])


@pytest.mark.parametrize("looped", [False, True])
def test_frozen_weights_cost_no_gradient_work(sd, looped):
    def products(program):
        inner = [each for node in program.nodes for each in getattr(node.primitive, "programs", ())]
        return sum(node.primitive.name() == "matmul" for node in program.nodes) + sum(map(products, inner))

    def in_a_step():
        return products(sd._trainer.step(("x",)).program)

    x = sd.placeHolder("x", DOUBLE, 64, 64)
    weights = [sd.var(f"w{layer}", RANDOM.normal(size=(64, 64))) for layer in range(4)]
    for w in weights:
        if looped:
            (x,), _ = sd.scan(lambda sd, c, _, w=w: ([sd.math.tanh(c[0] @ w)], []), [x], length=9)
        else:
            x = sd.math.tanh(x @ w)
    x.sum()
    sd.setTrainingConfig(TrainingConfig(Sgd()))
    forward, whole = 4, in_a_step()
    sd.convertToConstants(weights[1])
    assert in_a_step() == whole - 1
    sd.convertToConstants(weights[:3])
    # The last layer is left, with a product for its weight. In a loop it repeats its own, and has one for the carry.
    assert in_a_step() <= forward + (3 if looped else 1) < whole - 4


def test_freeze_keeps_the_values(model):
    loss = ((np.tanh(DATA["x"] @ FIRST) @ SECOND - DATA["y"]) ** 2).sum()
    frozen = model.freeze()
    assert (frozen.trainableVariables(), len(model.trainableVariables())) == ([], 2)
    assert_allclose(frozen.outputSingle(DATA, "loss"), loss)
    assert model.freeze(True) is model
    assert names(reloaded(model).constants()) == ["first", "second"]
    with pytest.raises(ArgumentError, match="inPlace"):
        model.freeze("first")


def test_a_placeholder_with_an_array_becomes_a_stored_value(model):
    x, y = model.placeHolders()
    mean = (x.sum(0) / x.getShape()[0]).rename("mean")
    model.setLossVariables("loss")
    model.setTrainingConfig(TrainingConfig(Sgd(0.01), dataSetFeatureMapping="x", dataSetLabelMapping="y"))
    x.setArray(DATA["x"]).convertToConstant()
    assert (x.getShape(), y.getShape(), model.getTrainingConfig().dataSetFeatureMapping) == ((6, 3), (6, 3), ())
    assert_allclose(reloaded(model).outputSingle(None, mean.name()), DATA["x"].mean(0))
    model.fitBatch({"y": DATA["y"]})
    assert_allclose(model.getArrForVarName("second"), SECOND - 0.01 * slopes()[1])


@pytest.mark.parametrize(("name", "reason"), [("loss", "result of an op"), ("x", "setArray"), ("shape", "sizes")])
def test_a_conversion_is_made_for_all_or_none(model, name, reason):
    model.reshape(model.getVariable("x"), model.constant("shape", [-1]))
    model.freeze(True)
    with pytest.raises(GraphError, match=reason):
        model.convertToVariables("first", name)
    assert model.trainableVariables() == []


def test_the_best_weights_of_an_unfinished_fit_survive_a_rename(model):
    def fit(scores):
        listener = EarlyStoppingListener(1, metric=lambda _: scores.pop(0))
        model.fit(DATA, epochs=2, shuffle=False, listeners=[listener])

    model.setTrainingConfig(TrainingConfig(Sgd(0.01)))
    with pytest.raises(IndexError):
        fit([1.0])
    model.renameVariable("first", "renamed")
    fit([2.0])
    assert_allclose(model.getArrForVarName("renamed"), FIRST - 0.01 * slopes()[0])
