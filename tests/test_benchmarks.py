"""The benchmarks' jobs run on our backends, and a run's checks and verdicts are right. Nothing is timed."""

from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks.chart import draw
from benchmarks.frameworks.samediff import build
from benchmarks.jobs import JOBS, STEP_JOBS, make_job
from benchmarks.processes import BenchmarkError
from benchmarks.report import report
from benchmarks.results import WARM, Result, Run
from benchmarks.runner import check_agreement
from benchmarks.targets import verdicts


def answer(job, backend, unknown_batch=False):
    _, call = build(job, backend, unknown_batch)
    return [np.array([call(), call(), call()], np.float32)] if job.trains else call()


@pytest.mark.parametrize("name", JOBS)
def test_each_job_agrees_between_the_backends(name):
    job = make_job(name, seed=1, largest=5)
    answers = {"cpu": answer(job, "cpu", unknown_batch=job.trains), "numpy": answer(job, "numpy")}
    check_agreement(name, job, answers)
    if name in STEP_JOBS:
        first, second, third = answers["cpu"][0]
        assert first > second > third


@pytest.mark.parametrize("losses", [[2.001, 1.9, 1.8], [2.0, 2.0, 2.0], [2.0, 1.9, np.nan]])
def test_another_loss_or_update_is_refused(losses):
    answers = {"wrong": [np.float32(losses)], "right": [np.float32([2.0, 1.9, 1.8])]}
    with pytest.raises(BenchmarkError, match="losses from wrong"):
        check_agreement("pinn", make_job("pinn", largest=2), answers)


@pytest.fixture
def run():
    fast = Result("pinn", "listed", "8", {"samediff": 1, "samediff.unknown": 1.2, "jax": 12, "torch": 9})
    fast.first_call = {"samediff": 2, WARM: 1, "jax": 4}
    fast.peak, fast.overhead = {"samediff": 3, "torch": 2}, {"output": 1e-6, "calculateGradients": 6e-6}
    slow = Result("ode", "listed", "9", {"samediff": 2, "jax": 2, "numpy": 0.1, "autograd": 0.2})
    return Run("a machine", "no versions", "cpu", 0, 1, [fast, slow])


def test_targets_are_judged_against_the_fastest_peer_and_on_the_worst_job(run):
    assert [(round(each.value, 6), each.job, each.met) for each in verdicts(run)] == [
        (3, "", True),
        (1, "ode", False),
        (1.2, "pinn, listed", False),
        (0.5, "pinn, listed", True),
        (0.25, "pinn, listed", True),
        (1.5, "pinn, listed", False),
        (0.5, "ode, listed", True),
        (1, "pinn, listed", True),
        (6, "pinn, listed", False),
    ]


def test_a_saved_run_gives_its_tables_and_chart(run, tmp_path):
    run.save(tmp_path / "run.json")
    loaded = Run.load(tmp_path / "run.json")
    assert loaded == run
    assert report(loaded).count("**missed**") == 4
    draw(loaded, tmp_path / "chart.svg")
    assert {"9.00 (torch)", "1.00 (jax)"} <= set(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())
