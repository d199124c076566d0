"""Sorts statements into as few kernels as their dependencies allow.

A *group* is statements that fall into the same rows, each needing only its own row of the others, so that a block
can take some rows through all of them. With a single row, one block runs the whole group. A kernel runs any number
of groups that do not depend on each other, side by side. The block that finishes last then runs the kernel's *tail*:
small statements that need the results of many blocks.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from samediff.compiler.cuda.forms import InnerChoose, InnerRepeat, Partial, Tiled, Verify, kept_axes
from samediff.compiler.cuda.hints import Hints
from samediff.compiler.expressions import Access
from samediff.compiler.fusion import dependencies
from samediff.compiler.memory import bytes_of
from samediff.compiler.statements import Nested, Statement, Step, Store, extent
from samediff.core.sizes import Atom, Dim, linear_in, product, unknowns
from samediff.ops.primitives.movement import Concat

MOST_BUFFERS = 2000  # for a kernel, whose arguments must fit in 32,764 bytes
_MANY_ROWS = 256
# What one block does in about the time of a launch.
_ELEMENTS, _TERMS, _WORK = 2048, 1 << 14, 1 << 18
_PIECES = 64
_SIDE_BY_SIDE, _TAIL, _BETWEEN = range(3)  # a place is three times the number of a kernel, plus one of these

Rows = frozenset[Dim]
_ONE: Rows = frozenset([1])


class Stage(NamedTuple):
    """The statements of one kernel. Each group comes with its number of rows."""

    groups: list[tuple[Dim, list[Statement]]]
    tail: list[Statement]


def leading_axes(store: Store) -> tuple[Atom, ...]:
    """The axes from which rows can be made."""
    allowed = store.reduced if isinstance(store, Partial) else kept_axes(store)
    return next((store.axes[:n] for n, each in enumerate(store.axes) if each not in allowed), store.axes)


def row_counts(store: Store) -> list[Dim]:
    """The number of rows that none of those axes make, the first, the first two, and so on."""
    axes = leading_axes(store)
    return [product(map(extent, axes[:count])) for count in range(len(axes) + 1)]


def own_rows(statement: Statement, access: Access) -> Rows:
    """The numbers of rows for which each touches only its own equal stretch of the buffer."""
    if not isinstance(statement, Store) or access.offset:
        return _ONE
    if isinstance(statement, Tiled):
        # What follows a tile takes each element as the product's thread has it, wherever that lies.
        count = product(map(extent, kept_axes(statement)))
        return frozenset([count]) if access is statement.target and count == access.buffer.size else _ONE
    found: list[Dim] = [1]
    rest = access.position
    for each in leading_axes(statement):
        parts, rows = linear_in(rest, each), found[-1] * extent(each)
        if not parts or parts[0] * rows != access.buffer.size or any(each in unknowns(x) for x in access.guards):
            break
        found.append(rows)
        rest = parts[1]
    return frozenset(found)


def weight(statement: Statement) -> int:
    """At least the number of arguments that the statement adds to a kernel."""
    inner = [each for body in statement.bodies for each in body] if isinstance(statement, Nested) else []
    own = len(statement.inputs) + len(statement.outputs) if isinstance(statement, Step) else len(statement.reads) + 1
    return own + sum(map(weight, inner))


@dataclass(eq=False)
class _Group:
    place: int
    rows: Rows  # all the numbers that would do
    members: list[int] = field(default_factory=list)
    tiles: int = 0
    flat: bool = True  # whether each member could follow a tile: it has one index for each row


class Grouping:
    """Puts each statement as early as it can go, and then moves later what gains by that."""

    def __init__(self, statements: Sequence[Statement], hints: Hints) -> None:
        self._statements, self._hints = statements, hints
        self._groups: list[_Group] = []  # of each statement
        self._later: list[list[tuple[int, Rows]]] = [[] for _ in statements]
        self._load: Counter[int] = Counter()
        for number, links in enumerate(self._links()):
            for other, rows in links:
                self._later[other].append((number, rows))
            self._place(number, links)
        for group in sorted(dict.fromkeys(self._groups), key=lambda each: (-each.place, -max(each.members))):
            if group.members and group.place % 3 != _BETWEEN:
                self._delay(group)

    def stages(self) -> Iterator[Stage | Step]:
        """The kernels and the steps between them, in order."""
        places: dict[int, list[_Group]] = {}
        for group in dict.fromkeys(self._groups):
            places.setdefault(group.place, []).append(group)
        for kernel in sorted({place // 3 for place in places}):
            groups, tail, between = (places.get(3 * kernel + part, []) for part in range(3))
            if tail and all(1 in each.rows for each in groups) and self._elements(groups) <= _TERMS:
                yield Stage([(1, self._members(groups + tail))], [])
            elif groups:
                # Those in one block tend to take longest, and so start first.
                rows = {each: max(each.rows, key=lambda count: (self._hints(count), str(count))) for each in groups}
                groups.sort(key=lambda each: rows[each] != 1)
                yield Stage([(rows[each], self._members([each])) for each in groups], self._members(tail))
            for step in self._members(between):
                assert isinstance(step, Step)
                yield Stage([(step.rows, [step])], []) if isinstance(step, InnerRepeat) else step

    def _members(self, groups: Sequence[_Group]) -> list[Statement]:
        return [self._statements[number] for number in sorted(number for each in groups for number in each.members)]

    def _elements(self, groups: Sequence[_Group]) -> int:
        return sum(self._hints(each.count()) for each in self._members(groups) if isinstance(each, Store))

    def _links(self) -> Iterator[list[tuple[int, Rows]]]:
        """For each statement, those that it must follow, and the rows with which it may share their group.

        The pieces of a concatenation fill one buffer but do not overlap, so they need not follow each other.
        """
        batches: dict[object, dict[int, Rows]] = {}
        pieces: dict[int, dict[int, Rows]] = {}
        for number, earlier in enumerate(dependencies(self._statements, own_rows)):
            statement = self._statements[number]
            if isinstance(statement, Store) and statement.node and isinstance(statement.node.primitive, Concat):
                key = (statement.node, statement.target.buffer)
                if len(batches.setdefault(key, {})) == _PIECES:
                    batches[key] = {}
                pieces[number] = batches[key]
                pieces[number][number] = own_rows(statement, statement.target)
            yield [
                (piece, own & rows)
                for other, own, theirs in earlier
                if other not in pieces.get(number, ())
                for piece, rows in ((other, theirs), *pieces.get(other, {}).items())
            ]

    def _alone(self, number: int) -> _Group:
        """A group of one statement, with the numbers of rows that would keep the GPU busy enough."""
        store, hints = self._statements[number], self._hints
        if not isinstance(store, Store):
            return _Group(0, _ONE, [number], flat=False)
        counts, count = row_counts(store), hints(store.count())
        if isinstance(store, Tiled):
            return _Group(0, frozenset(counts[-1:]), [number], tiles=1)

        def fits(rows: int) -> bool:
            most = _TERMS if store.reduced else _ELEMENTS if rows == 1 else 2 * _ELEMENTS
            return rows >= _MANY_ROWS or (count <= most * rows and count * store.cost <= _WORK * rows)

        rows = frozenset([counts[-1], *(each for each in counts if fits(hints(each)))])
        return _Group(0, rows, [number], flat=leading_axes(store) == store.axes and not store.ordered)

    def _place(self, number: int, links: list[tuple[int, Rows]]) -> None:
        statement, group = self._statements[number], self._alone(number)
        self._groups.append(group)
        latest = max((self._groups[other].place for other, _ in links), default=-1)
        kernel, part = divmod(latest, 3)
        inside = isinstance(statement, (Store, Verify, InnerChoose))
        if not inside and not (isinstance(statement, InnerRepeat) and statement.rows == 1):
            group.place = 3 * kernel + _BETWEEN
            return
        room = self._load[kernel] < MOST_BUFFERS
        if room and part == _SIDE_BY_SIDE and self._join(group, links, latest):
            pass
        elif room and part != _BETWEEN and 1 in group.rows:
            group.place = 3 * kernel + _TAIL
        else:
            kernel += 1
            while self._load[kernel] >= MOST_BUFFERS:
                kernel += 1
            group.place = 3 * kernel
        self._load[kernel] += weight(statement)

    def _join(self, group: _Group, links: list[tuple[int, Rows]], place: int) -> bool:
        """Merge a group with all those at `place` that it is linked to, if some number of rows suits them all."""
        near = [(self._groups[other], rows) for other, rows in links if self._groups[other].place == place]
        everyone = list(dict.fromkeys([group, *(each for each, _ in near)]))
        rows = group.rows.intersection(*(each.rows & shared for each, shared in near))
        tiles, flat = sum(each.tiles for each in everyone), all(each.flat for each in everyone)
        if not rows or (rows == _ONE and any(each.rows != _ONE for each, _ in near)):
            return False
        if tiles and (tiles > 1 or not flat or any(self._count(each) not in rows for each in everyone)):
            return False
        merged = max(everyone, key=lambda each: len(each.members))
        for each in everyone:
            if each is not merged:
                for number in each.members:
                    self._groups[number] = merged
                merged.members += each.members
                each.members = []
        merged.place, merged.rows, merged.tiles, merged.flat = place, rows, tiles, flat
        return True

    def _count(self, group: _Group) -> Dim | None:
        """The number of results of each member of a flat group, if they agree."""
        counts = {row_counts(each)[-1] for each in self._members([group]) if isinstance(each, Store)}
        return counts.pop() if len(counts) == 1 else None

    def _delay(self, group: _Group) -> None:
        """Take work out of a tail, which one block runs; join readers; and fill no memory long before it is read."""
        links = [link for number in group.members for link in self._later[number] if self._groups[link[0]] is not group]
        needed = min((self._groups[other].place for other, _ in links), default=None)
        kernel, part = divmod(group.place, 3)
        load = sum(map(weight, self._members([group])))

        def has_room(number: int) -> bool:
            return number > kernel and 0 < self._load[number] < MOST_BUFFERS - load

        joins = needed is not None and needed % 3 == _SIDE_BY_SIDE and (part == _TAIL or group.rows != _ONE)
        if needed is not None and joins and has_room(needed // 3) and self._join(group, links, needed):
            self._load[needed // 3] += load
            return
        last = kernel + 1 if needed is None else (needed - 1) // 3
        target = min(kernel + 1, last) if part == _TAIL else last if needed and self._grows(group) else kernel
        if has_room(target):
            group.place = 3 * target
            self._load[target] += load

    def _grows(self, group: _Group) -> bool:
        """Whether the group fills more temporary memory than it reads."""
        members = self._members([group])
        written = {access.buffer for each in members for access in each.writes}
        read = {access.buffer for each in members for access in each.reads} - written
        filled, freed = (
            sum(self._hints(bytes_of(x)) for x in part if x.role == "temporary") for part in (written, read)
        )
        return filled > freed
