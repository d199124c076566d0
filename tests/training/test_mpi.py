"""Data parallelism, in two real processes."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from samediff import SameDiff
from tests.training.models import DATA, assert_same, regression

MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
pytestmark = pytest.mark.skipif(not MPIEXEC, reason="needs mpiexec")
START = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parents[2])!r})
import numpy as np
from mpi4py import MPI
import samediff as s
from tests.training.models import DATA, regression
rank = MPI.COMM_WORLD.rank
"""


def run(script, folder):
    (folder / "job.py").write_text(START + script)
    command = [MPIEXEC, "-n", "2", sys.executable, "job.py"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


def test_two_ranks_match_one_process(backend, tmp_path):
    # Batches of 5 split unevenly, and the last has one row, so one rank gets none. The seeds differ too.
    script = f"""
sd = regression(s.SameDiff.create({backend!r}, seed=rank))
sd.getTrainingConfig().trainEvaluation = "out", "y", s.RegressionEvaluation()
history = sd.fit(DATA, 2, 5, listeners=[s.ScoreListener(100), s.CheckpointListener("saved")], comm=True)
np.savez(str(rank), losses=history.lossCurve().totals(), **sd.getWeights())
"""
    result = run(script, tmp_path)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("complete") == 2 == len(list((tmp_path / "saved").iterdir()))
    alone = regression(SameDiff.create(backend, seed=0))
    losses = alone.fit(DATA, 2, 5).lossCurve().totals()
    for rank in range(2):
        with np.load(tmp_path / f"{rank}.npz") as theirs:
            assert_same(alone, dict(theirs), 1e-12)
            np.testing.assert_allclose(theirs["losses"], losses)


@pytest.mark.parametrize("when", ["before", "during"])
def test_a_rank_that_fails_ends_the_job(when, tmp_path):
    script = f"""
def fail(now):
    if rank and now == {when!r}:
        raise RuntimeError("the disk is gone")

def batches():
    yield DATA
    fail("during")
    yield DATA

fail("before")
regression(s.SameDiff.create("numpy")).fit(batches(), comm=MPI.COMM_WORLD)
"""
    assert run(script, tmp_path).returncode != 0
