"""Data parallelism on MPI. Every rank holds each batch, takes a share of its rows, and applies the mean gradient."""

from __future__ import annotations

import functools
import math
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from samediff.core.dtypes import Array, DataType, as_array, promote_types
from samediff.core.errors import ArgumentError, GraphError
from samediff.core.extras import imported
from samediff.core.sizes import Dim
from samediff.core.variable import Cell
from samediff.ops.primitives.elementwise import cast
from samediff.runtime.feeds import Slot, read_sizes
from samediff.training import shares
from samediff.training.data import checksum
from samediff.training.exits import exit_notice
from samediff.training.schedules import Schedule
from samediff.training.settings import REVISION
from samediff.training.state import unlisted
from samediff.training.step import NonFiniteError, Problem, Step
from samediff.training.updaters import update_type

if TYPE_CHECKING:
    from samediff.runtime.plan import Plan
    from samediff.training.trainer import Trainer
    from samediff.variable import SDVariable

_RANK_STRIDE = 1 << 48  # between the ranks' places in the random stream, so that their dropout masks differ
_ROLL_CALL = 0.5  # seconds between looks for a rank that has exited


class Team:
    """The processes that train together."""

    def __init__(self, comm: Any, trainer: Trainer) -> None:
        self._mpi = imported("mpi4py.MPI", "mpi")
        self._comm = self._mpi.COMM_WORLD if comm is True else comm
        if not isinstance(self._comm, self._mpi.Intracomm):
            raise ArgumentError(f"comm is an mpi4py communicator, or True for COMM_WORLD; not {comm!r}")
        self.rank, self.size, self._trainer = self._comm.Get_rank(), self._comm.Get_size(), trainer
        self._revision, self._outline = REVISION[0], trainer.outline()
        self._stored: list[tuple[Cell, Array]] = []  # the weights as the last step left them
        self._summing: tuple[Problem, bool] | None = None

    @contextmanager
    def together(self) -> Iterator[None]:
        """Start from rank 0's weights, state and seed. An error ends the job, since the others would wait for ever."""
        try:
            self._assemble()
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

    def _assemble(self) -> None:
        """Wait for every rank to reach `fit`, unless one has exited and never will."""
        mpi, request, since = self._mpi, self._comm.Ibarrier(), time.monotonic()
        ranks = self._comm.Get_group().Translate_ranks(range(self.size), mpi.COMM_WORLD.Get_group())
        while not request.Test():
            time.sleep(1e-4)
            if time.monotonic() - since > _ROLL_CALL:
                for rank in ranks:
                    with suppress(mpi.Exception):
                        mpi.Lookup_name(exit_notice(rank))
                        raise GraphError(f"rank {rank} has exited without calling fit, where the others wait for it")
                since = time.monotonic()

    def _copy_root(self) -> None:
        trainer, arrays = self._trainer, dict[str, Array]()
        sd, randomness = trainer.graph.owner, trainer.graph.randomness
        mine = None if self.rank else (sd.getWeights(), vars(randomness), trainer.saved_state(arrays), arrays)
        weights, random_state, state, arrays = imported("mpi4py.util.pkl5", "mpi").Intracomm(self._comm).bcast(mine)
        if self.rank:
            sd.setWeights(weights)
            vars(randomness).update(random_state)
            trainer.restore(state, arrays)

    def meet(self, what: str, value: Any, stop: bool = False) -> bool:
        """Raise unless all ranks are at the same point with the same value. Returns whether any says to stop.

        Each takes rank 0's learning rates and place in the random stream, which its listeners may have changed.
        """
        trainer, changed = self._trainer, False
        if self._revision != REVISION[0]:
            outline = trainer.outline()
            changed, self._outline = outline != self._outline, outline
        changed |= any(cell.array is not array for cell, array in self._stored)
        self._stored = []
        updaters, randomness = trainer.config.updaters(), trainer.graph.randomness
        rates = [None if isinstance(each.rate(), Schedule) else each.rate() for each in updaters]
        points, changes, stops, states = zip(
            *self._comm.allgather(((what, value), changed, stop, (rates, randomness.calls))), strict=True
        )
        if len(set(points)) > 1:
            raise GraphError(
                f"the ranks differ in their {what if len(dict(points)) == 1 else 'number of batches'}. Every rank must "
                "give fit the same data in the same order, and takes its own share; seed any shuffling alike"
            )
        if len(set(changes)) > 1:
            raise GraphError(
                "the config or the weights changed on some ranks only; a listener that does that needs everyRank = True"
            )
        theirs, randomness.calls = states[0]
        for updater, rate, wanted in zip(updaters, rates, theirs, strict=True):
            if rate != wanted:
                updater.setLearningRate(wanted)
        self._revision = REVISION[0]
        return any(stops)

    def same_loss(self, losses: list[float]) -> list[float]:
        """Rank 0's validation losses, so that all ranks judge alike. The others' may differ only by rounding."""
        self.meet("validation", None)
        first, *others = self._comm.allgather(losses)
        if not all(np.allclose(first, each, rtol=1e-3, atol=1e-6, equal_nan=True) for each in others):
            raise GraphError("the ranks differ in their validation loss; each must give fit all of the validation data")
        return list(first)

    def step(
        self, keys: tuple[Any, ...], wanted: tuple[SDVariable, ...], changes: bool, batch: Sequence[Any], cut: bool
    ) -> list[Array]:
        """One step. Returns the losses of the whole batch, then `wanted`, then the changes if asked for."""
        trainer, fed = self._trainer, list(map(self._trainer.graph.find, keys))
        arrays = [as_array(x, f"the data for {v.label!r}", v.dataType()) for x, v in zip(batch, fed, strict=True)]
        self.meet("batches", checksum(arrays))
        problem, axes = trainer.problem(), shares.axes_to_cut(fed, cut)
        read_sizes([Slot(each, each.descriptor) for each in fed], [array.shape for array in arrays])
        rows = shares.rows_to_share(arrays, axes) or self.size
        summed = self._sums(keys, arrays, axes, problem)
        start, stop = shares.bounds(rows, self.rank, self.size, problem)
        # A rank with no rows runs one all the same, at no weight, to keep its place in the random stream.
        part = slice(start, max(stop, start + 1))
        shard = [
            x if axis is None else x[(slice(None),) * axis + (part,)] for x, axis in zip(arrays, axes, strict=True)
        ]
        backward = trainer.plan(("backward", wanted), keys, functools.partial(_backward, wanted))
        apply = trainer.prepared(("apply", changes), functools.partial(self._applying, changes))
        trainer.graph.randomness.calls += self.rank * _RANK_STRIDE
        try:
            packed, *values = backward(shard)
        finally:
            trainer.graph.randomness.calls -= self.rank * _RANK_STRIDE
        if stop > start:
            # Losses that are sums add up, with their gradients. Running statistics never do.
            packed[len(packed) - _statistics_size(problem) if summed else 0 :] *= (stop - start) / rows
        else:
            packed.fill(0)
        self._comm.Allreduce(self._mpi.IN_PLACE, packed)
        if values:
            everyone = list(filter(None, self._comm.allgather(values if stop > start else None)))
            sizes = {each.getShape()[axis] for each, axis in zip(fed, axes, strict=True) if axis is not None}
            values = [_joined(each, sizes, [theirs[n] for theirs in everyone]) for n, each in enumerate(wanted)]
            _pool_variances(packed, problem, [theirs[len(wanted) :] for theirs in everyone])
        results, losses = apply([packed]), len(problem.losses)
        self._stored = [(v.cell, v.cell.array) for v in (*problem.weights, *problem.statistics) if v.cell]
        return [*results[:losses], *values, *results[losses:]]

    def _sums(
        self, keys: tuple[Any, ...], batch: Sequence[Array], axes: Sequence[int | None], problem: Problem
    ) -> bool:
        """Whether the losses are sums over rows: whether they double when the first few rows are given twice."""
        if self._summing is None or self._summing[0] != problem:
            plan, randomness = self._trainer.plan("losses", keys, Step.losses, False), self._trainer.graph.randomness
            calls = randomness.calls
            once, twice = (np.array(plan(shares.first_rows(batch, axes, times)), float) for times in (1, 2))
            randomness.calls = calls
            telling = np.isfinite(once) & (once != 0)
            if not telling.any():
                return False
            sums = np.isclose(twice[telling], 2 * once[telling], rtol=1e-2, atol=0)
            if sums.any() and not sums.all():
                raise GraphError("the ranks cannot combine losses of which only some are sums over rows; use means")
            self._summing = problem, bool(sums.all())
        return self._summing[1]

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


def _packed_type(problem: Problem) -> DataType:
    return functools.reduce(promote_types, (each.dataType() for each in problem.weights), DataType.FLOAT)


def _packed(step: Step) -> SDVariable:
    """The losses, gradients and new statistics in one vector, so that one message averages them."""
    parts = [*step.losses(), *step.gradients(), *step.problem.statistics.values()]
    return parts[0].getSameDiff().concat(0, *(cast(part, _packed_type(step.problem)).reshape(-1) for part in parts))


def _backward(wanted: tuple[SDVariable, ...], step: Step) -> list[SDVariable]:
    moments = (each for old in shares.variances(step.problem) for each in shares.moments(old, step.problem))
    return [_packed(step), *wanted, *moments]


def _statistics_size(problem: Problem) -> int:
    return sum(math.prod(map(int, old.getShape())) for old in problem.statistics)


def _pool_variances(packed: Array, problem: Problem, everyone: Sequence[Sequence[Array]]) -> None:
    """Replace the mean of the ranks' running variances, at the end of `packed`, by that of the whole batch."""
    variances, start = shares.variances(problem), len(packed) - _statistics_size(problem)
    for old in problem.statistics:
        size = math.prod(map(int, old.getShape()))
        if old in variances and old.cell:
            each = len(everyone[0]) // len(variances)
            first = variances.index(old) * each
            moments = [theirs[first : first + each] for theirs in everyone]
            packed[start : start + size] = shares.pooled(old.cell.array.astype(float), moments)
        start += size


def _joined(variable: SDVariable, batch_sizes: set[Dim], parts: Sequence[Array]) -> Array:
    """The value for a whole batch: the parts in order along the axis that is the batch's, else rank 0's."""
    shape = variable.getShape()
    axes = [axis for axis, size in enumerate(shape) if size in batch_sizes]
    axes += [0] if shape and not isinstance(shape[0], int) else []
    return np.concatenate(parts, axes[0]) if axes else parts[0]
