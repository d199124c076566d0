"""Training goes on from a file as if it had not stopped."""

import numpy as np
import pytest
import safetensors.numpy

from samediff import Adam, DataType, ExponentialSchedule, SameDiff, TrainingConfig, XavierInitScheme
from tests.formats.helpers import loaded, round_trip, saved

DATA = {"x": np.random.default_rng(0).normal(size=(22, 4)).astype(np.float32)}


def model(backend, **options):
    sd = SameDiff.create(backend, seed=3)
    x = sd.placeHolder("x", DataType.FLOAT, "batch", 4)
    hidden = x @ sd.var("w", XavierInitScheme(), DataType.FLOAT, 4, 4)
    statistics = sd.constant("mean", np.zeros(4, np.float32)), sd.constant("variance", np.ones(4, np.float32))
    hidden = sd.nn.dropout(sd.nn.batchNormRunning(hidden, *statistics)[0], 0.8)
    sd.loss.meanSquaredError(x, hidden)
    sd.setTrainingConfig(TrainingConfig(updater=Adam(ExponentialSchedule("ITERATION", 0.05, 0.9)), **options))
    return sd


@pytest.mark.parametrize("accumulation", [1, 4])
def test_resuming_equals_an_unbroken_run(backend, accumulation):
    unbroken, broken = (model(backend, accumulationSteps=accumulation) for _ in range(2))
    unbroken.fit(DATA, epochs=4, batchSize=8)
    broken.fit(DATA, epochs=2, batchSize=8)
    resumed = round_trip(broken)
    resumed.fit(DATA, epochs=2, batchSize=8)
    np.testing.assert_equal(resumed.getWeights(), unbroken.getWeights())
    assert saved(resumed) == saved(unbroken)


def test_the_updater_state_can_be_left_out_at_either_end():
    sd = model("numpy")
    sd.fit(DATA)
    whole, light = saved(sd), saved(sd, saveUpdaterState=False)
    assert len(safetensors.numpy.load(whole)) == len(safetensors.numpy.load(light)) + 2
    twin = loaded(whole, loadUpdaterState=False)
    assert saved(twin) == saved(loaded(light)) == light
    for graph in (sd, twin):
        graph.fit(DATA)
    assert not np.array_equal(twin.getArrForVarName("w"), sd.getArrForVarName("w"))


def test_init_schemes_are_kept():
    sd = model("numpy")
    twin = round_trip(sd)
    for graph in (sd, twin):
        graph.reinitialize()
    np.testing.assert_equal(twin.getWeights(), sd.getWeights())
