"""Work that depends on stored arrays alone, such as packing a weight, is kept from one call to the next."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence

from samediff.compiler.expressions import Access, Buffer, load
from samediff.compiler.statements import Choose, Statement, Store, estimate
from samediff.core.dtypes import DataType

_GROWTH = 4  # how many times larger than what it is made from a result may be, and still be kept
_LEAST_WORK = 2000  # instructions, below which skipping the work does not repay the test


def steady_buffers(statements: Sequence[Statement], stored: Collection[Buffer]) -> set[Buffer]:
    """`stored`, and the temporaries that follow from those and from literals whatever the unknown sizes are."""
    left = Counter(access.buffer for statement in statements for access in statement.writes)
    steady, spoilt = {each for each in stored if each not in left}, set[Buffer]()
    for statement in statements:
        sources = {each.buffer for each in statement.reads} - {each.buffer for each in statement.writes}
        # A buffer that is read and then written over holds two values.
        spoilt.update(each for each in sources if left[each])
        if isinstance(statement, Store):
            target = statement.target.buffer
            if not _is_fixed(statement, sources) or any(x not in steady and x.role != "literal" for x in sources):
                spoilt.add(target)
            left[target] -= 1
            if not left[target] and sources and target not in spoilt and target.role == "temporary":
                steady.add(target)
    return steady


def _is_fixed(store: Store, sources: Collection[Buffer]) -> bool:
    """Whether the store is the same for all sizes, and does not spread a little over much memory."""
    size = store.target.buffer.size
    if not isinstance(size, int) or not isinstance(store.count(), int) or store.symbols():
        return False
    return not sources or size <= _GROWTH * sum(estimate(each.size) for each in sources) + 4096


def with_steady_kept(statements: Sequence[Statement], stored: Collection[Buffer], version: Buffer) -> list[Statement]:
    """The statements, with the steady ones first and run only when the LONG in `version` is new.

    What the others read of theirs gets the role `"kept"`: memory that starts as zeros and outlasts the call.
    """
    steady = steady_buffers(statements, stored)
    once = [each for each in statements if isinstance(each, Store) and each.target.buffer in steady]
    if sum(estimate(each.count()) * each.cost for each in once) < _LEAST_WORK:
        return list(statements)
    others = [each for each in statements if not (isinstance(each, Store) and each.target.buffer in steady)]
    made = {each.target.buffer for each in once}
    kept = list(dict.fromkeys(a.buffer for each in others for a in each.reads if a.buffer in made))
    for buffer in kept:
        buffer.role = "kept"
    seen, stale = Access(Buffer(DataType.LONG, 1, "kept"), 0), Buffer(DataType.BOOL, 1)
    now = load(Access(version, 0))
    refresh = Choose([stale, version, *stored], [seen.buffer, *kept], [[*once, Store((), seen, now)], []])
    return [Store((), Access(stale, 0), now.test("ne", load(seen))), refresh, *others]
