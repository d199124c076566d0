"""`RNN`, `GRU` and `LSTM`: each one op around a scan."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from samediff.core.errors import OutOfRangeError
from samediff.formats.importing.node import Node
from samediff.formats.onnx.mappings.table import maps
from samediff.ops.checks import fitted, of_rank
from samediff.ops.control.bodies import Variables
from samediff.ops.precision import Precision
from samediff.ops.primitives.indexed import as_positions, checked
from samediff.ops.primitives.movement import positions, reshape, transpose

if TYPE_CHECKING:
    from samediff.variable import SDVariable

# Each takes the graph, the input, and alpha and beta if it has defaults for them, which follow.
_ACTIVATIONS: dict[str, tuple[Callable[..., Any], tuple[float, ...]]] = {
    "affine": (lambda sd, x, a, b: x * a + b, (1.0, 0.0)),
    "elu": (lambda sd, x, a: sd.where(x > 0, x, sd.math.expm1(x) * a), (1.0,)),
    "hardsigmoid": (lambda sd, x, a, b: sd.clipByValue(x * a + b, 0, 1), (0.2, 0.5)),
    "leakyrelu": (lambda sd, x, a: sd.nn.leakyRelu(x, a), (0.01,)),
    "relu": (lambda sd, x: sd.nn.relu(x), ()),
    "scaledtanh": (lambda sd, x, a, b: sd.math.tanh(x * b) * a, (1.0, 1.0)),
    "sigmoid": (lambda sd, x: sd.nn.sigmoid(x), ()),
    "softplus": (lambda sd, x: sd.nn.softplus(x), ()),
    "softsign": (lambda sd, x: sd.nn.softsign(x), ()),
    "tanh": (lambda sd, x: sd.math.tanh(x), ()),
    "thresholdedrelu": (lambda sd, x, a: sd.where(x > a, x, 0), (1.0,)),
}
# The number of gates, and the default activations.
_CELLS = {"RNN": (1, ["Tanh"]), "GRU": (3, ["Sigmoid", "Tanh"]), "LSTM": (4, ["Sigmoid", "Tanh", "Tanh"])}


def _activations(node: Node, directions: int) -> Iterator[Callable[[SDVariable], SDVariable]]:
    """In order. Each that has an alpha or a beta takes the next from the node's lists."""
    given = [iter(node.get(name, ())) for name in ("activation_alpha", "activation_beta")]
    for name in node.get("activations") or _CELLS[node.kind][1] * directions:
        function, defaults = _ACTIVATIONS.get(name.lower()) or node.refuse(f"the activation {name!r}")
        settings = [next(values, default) for values, default in zip(given, defaults, strict=False)]
        yield lambda x, function=function, settings=settings: function(node.sd, x, *settings)  # type: ignore[misc]


class _Cell:
    """One direction of a layer. A step takes the input's share of the gates and the state, and gives the new state."""

    def __init__(self, node: Node, activations: list[Any], recurrent: SDVariable, extra: Any) -> None:
        self.node, self.sd, self.activations = node, node.sd, activations
        self.recurrent, self.hidden = recurrent, recurrent.getShape()[1]
        self.extra = extra  # an LSTM's peepholes, or the recurrent bias of a GRU's candidate

    def _activate(self, number: int, x: SDVariable) -> Any:
        bound = self.node.get("clip")
        return self.activations[number](x if bound is None else self.sd.clipByValue(x, -bound, bound))

    def rnn(self, given: SDVariable, h: SDVariable) -> Variables:
        return [self._activate(0, given + h @ self.recurrent.T)]

    def gru(self, given: SDVariable, h: SDVariable) -> Variables:
        split = 2 * self.hidden
        if self.node.get("linear_before_reset"):
            own = h @ self.recurrent.T
            update, reset = self.sd.split(self._activate(0, given[:, :split] + own[:, :split]), 2, 1)
            past = reset * (own[:, split:] + self.extra)
        else:
            update, reset = self.sd.split(self._activate(0, given[:, :split] + h @ self.recurrent[:split].T), 2, 1)
            past = (reset * h) @ self.recurrent[split:].T + self.extra
        return [(1 - update) * self._activate(1, given[:, split:] + past) + update * h]

    def lstm(self, given: SDVariable, h: SDVariable, c: SDVariable) -> Variables:
        def gate(number: int, state: SDVariable) -> Any:
            if self.extra is None:
                return self._activate(0, gates[number])
            return self._activate(0, gates[number] + self.sd.split(self.extra, 3, 0)[number] * state)

        gates = self.sd.split(given + h @ self.recurrent.T, 4, 1)
        admit = gate(0, c)
        c = (1 - admit if self.node["input_forget"] else gate(2, c)) * c + admit * self._activate(1, gates[3])
        return [gate(1, c) * self.activations[2](c), c]


def _run(node: Node, step: Callable[..., Variables], given: SDVariable, state: Variables, reverse: bool) -> Variables:
    """The outputs of all steps, then the last state. Past an example's length the state rests and the output is 0."""
    sd, (steps, batch, _), sequences = node.sd, given.getShape(), [given]
    if node.has(4):
        lengths = fitted(as_positions(node.input(4), "sequence_lens"), "sequence_lens", (batch,))
        fits = (lengths >= 0) & (lengths <= steps)
        lengths = checked(lengths, fits, "the length {} does not fit the input", OutOfRangeError, lengths)
        sequences.append(reshape(positions(node.graph, (steps, batch), [0]) < lengths, (steps, batch, 1)))

    def advance(_: object, old: Variables, slices: Variables) -> tuple[Variables, Variables]:
        new = step(slices[0], *old)
        if not node.has(4):
            return new, new[:1]
        return [sd.where(slices[1], a, b) for a, b in zip(new, old, strict=True)], [sd.where(slices[1], new[0], 0)]

    last, outputs = sd.scan(advance, state, sequences, reverse=reverse)
    return outputs + last


@maps(*_CELLS, whole=True)
def _layer(node: Node) -> tuple[SDVariable, ...]:
    sd, precision, batch_first = node.sd, Precision(node.graph, node.x), node.get("layout")
    reversals = node.choice("direction", {"forward": [False], "reverse": [True], "bidirectional": [False, True]})
    of_rank(node.x, ("time", "batch", "features"), "the input")
    x = transpose(precision.take(node.x), (1, 0, 2) if batch_first else (0, 1, 2))
    (gates, defaults), count, batch = _CELLS[node.kind], len(reversals), x.getShape()[1]
    hidden = node.get("hidden_size") or node.input(2).getShape()[-1]
    weights = precision.take(node.input(1), "W", (count, gates * hidden, node.input(1).getShape()[-1]))
    recurrent = precision.take(node.input(2), "R", (count, gates * hidden, hidden))
    biases = precision.or_zeros(node.optional(3), "B", (count, 2 * gates * hidden))
    shape = (batch, count, hidden) if batch_first else (count, batch, hidden)
    states = [precision.or_zeros(node.optional(i), "the initial state", shape) for i in (5, 6)[: 1 + (gates == 4)]]
    activations, results = _activations(node, count), []
    for number, reverse in enumerate(reversals):
        bias, recurrent_bias = sd.split(biases[number], 2, 0)
        extra = precision.take(node.input(7), "P", (count, 3 * hidden))[number] if node.has(7) else None
        if node.kind == "GRU":
            extra, recurrent_bias = recurrent_bias[2 * hidden :], recurrent_bias.at[2 * hidden :].set(0)
        cell = _Cell(node, [next(activations) for _ in defaults], recurrent[number], extra)
        state = [each[:, number] if batch_first else each[number] for each in states]
        given = x @ weights[number].T + (bias + recurrent_bias)
        results.append(_run(node, getattr(cell, node.kind.lower()), given, state, reverse))
    outputs, *last = zip(*results, strict=True)
    y = transpose(sd.stack(1, outputs), (2, 0, 1, 3) if batch_first else (0, 1, 2, 3))
    return tuple(precision.give(each) for each in (y, *(sd.stack(1 if batch_first else 0, each) for each in last)))
