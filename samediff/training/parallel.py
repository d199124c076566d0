"""Data parallelism on MPI. Every rank holds each batch, takes a share of its rows, and applies the mean gradient."""

from __future__ import annotations

import functools
import math
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from samediff.core.dtypes import Array, DataType, promote_types
from samediff.core.errors import ArgumentError, GraphError
from samediff.core.variable import Cell
from samediff.ops.primitives.elementwise import cast
from samediff.training.data import rows_in
from samediff.training.extras import imported
from samediff.training.state import unlisted
from samediff.training.step import NonFiniteError, Problem, Step
from samediff.training.updaters import update_type

if TYPE_CHECKING:
    from samediff.runtime.plan import Plan
    from samediff.training.trainer import Trainer
    from samediff.variable import SDVariable

_RANK_STRIDE = 1 << 48  # between the ranks' places in the random stream, so that their dropout masks differ


class Team:
    """The processes that train together."""

    def __init__(self, comm: Any, trainer: Trainer) -> None:
        self._mpi = imported("mpi4py.MPI", "mpi")
        self._comm = self._mpi.COMM_WORLD if comm is True else comm
        if not isinstance(self._comm, self._mpi.Intracomm):
            raise ArgumentError(f"comm is an mpi4py communicator, or True for COMM_WORLD; not {comm!r}")
        self.rank, self.size, self._trainer = self._comm.Get_rank(), self._comm.Get_size(), trainer

    @contextmanager
    def together(self) -> Iterator[None]:
        """Start from rank 0's weights, state and seed. An error ends the job, since the others would wait for ever."""
        try:
            self._copy_root()
            yield
        except NonFiniteError:
            raise  # every rank has it, at the same step
        except BaseException:
            traceback.print_exc()
            sys.stdout.flush()
            sys.stderr.flush()
            self._comm.Abort(1)
            raise

    def _copy_root(self) -> None:
        trainer, arrays = self._trainer, dict[str, Array]()
        sd, randomness = trainer.graph.owner, trainer.graph.randomness
        mine = None if self.rank else (sd.getWeights(), vars(randomness), trainer.saved_state(arrays), arrays)
        weights, random_state, state, arrays = imported("mpi4py.util.pkl5", "mpi").Intracomm(self._comm).bcast(mine)
        if self.rank:
            sd.setWeights(weights)
            vars(randomness).update(random_state)
            trainer.restore(state, arrays)

    def any(self, flag: bool) -> bool:
        """Whether any rank says so."""
        return bool(self._comm.allreduce(flag, self._mpi.LOR))

    def step(
        self, keys: tuple[Any, ...], wanted: tuple[SDVariable, ...], changes: bool, batch: Sequence[Any]
    ) -> list[Array]:
        """One step. Returns the losses of the whole batch, then `wanted`, then the changes if asked for."""
        trainer, rows = self._trainer, rows_in(batch)
        start, stop = (rows * rank // self.size for rank in (self.rank, self.rank + 1))
        # A rank with no rows runs one all the same, at no weight, to keep its place in the random stream.
        part = slice(start, max(stop, start + 1))
        shard = [np.asarray(array)[part] if np.shape(array)[:1] == (rows,) else array for array in batch]
        backward = trainer.plan(("backward", wanted), keys, lambda step: [_packed(step), *wanted])
        apply = trainer.prepared(("apply", changes), functools.partial(self._applying, changes))
        trainer.graph.randomness.calls += self.rank * _RANK_STRIDE
        try:
            packed, *values = backward(shard)
        finally:
            trainer.graph.randomness.calls -= self.rank * _RANK_STRIDE
        packed *= (stop - start) / rows
        self._comm.Allreduce(self._mpi.IN_PLACE, packed)
        # A listener on rank 0 may have changed a rate.
        self._comm.Bcast(trainer.rates.array)
        if wanted:
            shares = self._comm.allgather(values if stop > start else None)
            values = list(map(_joined, wanted, zip(*filter(None, shares), strict=True)))
        results, losses = apply([packed]), len(trainer.problem().losses)
        return [*results[:losses], *values, *results[losses:]]

    def _applying(self, changes: bool, problem: Problem) -> Plan:
        likes = [*problem.weights, *problem.statistics]
        shapes = [()] * len(problem.losses) + [tuple(map(int, each.getShape())) for each in likes]
        ends = np.cumsum([math.prod(shape) for shape in shapes]).tolist()
        # Never read: it only gives the fed variable its shape.
        model = Cell(np.broadcast_to(np.zeros((), _packed_type(problem).numpy), ends[-1]))
        packed = unlisted(self._trainer.graph, "the mean gradients", model)

        def build(step: Step) -> list[SDVariable]:
            parts = (
                packed[end - math.prod(shape) : end].reshape(shape) for shape, end in zip(shapes, ends, strict=True)
            )
            losses = [next(parts) for _ in problem.losses]
            gradients = [cast(next(parts), update_type(weight)) for weight in problem.weights]
            step.apply(losses, gradients, [cast(next(parts), each.dataType()) for each in problem.statistics])
            return [*losses, *(step.changes.values() if changes else ())]

        return Step(self._trainer, problem).plan([packed], build)

    def require_same(self, what: str, value: Any) -> None:
        """Raise unless every rank has the same value."""
        if self._comm.bcast(value) != value:
            raise GraphError(f"every rank must give fit the same {what}; each takes its own share of every batch")


def _packed_type(problem: Problem) -> DataType:
    return functools.reduce(promote_types, (each.dataType() for each in problem.weights), DataType.FLOAT)


def _packed(step: Step) -> SDVariable:
    """The losses, gradients and new statistics in one vector, so that one message averages them."""
    parts = [*step.losses(), *step.gradients(), *step.problem.statistics.values()]
    return parts[0].getSameDiff().concat(0, *(cast(part, _packed_type(step.problem)).reshape(-1) for part in parts))


def _joined(variable: SDVariable, shares: Sequence[Array]) -> Array:
    """The value for a whole batch: the shares in order where the first axis is the batch's, else rank 0's."""
    shape = variable.getShape()
    return np.concatenate(shares) if shape and not isinstance(shape[0], int) else shares[0]


def _aborting(report: Callable[..., Any], *error: Any) -> None:
    report(*error)
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi and mpi.Is_initialized() and not mpi.Is_finalized():
        sys.stdout.flush()
        mpi.COMM_WORLD.Abort(1)


# A rank that dies before it reaches `fit` would wait in MPI_Finalize while the others wait for it.
if any(os.environ.get(name, "1") != "1" for name in ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")):
    sys.excepthook = functools.partial(_aborting, sys.excepthook)
