"""Decides which updates may be written over the variables that they replace."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from samediff.compiler.cpu.schedule import Scheduled, nests_of
from samediff.compiler.expressions import Buffer
from samediff.compiler.fusion import Nest, row_length
from samediff.compiler.statements import Step, Store


class _Place(NamedTuple):
    """Where a store runs. Places sort in the order of running."""

    number: int
    step: int
    nest: Nest
    store: Store


def overwritable(steps: Sequence[Scheduled], pairs: Mapping[int, tuple[Buffer, Buffer]]) -> list[int]:
    """The keys of those (new, old) pairs that can be one array.

    No old element may be read after its new one is written, and no later step may fail and leave it half done.
    """
    stores = [
        (number, nest, store) for number, step in enumerate(steps) for nest in nests_of(step) for store in nest.stores
    ]
    last_fallible = max((number for number, step in enumerate(steps) if isinstance(step, Step)), default=-1)
    nested = {buffer for step in steps if isinstance(step, Step) for buffer in step.outputs}
    writers: dict[Buffer, list[_Place]] = {}
    readers: dict[Buffer, list[_Place]] = {}
    for place in (_Place(number, *each) for number, each in enumerate(stores)):
        writers.setdefault(place.store.target.buffer, []).append(place)
        for buffer in {access.buffer for access in place.store.reads}:
            readers.setdefault(buffer, []).append(place)

    def safe(new: Buffer, old: Buffer) -> bool:
        changes, reads = writers.get(new, []), readers.get(old, [])
        if len(changes) > 1 and changes[0].store.copies() and changes[0].store.reads[0].buffer is old:
            # Copying an array onto itself changes nothing, so only the patches that follow count.
            changes, reads = changes[1:], [place for place in reads if place is not changes[0]]
        if not changes or new in nested or changes[0].step <= last_fallible:
            return False
        return all(
            place.step < changes[0].step or (len(changes) == 1 and _in_time(place, changes[0], old)) for place in reads
        )

    return [key for key, (new, old) in pairs.items() if safe(new, old)]


def _in_time(reader: _Place, writer: _Place, old: Buffer) -> bool:
    """Whether a store in the writer's own step reads each element before the writer replaces it."""
    target, accesses = writer.store.target, [access for access in reader.store.reads if access.buffer is old]
    if reader.number > writer.number or target.offset or writer.store.ordered:
        return False
    if reader.nest is writer.nest:
        return not writer.store.reduced and all(access == target._replace(buffer=old) for access in accesses)
    return all(
        row_length(*pair) is not None for pair in [(writer.store, target), *((reader.store, a) for a in accesses)]
    )
