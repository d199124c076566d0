"""The schedule: kernels made of tasks, each a run of nests for a range of blocks, and the steps between kernels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from samediff.compiler.cuda import products
from samediff.compiler.cuda.control import on_device
from samediff.compiler.cuda.forms import (
    THREADS,
    WARP,
    InnerRepeat,
    Partial,
    Tiled,
    Total,
    Verify,
    kept_axes,
    runs_across,
    serial_axes,
)
from samediff.compiler.cuda.grouping import Grouping, Stage, own_rows, row_counts
from samediff.compiler.cuda.hints import Hints
from samediff.compiler.cuda.splitting import for_grid
from samediff.compiler.expressions import Access, Buffer, Expr, Rewriter
from samediff.compiler.fusion import Nest, mark_transient, nests
from samediff.compiler.rows import merging
from samediff.compiler.statements import Nested, Sizing, Statement, Step, Store, axis, extent, in_order
from samediff.core.sizes import Dim, ceil_divide, product, substitute

_SHARED_BYTES = 24 << 10  # of the 48 KB that every GPU gives a block; more would leave room for too few blocks
_BLOCKS = 512


class Shared(NamedTuple):
    """Where in shared memory a buffer's rows lie while a block has them."""

    start: int  # in bytes
    row: int  # elements


@dataclass(eq=False)
class Task:
    """Steps for `blocks` blocks, each of which takes `share` of the rows; or a tile of a product, and one nest."""

    steps: list[Nest | Step]
    rows: Dim = 1
    share: int = 1
    blocks: Dim = 1
    product: Tiled | None = None
    shared: dict[Buffer, Shared] = field(default_factory=dict)


@dataclass(eq=False)
class Kernel:
    """Tasks side by side. The block that finishes last goes on to the tail."""

    tasks: list[Task]
    tail: Task | None
    threads: int

    @property
    def parts(self) -> list[Task]:
        """The tasks and the tail."""
        return [*self.tasks, *filter(None, [self.tail])]


def touched(step: Nest | Step) -> list[Buffer]:
    """The buffers that a nest, or a step apart from its bodies, really reads or writes."""
    if isinstance(step, Nest):
        return [access.buffer for access in step.accesses()]
    return list(step.inputs[1:]) if isinstance(step, Verify) else [*step.inputs, *step.outputs]


def schedule(
    statements: Sequence[Statement], kept: Collection[Buffer], hints: Hints, tf32: bool
) -> list[Kernel | Step]:
    """What to run, in order. The temporaries in `kept` are read after the run."""
    steps = _Scheduler(hints, tf32).steps(statements, kept)
    tasks = [task for step in in_order(steps) if isinstance(step, Kernel) for task in step.parts]
    users = Counter(kept)
    users.update(buffer for step in in_order(steps) if isinstance(step, Step) for buffer in touched(step))
    used = [{buffer for step in in_order(task.steps) for buffer in touched(step)} for task in tasks]
    users.update(buffer for buffers in used for buffer in buffers)
    users.update(access.buffer for task in tasks if task.product for access in task.product.reads)
    for task, buffers in zip(tasks, used, strict=True):
        _keep_close(task, {each for each in buffers if each.role == "temporary" and users[each] == 1})
    return steps


def _keep_close(task: Task, private: set[Buffer]) -> None:
    """Hold the buffers that no other task sees in registers, or else in shared memory while there is room."""
    steps = list(dict.fromkeys(in_order(task.steps)))
    found = [step for step in steps if isinstance(step, Nest)]
    whole = {buffer for step in steps if isinstance(step, Step) for buffer in touched(step)}
    if task.product:
        return mark_transient(found, {each for each in private if each.size == task.rows})
    mark_transient(found, private - whole)
    fits = dict.fromkeys((buffer for step in steps for buffer in touched(step) if buffer in private), True)
    if task.rows != 1:
        fits.update(dict.fromkeys(whole, False))
        for store in (store for nest in found for store in nest.stores):
            fits.update((x.buffer, False) for x in (*store.reads, store.target) if task.rows not in own_rows(store, x))
    rows = {buffer: row for buffer in fits if fits[buffer] and isinstance(row := buffer.size // task.rows, int)}
    start = 0
    for buffer in sorted(rows, key=lambda each: rows[each] * each.dtype.width()):
        end = start + -(-rows[buffer] * task.share * buffer.dtype.width() // 8) * 8
        if end <= _SHARED_BYTES:
            task.shared[buffer], start = Shared(start, rows[buffer]), end


class _Scheduler:
    def __init__(self, hints: Hints, tf32: bool) -> None:
        self._hints, self._tf32 = hints, tf32
        self._blocks: dict[Buffer, Dim] = {}  # for the totals of each `Partial`

    def steps(self, statements: Sequence[Statement], outer: Collection[Buffer]) -> list[Kernel | Step]:
        found: list[Kernel | Step] = []
        prepared = self._prepared(products.arranged(statements, outer, self._hints, self._tf32))
        for sizing, run in groupby(prepared, lambda each: isinstance(each, Sizing)):
            for stage in list(run) if sizing else Grouping(list(run), self._hints).stages():
                if isinstance(stage, Nested):
                    stage.bodies = [self.steps(body, set(touched(stage))) for body in stage.bodies]
                assert not isinstance(stage, Store)
                found.append(stage if isinstance(stage, Step) else self._kernel(stage))
        return found

    def _prepared(self, statements: Sequence[Statement]) -> Iterator[Statement]:
        for each in statements:
            if isinstance(each, Step):
                yield on_device(each, self._hints) or each
            else:
                yield from [each] if isinstance(each, Tiled) else for_grid(each, self._hints)

    def _kernel(self, stage: Stage) -> Kernel:
        # A loop over rows has a kernel to itself. Its steps wait on each other, so more threads shorten each.
        rows, (first, *_) = stage.groups[0]
        wide = isinstance(first, InnerRepeat) and rows != 1 and self._width(first.bodies[0], rows) >= 16 * 1024
        tasks = [self._task(*group) for group in stage.groups]
        return Kernel(tasks, self._task(1, stage.tail) if stage.tail else None, 1024 if wide else THREADS)

    def _task(self, rows: Dim, statements: Sequence[Statement]) -> Task:
        head = next((each for each in statements if isinstance(each, Tiled)), None)
        first = statements[0]
        share = 1 if head else self._share(first.bodies[0] if isinstance(first, InnerRepeat) else statements, rows)
        blocks = ceil_divide(rows, share)
        if head:
            batch, down, across = head.matrix_axes()
            tiles = (ceil_divide(extent(down), head.tile.rows), ceil_divide(extent(across), head.tile.columns))
            blocks = product((*map(extent, batch), *tiles))
        for each in statements:
            if isinstance(each, Partial):
                self._blocks[each.target.buffer] = blocks
                each.target.buffer.size = blocks * product(map(extent, kept_axes(each)))
        if not head:
            return Task(self._nests(statements, rows), rows, share, blocks)
        row = axis(0, rows)
        made = Store((row,), Access(head.target.buffer, row.size()), Expr("product", head.value.dtype, (), "product"))
        following = [self._in_rows(each, rows) for each in statements if isinstance(each, Store) and each is not head]
        return Task([Nest([made, *following])], rows, share, blocks, head)

    def _nests(self, statements: Sequence[Statement], rows: Dim) -> list[Nest | Step]:
        found: list[Nest | Step] = []
        waiting: list[Store] = []
        checked = set()
        for each in statements:
            if isinstance(each, Store):
                waiting.append(self._in_rows(each, rows))
                continue
            if isinstance(each, Verify) and each.inputs:
                # A training step has the same check before each update.
                if each.inputs[1] in checked:
                    continue
                checked.add(each.inputs[1])
            if isinstance(each, Nested):
                each.bodies = [self._nests(body, rows) for body in each.bodies]
            found += [*nests(waiting), each]
            waiting = []
        return [*found, *nests(waiting)]

    def _in_rows(self, store: Store, rows: Dim) -> Store:
        """The statement with the rows as its first axis."""
        if isinstance(store, Total):
            *kept, guess = store.axes
            part = axis(len(kept), self._blocks[store.reads[0].buffer])
            rewriter = Rewriter(lambda size: substitute(size, {guess: part.size()}))
            store = store.rewritten(rewriter, axes=(*kept, part), reduced=(part,))
        if rows == 1:
            return store
        return merging(store, row_counts(store).index(rows))

    def _width(self, statements: Sequence[Statement], rows: Dim) -> int:
        """For how many threads one row has work. A reduction's threads should have several terms each."""
        stores = (each for each in statements if isinstance(each, Store))
        counts = (self._hints(x.count()) // (4 if x.reduced else self._hints.count(serial_axes(x))) for x in stores)
        return max(max(counts, default=1) // self._hints(rows), 1)

    def _share(self, statements: Sequence[Statement], rows: Dim) -> int:
        """The rows for a block: work for all its threads, and more only once there are blocks enough."""
        hints, width = self._hints, self._width(statements, rows)
        count = hints(rows)
        share = max(THREADS // width, min(count // _BLOCKS, 8 * THREADS // width), 1)
        for store in statements:
            if isinstance(store, Partial):
                share = max(share, -(-count // store.blocks))
            elif isinstance(store, Store) and store.reduced and runs_across([store]):
                share = max(share, WARP // 2 * count // hints.count(kept_axes(store)))
        share = share if share < WARP else -(-share // WARP) * WARP
        return min(share, max(rows, 1)) if isinstance(rows, int) else share
