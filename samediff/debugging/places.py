"""Names the part of the user's program that an op stands for, though it be a gradient or a copy in a body."""

from __future__ import annotations

from typing import NamedTuple

from samediff.compiler.program import Origin
from samediff.core.function import DifferentialFunction


class Place(NamedTuple):
    """An op that the user added, or its gradient. With no op, work that the library added, such as the updater."""

    op: DifferentialFunction | None
    backward: bool = False

    @classmethod
    def of(cls, origin: Origin) -> Place:
        """The place of any op."""
        backward = False
        while origin:
            backward, original = backward or origin.forward is not None, origin.kernel_owner()
            if original is not origin and original.source:
                origin = original
            elif origin.forward:
                origin = origin.forward
            else:
                break
        return cls(origin, backward)

    @property
    def name(self) -> str:
        """The name of the op's result, which is the one that users choose."""
        if not self.op:
            return "(no op)"
        name = self.op.results[0].label
        return f"gradient of {name}" if self.backward else name

    @property
    def line(self) -> str:
        """The file and line that added the op."""
        return str(self.op.source) if self.op and self.op.source else ""
