"""Tells when two nests need the same code: when they differ only in which buffers they use, and from where."""

from __future__ import annotations

from collections.abc import Hashable

from samediff.compiler.expressions import Access, Buffer, Expr
from samediff.compiler.fusion import Nest
from samediff.core.sizes import constant_term


class Signature:
    """`key` is equal for such nests. `origins` has each one's buffers, in matching order, with where they start."""

    def __init__(self, nest: Nest) -> None:
        self.origins: dict[Buffer, int] = {}
        self._buffers: dict[Buffer, int] = {}
        self._numbers: dict[Expr, int] = {}
        self._parts: list[Hashable] = []
        for store in nest.stores:
            marked = store.product
            extra = marked and (
                marked.guard,
                marked.packed,
                *map(self._access, filter(None, (marked.left, marked.right, marked.original))),
            )
            values = (
                self._access(store.target),
                self._expression(store.value),
                store.start and self._expression(store.start),
            )
            self._parts.append((store.axes, store.combine, store.reduced, store.ordered, extra, values))
        kinds = [(each.dtype, each.role, each in nest.transient, origin == 0) for each, origin in self.origins.items()]
        self.key: Hashable = (*self._parts, *kinds)

    def _access(self, access: Access) -> Hashable:
        origin = self.origins.setdefault(access.buffer, constant_term(access.position))
        number = self._buffers.setdefault(access.buffer, len(self._buffers))
        position = access.position - origin if origin else access.position
        return number, position, access.guards, access.offset and self._expression(access.offset)

    def _expression(self, expression: Expr) -> int:
        if expression not in self._numbers:
            op, detail = expression.op, expression.detail
            # The text of a number tells the two zeros apart.
            detail = self._access(detail) if op == "load" else repr(detail) if op == "const" else detail
            self._parts.append((op, expression.dtype, detail, *map(self._expression, expression.args)))
            self._numbers[expression] = len(self._parts)
        return self._numbers[expression]
