"""The benchmarks' jobs: how many kernels each takes, and that those compile and give the right numbers."""

import re
from pathlib import Path

import numpy as np
import pytest

from benchmarks.frameworks.samediff import add_job
from benchmarks.jobs import JOBS, make_job
from benchmarks.runner import check_agreement
from samediff import Adam, SameDiff, TrainingConfig
from tests.cuda.devices import why_no_gpu

PAGE = (Path(__file__).parents[2] / "docs" / "cuda.md").read_text("utf-8")
COUNTS = {name: (int(a), int(b)) for name, a, b in re.findall(r"^\| ([\w-]+) \| (\d+) \| (\d+) \|", PAGE, re.MULTILINE)}


def prepared(job, backend):
    """The job's plan, and its feed."""
    sd = SameDiff.create(backend)
    feed = add_job(sd, job)
    if not job.trains:
        return sd.function(list(feed), ["loss", *sd.gradients("loss", *feed)]).plan(), feed
    sd.setTrainingConfig(TrainingConfig(Adam()))
    return sd._main_trainer().step(tuple(feed)), feed


@pytest.mark.parametrize("name", JOBS)
def test_no_job_takes_more_launches_than_the_manual_says(simulated, name):
    schedule = prepared(make_job(name), "cuda")[0].explain("loops")
    assert "\nrepeat" not in schedule and "in Python" not in schedule
    assert schedule.count("launch") <= COUNTS[name][0] and schedule.count("cuBLAS") <= COUNTS[name][1]


@pytest.mark.parametrize("seed", [None, 1], ids=["listed", "odd"])
@pytest.mark.parametrize("name", JOBS)
def test_at_full_size(gpu, request, name, seed):
    quick = seed and name in ("logreg", "ode", "mlp-small")
    if not (quick or request.config.getoption("--simulate-cuda") or not why_no_gpu()):
        pytest.skip("slow on the simulator; run make test-cuda")
    job, answers = make_job(name, seed), {}
    for backend in ("cuda", "numpy"):
        plan, feed = prepared(job, backend)
        calls = [plan(feed.values()) for _ in range(3 if job.trains else 1)]
        answers[backend] = [np.float32(calls).ravel()] if job.trains else calls[0]
    check_agreement(name, job, answers)
