"""Rewrites stores so that enough threads can share them: long reductions, running sums and scatters."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any, TypeVar

from samediff.compiler.cuda.forms import (
    BLOCK,
    WARP,
    Atomic,
    Dot,
    Partial,
    Total,
    kept_axes,
    runs_across,
)
from samediff.compiler.cuda.hints import Hints
from samediff.compiler.expressions import (
    Access,
    Buffer,
    Expr,
    Rewriter,
    constant,
    guarded,
    index_value,
    load,
    open_guards,
    walk,
)
from samediff.compiler.rows import regrouped
from samediff.compiler.statements import Store, axis, extent
from samediff.core.dtypes import DataType
from samediff.core.shapes import flatten, unflatten
from samediff.core.sizes import Atom, Dim, ceil_divide, linear_in, never_negative, product, substitute
from samediff.ops.primitives.reduction import accumulator, identity

S = TypeVar("S", bound=Store)
_BLOCKS = 512  # enough to fill a large GPU
_LONG = 1 << 15  # elements for one block beyond which a reduction is split
_SHORT = 256  # terms that are not worth a second stage
_CHUNK = 64  # elements of a running sum that one thread adds up


def as_kind(kind: type[S], store: Store, **changes: Any) -> S:
    """The statement as one of another class."""
    return kind(**{each.name: getattr(store, each.name) for each in dataclasses.fields(Store)} | changes)


def index_of(axes: tuple[Atom, ...]) -> Dim:
    """The position of an index among all those of the axes."""
    return flatten(tuple(each.size() for each in axes), tuple(map(extent, axes)))


def for_block(store: Store, hints: Hints) -> list[Store]:
    """Statements with the same effect, whose first axes are independent and whose last are reduced or serial."""
    parts = _unordered(store, hints) if store.ordered else [_plain(store)]
    return [_kept_first(each) for each in parts]


def for_grid(store: Store, hints: Hints) -> Iterator[Store]:
    """The same, with what would leave most of the GPU idle in several stages."""
    kept = hints.count(kept_axes(store))
    if store.reduced:
        yield from _reduction(_plain(store), kept, hints)
    elif _is_running(store) and hints.count(store.ordered) >= 8 * _CHUNK and kept < _LONG:
        yield from _running(_kept_first(store), hints)
    else:
        yield from for_block(store, hints)


def _plain(store: Store) -> Store:
    return as_kind(Dot, store, product=None) if store.product else store


def _kept_first(store: Store) -> Store:
    kept = kept_axes(store)
    return regrouped(store, [(each,) for each in sorted(store.axes, key=lambda each: each not in kept)])


def _reduction(store: Store, kept: int, hints: Hints) -> list[Store]:
    length = hints.count(store.reduced)
    leading = next((store.axes[:n] for n, each in enumerate(store.axes) if each not in store.reduced), store.axes)
    rows = hints.count(leading)
    shareable = bool(leading) and (rows >= _BLOCKS // 2 or kept * length // rows <= _LONG // 2)
    if shareable and length > (_SHORT if kept <= 2 * WARP else 4 * _SHORT) and kept < 8192:
        return _by_block(store, min(rows, max(min(_BLOCKS, length // 16), 1024 // kept)))
    blocks = -(-kept // WARP) if runs_across([store]) else kept
    each = kept * length // blocks
    if blocks >= _BLOCKS // 2 or each <= _LONG:
        return [_kept_first(store)]
    return split(store, min(_BLOCKS // blocks, 4 * each // _LONG), accumulator(str(store.combine), store.value.dtype))


def _combining(kind: type[S], store: Store, totals: Buffer, parts: int) -> S:
    """The statement that combines `parts` totals for each result of `store`."""
    old = kept_axes(store)
    kept = tuple(axis(number, extent(each)) for number, each in enumerate(old))
    values, part = {a: b.size() for a, b in zip(old, kept, strict=True)}, axis(len(kept), parts)
    target = Rewriter(lambda size: substitute(size, values)).access(store.target)
    return kind((*kept, part), target, load(Access(totals, index_of((part, *kept)))), store.combine, (part,))


def _by_block(store: Store, blocks: int) -> list[Store]:
    kept = kept_axes(store)
    count = product(map(extent, kept))
    totals = Buffer(accumulator(str(store.combine), store.value.dtype), count * blocks)
    partial = as_kind(Partial, store, target=Access(totals, BLOCK.size() * count + index_of(kept)), blocks=blocks)
    return [partial, _combining(Total, store, totals, blocks)]


def _within(guards: tuple[Dim, ...], values: dict[Atom, Dim]) -> Rewriter:
    """Substitutes `values`, and touches memory only where the guards hold."""
    return Rewriter(lambda size: substitute(size, values), lambda at: at._replace(guards=(*at.guards, *guards)))


def split(store: Store, parts: int, dtype: DataType) -> list[Store]:
    """A reduction in `parts` stretches, along a new first axis, and the statement that combines those."""
    old, lengths = kept_axes(store), tuple(map(extent, store.reduced))
    stretch = ceil_divide(product(lengths), parts)
    part, *kept, inner = (axis(n, size) for n, size in enumerate((parts, *map(extent, old), stretch)))
    at = index_of((part, inner))
    values: dict[Atom, Dim] = {a: b.size() for a, b in zip(old, kept, strict=True)}
    values.update(zip(store.reduced, unflatten(at, lengths), strict=True))
    inside = tuple(guard for guard in [product(lengths) - 1 - at] if not never_negative(guard))
    totals, rewriter = Buffer(dtype, product(map(extent, (part, *kept)))), _within(inside, values)
    nothing = constant(identity(str(store.combine), store.value.dtype), store.value.dtype)
    first = store.rewritten(
        rewriter,
        axes=(part, *kept, inner),
        reduced=(inner,),
        target=Access(totals, index_of((part, *kept))),
        value=guarded(inside, rewriter(store.value), nothing),
    )
    return [first, _combining(Store, store, totals, parts)]


def previous(store: Store) -> Access | None:
    """If a store is serial along one axis and reads what it wrote for the index before, that read."""
    if len(store.ordered) != 1 or store.target.offset:
        return None
    before = store.ordered[0].size() - 1
    position = substitute(store.target.position, {store.ordered[0]: before})
    reads = [each for each in store.reads if each.buffer is store.target.buffer]
    return reads[0] if len(reads) == 1 and reads[0].position == position and before in reads[0].guards else None


def _is_running(store: Store) -> bool:
    """Whether it is a running sum, maximum or minimum. A product, regrouped, could meet 0 times infinity."""
    if store.value.op not in ("add", "max", "min") or not previous(store) or store.target.guards:
        return False
    first = store.value.args[0]
    return first.op == "select" and first.args[1].detail == previous(store) and first.args[2].op == "const"


def _running(store: Store, hints: Hints) -> Iterator[Store]:
    """The total of each chunk, the running total of those, and then each chunk from where the one before ends."""
    *kept, along = store.axes
    kind, (first, term) = store.value.op, store.value.args
    chunk, inner = axis(len(kept), ceil_divide(extent(along), _CHUNK)), axis(len(kept) + 1, _CHUNK)
    outer, at, nothing = (*kept, chunk), index_of((chunk, inner)), first.args[2]
    inside = open_guards((extent(along) - 1 - at,)) or ()
    rewriter, place = _within(inside, {along: at}), index_of(outer)
    totals, ends = (Buffer(term.dtype, product(map(extent, outer))) for _ in range(2))
    yield Store((*outer, inner), Access(totals, place), guarded(inside, rewriter(term), nothing), kind, (inner,))
    later = (chunk.size() - 1,)
    start = guarded(later, load(Access(ends, place - 1, later)), nothing)
    running = start.apply(kind, load(Access(totals, place)))
    yield from for_grid(Store(outer, Access(ends, place), running, ordered=(chunk,)), hints)
    target, later = rewriter.access(store.target), (inner.size() - 1,)
    before = Access(target.buffer, substitute(target.position, {inner: later[0]}), (*later, *inside))
    yield Store(
        (*outer, inner), target, guarded(later, load(before), start).apply(kind, rewriter(term)), ordered=(inner,)
    )


def _unordered(store: Store, hints: Hints) -> list[Store]:
    """A store with ordered axes, freed of them where that can be done."""
    target, value = store.target, store.value
    in_place = value.op in ("accumulate", "add", "mul", "max", "min") and value.args[0].detail == target
    rest = walk(value.args[1] if in_place else value)
    if any(each.op == "load" and each.detail.buffer is target.buffer for each in rest):
        return [store]
    length = hints.count(store.ordered)
    if not in_place:
        return _last_wins(store) if target.offset and length > _SHORT else [store]
    if _distinct(store, hints):
        return [dataclasses.replace(store, ordered=())]
    if target.buffer.dtype.width() >= 4 and (length > 4 or not target.offset):
        return [as_kind(Atomic, store)]
    # Windows overlap along the axes after the ordered one too.
    inward = store.axes[store.axes.index(store.ordered[0]) :]
    return [store if target.offset else dataclasses.replace(store, ordered=inward)]


def _distinct(store: Store, hints: Hints) -> bool:
    """Whether it can be proved that no two indices have the same target."""
    slopes = {each: parts[0] for each in store.axes if (parts := linear_in(store.target.position, each))}
    if store.target.offset or len(slopes) < len(store.axes):
        return False
    reach: Dim = 0
    for each in sorted(slopes, key=lambda each: hints(slopes[each])):
        if not never_negative(slopes[each] - reach - 1):
            return False
        reach = reach + slopes[each] * (extent(each) - 1)
    return True


def _last_wins(store: Store) -> list[Store]:
    """A scatter that sets: find the last index that aims at each element, and let only that one write."""
    place = store.target._replace(buffer=Buffer(DataType.LONG, store.target.buffer.size))
    turn = index_value(index_of(store.ordered))
    wins = Expr("only_if", store.value.dtype, (load(place).test("eq", turn), store.value))
    return [
        # Whatever the memory held, it is below every turn after this.
        as_kind(Atomic, store, target=place, value=load(place).apply("min", -1)),
        as_kind(Atomic, store, target=place, value=load(place).apply("max", turn)),
        dataclasses.replace(store, value=wins, ordered=()),
    ]
