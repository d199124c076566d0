"""Makes a fork wait for what other threads are in the middle of, since none of them lives on in the child."""

from __future__ import annotations

# Hooks that are registered later run earlier. These two modules' take locks that a compiling thread may yet need.
import concurrent.futures.thread  # noqa: F401
import contextlib
import functools
import logging  # noqa: F401
import os
import threading
import time
import weakref
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from samediff.core.graph import Graph

PATIENCE = 10.0  # seconds. A graph's lock may be held by a user's code, which may never end.
COMPILING = threading.RLock()  # held while LLVM is loaded, generates code or links
LOCKS: list[Any] = [COMPILING]  # of work that always ends, in the order in which a thread takes them
_graphs: weakref.WeakValueDictionary[int, Graph] = weakref.WeakValueDictionary()
_gate = threading.Lock()  # held by the thread that is forking
_forking = threading.local()


if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """Python 3.11's has one lock for all instances, which a fork can leave held. Like later ones, this has none."""

        def __init__(self, func):
            super().__init__(func)
            self.lock = contextlib.nullcontext()


def watch(graph: Graph) -> None:
    """Have forks wait for the graph's lock, so that no child sees a step or an edit half done."""
    _graphs[id(graph)] = graph
    # A fork that is under way has missed this graph, so wait for it, unless it is waiting for this thread.
    if _gate.locked() and not any(each.lock._is_owned() for each in live_graphs()):  # type: ignore[attr-defined]
        with _gate:
            pass


def live_graphs() -> list[Graph]:
    """All graphs. Other threads may be making more."""
    return [graph for reference in _graphs.valuerefs() if (graph := reference())]


def _before() -> None:
    _gate.acquire()
    held: list[Any] = [_gate]
    _forking.held = held
    deadline = time.monotonic() + PATIENCE
    for graph in live_graphs():
        if (lock := graph.lock).acquire(timeout=max(deadline - time.monotonic(), 0)):
            held.append(lock)
    for lock in LOCKS:
        lock.acquire()
        held.append(lock)


def _after() -> None:
    for lock in vars(_forking).pop("held", ()):
        lock.release()


def _in_child() -> None:
    _after()
    fresh: dict[object, threading.RLock] = {}  # for the locks that lost threads hold, which graphs may share
    for graph in live_graphs():
        if graph.lock.acquire(blocking=False):
            graph.lock.release()
        else:
            graph.lock = fresh.setdefault(graph.lock, threading.RLock())
            graph.region = graph.differentiating = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_after, after_in_child=_in_child)
