"""Under mpiexec, keeps a rank that ends before `fit` from leaving the others to wait for ever."""

from __future__ import annotations

import atexit
import dis
import importlib.util
import os
import signal
import sys
import traceback
from contextlib import suppress
from typing import Any, NoReturn


def exit_notice(rank: int) -> str:
    """The name that a rank publishes as it exits. A message could be taken for one of the user's own."""
    return f"samediff-rank-{rank}-has-exited"


def _running_mpi() -> Any:
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi if mpi and mpi.Is_initialized() and not mpi.Is_finalized() else None


class _Watch:
    """Notes how the script ends, which Python does not tell an exit handler."""

    def __init__(self) -> None:
        self._report, self._exit, self._failed = sys.excepthook, sys.exit, False
        *_, (self._script, _) = traceback.walk_stack(sys._getframe())

    def report(self, *error: Any) -> None:
        self._report(*error)
        self._failed = True
        if mpi := _running_mpi():
            sys.stdout.flush()
            mpi.COMM_WORLD.Abort(1)

    def exit(self, status: Any = None, /) -> NoReturn:
        self._failed = status not in (None, 0)
        self._exit(status)

    def _returned(self) -> bool:
        """Whether the script ran to its end, and so caught any SystemExit."""
        return dis.opname[self._script.f_code.co_code[self._script.f_lasti]].startswith("RETURN")

    def end(self) -> None:
        if mpi := _running_mpi():
            with suppress(mpi.Exception):
                mpi.Publish_name(exit_notice(mpi.COMM_WORLD.Get_rank()), "exited")
        elif self._failed and not self._returned() and "mpi4py.MPI" not in sys.modules:
            # The others may be in MPI_Init. Before that, MPICH ends the job only for a rank that a signal kills.
            sys.stdout.flush()
            sys.stderr.flush()
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)


_LAUNCHED = any(os.environ.get(name, "1") != "1" for name in ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE"))
if _LAUNCHED and importlib.util.find_spec("mpi4py"):
    _watch = _Watch()
    sys.excepthook, sys.exit = _watch.report, _watch.exit
    atexit.register(_watch.end)
