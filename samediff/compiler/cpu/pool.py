"""The one pool of native threads."""

from __future__ import annotations

import ctypes
import os
import threading

import numpy as np

from samediff.compiler.cpu.jit import immortal, support
from samediff.compiler.cpu.support import LINE, Seat
from samediff.core.memory import aligned_empty
from samediff.core.threads import MOST

_seats = immortal(aligned_empty((MOST, LINE), np.dtype(np.int64)))
_seats[:] = 0
ADDRESS: int = _seats.ctypes.data
_started = 1  # the caller is the first thread
_lock = threading.Lock()

_allocate_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire_lock = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)
_start_thread = ctypes.PYFUNCTYPE(ctypes.c_ulong, ctypes.c_void_p, ctypes.c_void_p)(
    ("PyThread_start_new_thread", ctypes.pythonapi)
)


def start(count: int) -> None:
    """Have workers for `count` shares."""
    global _started
    with _lock:
        for share in range(_started, count):
            lock = _allocate_lock()
            _acquire_lock(lock, 0)
            _seats[share, [Seat.LOCK, Seat.SHARE]] = lock, share
            _start_thread(support()["samediff_worker"], _seats[share].ctypes.data)
        _started = max(_started, count)


def _restart() -> None:
    """A forked child has none of its parent's threads."""
    global _started, _lock
    count, _started, _lock = _started, 1, threading.Lock()
    _seats[:] = 0
    start(count)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart)
