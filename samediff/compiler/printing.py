"""Statements as text."""

from __future__ import annotations

from samediff.compiler.expressions import Access, Buffer, Expr
from samediff.compiler.fusion import Nest
from samediff.compiler.statements import Library, Nested, Repeat, Sizing, Store, extent


class Printer:
    """Writes statements as text, numbering buffers as they appear."""

    def __init__(self) -> None:
        self._names: dict[Buffer, str] = {}

    def buffer(self, buffer: Buffer) -> str:
        """`t3` for a temporary, `a3` for an argument, `l3` for a literal."""
        return self._names.setdefault(buffer, f"{buffer.role[0]}{len(self._names)}")

    def access(self, access: Access, shared: dict[Expr, str]) -> str:
        """`t3[4*i1+i2]`."""
        offset = f" + {self.expression(access.offset, shared)}" if access.offset else ""
        return f"{self.buffer(access.buffer)}[{access.position}{offset}]"

    def expression(self, expression: Expr, shared: dict[Expr, str]) -> str:
        """The expression as nested calls. One that recurs is named where it first stands."""
        if expression.op == "load":
            return self.access(expression.detail, shared)
        if expression.op == "inside":
            return " and ".join(f"{guard} >= 0" for guard in expression.detail)
        if not expression.args:
            return str(expression.detail)
        if shared.get(expression):
            return shared[expression]
        name = expression.dtype.name if expression.op == "cast" else expression.op
        text = f"{name}({', '.join(self.expression(argument, shared) for argument in expression.args)})"
        if expression not in shared:
            return text
        shared[expression] = f"v{sum(map(bool, shared.values()))}"
        return f"({shared[expression]} := {text})"

    def store(self, store: Store) -> str:
        """The assignment, without its loops."""
        arguments = [argument for each in store.expressions for argument in each.args]
        shared = {argument: "" for argument in arguments if arguments.count(argument) > 1}
        value = self.expression(store.value, shared)
        if store.combine:
            value = f"{store.combine} over {', '.join(map(str, store.reduced))} of {value}"
        return f"{self.access(store.target, shared)} = {value}"

    def nest(self, nest: Nest) -> list[str]:
        """The loops, and the assignments under them."""
        loops = f"for {', '.join(f'{axis} < {extent(axis)}' for axis in nest.axes)}:" if nest.axes else "once:"
        return [loops, *("    " + self.store(store) for store in nest.stores)]

    def step(self, step: Library | Sizing) -> str:
        """A step with nothing inside."""
        if isinstance(step, Library):
            inputs, outputs = (", ".join(map(self.buffer, each)) for each in (step.inputs, step.outputs))
            return f"{outputs} = in Python: {step.node.primitive!r} of {inputs}"
        conditions = " and ".join(f"{left} {relation} {right}" for left, relation, right, *_ in step.requirements)
        return f"{step.atom} = {self.buffer(step.inputs[0])}[0]" if step.atom else f"require {conditions}"

    def headings(self, step: Nested) -> list[str]:
        """A line for each body."""
        if not isinstance(step, Repeat):
            return [f"if {self.buffer(step.inputs[0])}[0]:", "else:"]
        if step.length is None:
            return [f"while {self.buffer(step.outputs[0])}[0]:"]
        slices = "".join(f", {self.buffer(part)} in {self.buffer(whole)}" for part, whole in step.slices)
        return [f"repeat {step.length} times{' backwards' * step.reverse}{slices}:"]
