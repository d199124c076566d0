"""`sd.evaluate`."""

import numpy as np
import pytest

from samediff import (
    DataType,
    Evaluation,
    IEvaluation,
    RegressionEvaluation,
    ROCMultiClass,
    SameDiffError,
    Sgd,
    TrainingConfig,
)

PREDICTED, ACTUAL, MASK = np.array([0, 1, 2, 2, 1]), np.array([0, 1, 1, 2, 0]), np.array([1, 1, 0, 1, 1])
X, Y = np.eye(3)[PREDICTED], np.eye(3)[ACTUAL]
CONFUSION = [[1, 1, 0], [0, 1, 1], [0, 0, 1]]


@pytest.fixture
def model(sd):
    x, y = (sd.placeHolder(name, DataType.FLOAT, "batch", 3) for name in "xy")
    sd.placeHolder("weight", DataType.FLOAT, "batch")
    out = sd.nn.dropout(x * sd.var("gain", np.float32(2)), 0.1, name="out")
    sd.loss.softmaxCrossEntropy(y, out)
    y.argmax(1, name="classes")
    return sd


@pytest.mark.parametrize("batch_size", [None, 2, 100])
@pytest.mark.parametrize(
    ("given", "labels"), [({"y": Y}, "y"), ({"y": ACTUAL}, "y"), ({"z": list(ACTUAL)}, "z"), ({"y": Y}, "classes")]
)
def test_labels_come_from_the_data_or_the_graph(model, batch_size, given, labels):
    evaluation, before = Evaluation(), model.variables()
    assert model.evaluate({"x": X, **given}, "out", evaluation, labels=labels, batchSize=batch_size) is evaluation
    assert evaluation.confusionMatrix().tolist() == CONFUSION
    assert model.variables() == before


def test_a_generator_of_batches_adds_to_what_was_there(model):
    x, y, out = map(model.getVariable, ["x", "y", "out"])
    evaluation = model.evaluate({x: X[:2], y: Y[:2]}, out, Evaluation(), labels=y)
    model.evaluate(({x: X[[k]], "z": ACTUAL[[k]]} for k in (2, 3, 4)), out, evaluation, labels="z")
    assert evaluation.confusionMatrix().tolist() == CONFUSION


@pytest.mark.parametrize("name", ["weight", "other"])
def test_a_mask(model, name):
    data = {"x": X, "y": Y, name: MASK}
    assert model.evaluate(data, "out", Evaluation(), labels="y", mask=name, batchSize=2).accuracy() == 0.75


def test_the_forms_of_the_original(model):
    mappings = {"dataSetFeatureMapping": "x", "dataSetLabelMapping": "y", "dataSetLabelMaskMapping": "weight"}
    model.setTrainingConfig(TrainingConfig(Sgd(), **mappings))
    batches = [(X, Y, None, MASK)]
    classes, roc = model.evaluate(batches, "out", 0, Evaluation(), ROCMultiClass())
    assert (classes.accuracy(), roc.calculateAUC(2)) == (0.75, 1)
    found = model.evaluateMultiple(batches, {"out": [Evaluation()], "x": RegressionEvaluation()}, labels={"x": "x"})
    assert (found["out"][0].accuracy(), found["x"].meanSquaredError()) == (0.75, 0)


def test_an_own_evaluation(model):
    class Largest(IEvaluation):
        value = 0

        def eval(self, labels, predictions, mask=None):
            self.value = max(self.value, abs(labels - predictions).max())

        def merge(self, other):
            self.value = max(self.value, other.value)

        def reset(self):
            self.value = 0

        def getValue(self, metric):
            return self.value

        def stats(self):
            return str(self.value)

    assert model.evaluate({"x": X, "y": Y}, "out", Largest(), labels="y", batchSize=2).value == 2


def test_a_failed_call_adds_nothing(model):
    fresh, used = Evaluation(), Evaluation()
    used.eval([0], [[1.0, 0.0]])
    with pytest.raises(IndexError, match=r"evaluating 'out' against 'z'.*class 7"):
        model.evaluate({"x": X, "z": [0, 0, 0, 0, 7]}, "out", fresh, labels="z", batchSize=2)
    with pytest.raises(ValueError, match="class count"):
        model.evaluate({"x": X, "y": Y}, "out", fresh, used, labels="y")
    assert (fresh.getNumRowCounter(), used.getNumRowCounter()) == (0, 1)


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        (["out", Evaluation()], {}, "give labels="),
        (["out", Evaluation(), "y"], {}, "keyword labels="),
        (["out"], {"labels": "y"}, "needs evaluations"),
        (["out", Evaluation], {"labels": "y"}, "needs evaluations"),
        (["outt", Evaluation()], {"labels": "y"}, "did you mean 'out'"),
        (["out", Evaluation()], {"labels": "yy"}, "did you mean 'y'"),
        (["out", Evaluation()], {"labels": Y}, "by name or variable"),
        (["out", Evaluation()], {"labels": "y", "batchSize": 2}, "5 rows"),
        ([{"out": Evaluation()}, Evaluation()], {"labels": "y"}, "give no others"),
    ],
)
def test_bad_arguments(model, arguments, keywords, message):
    labels = np.zeros(6) if "batchSize" in keywords else Y
    with pytest.raises(SameDiffError, match=message):
        model.evaluate({"x": X, "y": labels}, *arguments, **keywords)


def test_the_mappings_follow_a_rename(model):
    model.setTrainingConfig(TrainingConfig(Sgd(), dataSetFeatureMapping="x", dataSetLabelMapping="y"))
    model.renameVariable("x", "features")
    model.renameVariable("y", "labels")
    assert model.evaluate([(X, Y)], "out", Evaluation()).confusionMatrix().tolist() == CONFUSION
