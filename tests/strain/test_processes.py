"""Forked and spawned workers, and forks in the midst of other threads' work."""

import contextlib
import itertools
import multiprocessing
import os
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

from samediff import SameDiff
from samediff.core import forks
from tests.strain.helpers import Hook, layer, level, linux, multiplies, succeeds_in_a_forked_child

pytestmark = [
    pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]
ONES = np.ones((4, 200))


@contextlib.contextmanager
def repeating(action):
    """Has another thread call `action` with 0, 1, 2 and so on."""
    stop, begun = threading.Event(), threading.Event()

    def repeat():
        for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            action(number)
            begun.set()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        assert begun.wait(60)
        yield
    finally:
        stop.set()
        thread.join()


@pytest.mark.parametrize("backend", ["cpu", "numpy"])
def test_a_forked_child_runs_and_trains_apart_from_its_parent(backend):
    sd = SameDiff.create(backend)
    x, w, y = layer(sd)
    reader, step, many = sd.function([x], y), sd.function([], [], updates={w: w + 1}), np.ones((2000, 200))
    step()
    assert level(reader(many)) == 1
    assert succeeds_in_a_forked_child(lambda: not step() and level(reader(many)) == 2 and (w.sum() + 1).eval() == 60001)
    assert level(reader(many)) == 1


@linux
def test_a_forked_child_has_a_pool_of_its_own(monkeypatch):
    monkeypatch.setenv("SAMEDIFF_NUM_THREADS", "3")
    assert multiplies(2, 10**6)
    assert succeeds_in_a_forked_child(lambda: len(os.listdir("/proc/self/task")) >= 3 and multiplies(2, 10**6))


@pytest.mark.parametrize("distinct", [3, 10**6])
def test_a_child_forked_while_another_thread_compiles_or_links_can_compile(restless, distinct):
    with repeating(lambda number: multiplies(number % distinct + 0.5)):
        for turn in range(25):
            time.sleep(turn / 2000)
            assert succeeds_in_a_forked_child(lambda: multiplies(-7, 11))


@pytest.mark.parametrize("backend", ["cpu", "numpy"])
def test_a_child_forked_while_another_thread_trains_sees_whole_steps(backend):
    sd = SameDiff.create(backend)
    a, b = sd.var("a", np.zeros(10**6)), sd.var("b", np.zeros(10**6 + 1))
    step = sd.function([], [], updates={a: a + 1, b: b + 1})

    def check():
        whole = len(np.unique(np.concatenate([a.getArr(), b.getArr()]))) == 1
        return whole and not step() and a.getArr()[0] == b.getArr()[-1]

    with repeating(lambda _: step()):
        assert all(succeeds_in_a_forked_child(check) for _ in range(5))


def test_a_fork_does_not_wait_for_ever_for_a_users_op(monkeypatch):
    monkeypatch.setattr(forks, "PATIENCE", 0.05)
    sd, inside, release = SameDiff.create("cpu"), threading.Event(), threading.Event()
    x, w, y = layer(sd)
    y.sum().markAsLoss()
    gradients = sd.grad("w").getSameDiff()
    one = Hook(sd, sd.var("one", np.ones(())), lambda: (inside.set(), release.wait())).outputVariable()
    thread = threading.Thread(target=sd.function([], [], updates={w: w + one}))
    thread.start()
    inside.wait()
    try:
        assert succeeds_in_a_forked_child(
            lambda: level(y.eval({x: ONES})) == 0 and gradients.graph.lock is sd.graph.lock
        )
    finally:
        release.set()
        thread.join()


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_spawned_workers_run_a_function_with_its_current_weights(method):
    sd = SameDiff.create("cpu")
    x, w, y = layer(sd)
    reader, step = sd.function([x], y), sd.function([], [], updates={w: w + 1})
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as workers:
        for expected in range(2):
            assert level(reader(ONES)) == expected
            assert list(map(level, workers.map(reader, [ONES, np.ones((900, 200))]))) == [expected] * 2
            step()
