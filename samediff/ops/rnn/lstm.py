"""The long short-term memory: one step, a block of steps, and the layer with all its options."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from samediff.core.errors import ArgumentError, DataTypeError
from samediff.core.sizes import Dim
from samediff.ops.checks import expected, of_rank
from samediff.ops.namespace import Namespace, op
from samediff.ops.operands import Operand, common_type, lift
from samediff.ops.precision import Precision
from samediff.ops.primitives.elementwise import TANH
from samediff.ops.primitives.movement import narrow
from samediff.ops.rnn.configs import (
    LSTMActivations,
    LSTMConfiguration,
    LSTMDataFormat,
    LSTMDirectionMode,
    LSTMLayerConfig,
    LSTMLayerWeights,
    LSTMWeights,
    RnnDataFormat,
    or_default,
)
from samediff.ops.rnn.sequences import blocks, in_layout, over_time, running_steps, time_first

if TYPE_CHECKING:
    from samediff.samediff import SameDiff
    from samediff.variable import SDVariable

Activation: TypeAlias = "Callable[[SDVariable], SDVariable]"


def _activation(sd: SameDiff, kind: LSTMActivations | str, alpha: float | None, beta: float | None) -> Activation:
    def given(value: float | None, default: float) -> float:
        return default if value is None else value

    table: dict[LSTMActivations, Activation] = {
        LSTMActivations.TANH: TANH,
        LSTMActivations.RELU: sd.nn.relu,
        LSTMActivations.SIGMOID: sd.nn.sigmoid,
        LSTMActivations.AFFINE: lambda x: x * given(alpha, 1) + given(beta, 0),
        LSTMActivations.LEAKY_RELU: lambda x: sd.nn.leakyRelu(x, given(alpha, 0.01)),
        LSTMActivations.THRESHHOLD_RELU: lambda x: sd.where(x <= given(alpha, 1), 0, x),
        LSTMActivations.SCALED_TAHN: lambda x: TANH(x * given(beta, 1)) * given(alpha, 1),
        LSTMActivations.HARD_SIGMOID: sd.nn.hardSigmoid,
        LSTMActivations.ELU: sd.nn.elu,
        LSTMActivations.SOFTSIGN: sd.nn.softsign,
        LSTMActivations.SOFTPLUS: sd.nn.softplus,
    }
    return table[LSTMActivations.of(kind)]


class _Values(NamedTuple):
    """All that one step computes, in the order in which `lstmCell` returns it."""

    i: SDVariable
    c: SDVariable
    f: SDVariable
    o: SDVariable
    z: SDVariable
    h: SDVariable
    y: SDVariable


@dataclass
class _Cell:
    """One direction of an LSTM, with its weights checked."""

    weights: SDVariable
    recurrent: SDVariable
    bias: SDVariable | None
    peepholes: Sequence[SDVariable]  # for i, f and o, or none
    order: str  # of the blocks i, f, z and o in the weights
    activations: Sequence[Activation]  # of the gates, of z and of the cell state
    clip: float
    forget_bias: float = 0.0

    def values(self, x: SDVariable, c: SDVariable, y: SDVariable) -> _Values:
        gate, squash, emit = self.activations
        driven = x @ self.weights if self.bias is None else x @ self.weights + self.bias
        sums = dict(zip(self.order, blocks(driven + y @ self.recurrent, 4, c.getShape()[1]), strict=True))
        if self.forget_bias != 0:
            sums["f"] += self.forget_bias

        def gated(block: str, state: SDVariable) -> SDVariable:
            return gate(sums[block] + state * self.peepholes["ifo".index(block)] if self.peepholes else sums[block])

        i, f, z = gated("i", c), gated("f", c), squash(sums["z"])
        c = i * z + f * c
        if self.clip > 0:
            c = x.graph.owner.clipByValue(c, -self.clip, self.clip)
        o, h = gated("o", c), emit(c)
        return _Values(i, c, f, o, z, h, o * h)

    def step(self, x: SDVariable, states: list[SDVariable]) -> tuple[SDVariable, list[SDVariable]]:
        values = self.values(x, *states)
        return values.y, [values.c, values.y]


def _block_cell(
    precision: Precision, batch: Dim, inputs: Dim, c: Any, y: Any, weights: LSTMWeights, config: LSTMConfiguration
) -> tuple[_Cell, list[SDVariable]]:
    """The cell of `lstmCell` and `lstmblock`, and its first states."""
    joined = precision.take(weights.weights, "weights")
    units = of_rank(joined, ("in + n", "4n"), "weights")[1] // 4
    joined = precision.take(joined, "weights", (inputs + units, 4 * units))
    names = [f"{gate}PeepholeWeights" for gate in ("input", "forget", "output") if config.peepHole]
    cell = _Cell(
        narrow(joined, 0, 0, inputs),
        narrow(joined, 0, inputs, units),
        None if weights.bias is None else precision.take(weights.bias, "bias", (4 * units,)),
        [precision.take(getattr(weights, name), name, (units,)) for name in names],
        "izfo",
        (precision.graph.owner.nn.sigmoid, TANH, TANH),
        config.clippingCellValue,
        config.forgetBias,
    )
    return cell, [precision.or_zeros(c, "cLast", (batch, units)), precision.or_zeros(y, "yLast", (batch, units))]


def _layer_cells(
    precision: Precision, inputs: Dim, directions: tuple[int, ...], weights: LSTMLayerWeights, config: LSTMLayerConfig
) -> list[_Cell]:
    """A cell for each direction of `lstmLayer`. `directions` is the leading shape of the weights."""
    sd = precision.graph.owner
    units = of_rank(precision.take(weights.rWeights, "rWeights"), (*map(str, directions), "n", "4n"), "rWeights")[-2]
    activations = [
        _activation(sd, config.gateAct, config.gateAlpha, config.gateBeta),
        _activation(sd, config.cellAct, config.cellAlpha, config.cellBeta),
        _activation(sd, config.outAct, config.outAlpha, config.outBeta),
    ]

    def cell(direction: int) -> _Cell:
        def part(name: str, *shape: Dim) -> SDVariable:
            whole = precision.take(getattr(weights, name), name, (*directions, *shape))
            return whole[direction] if directions else whole

        return _Cell(
            part("weights", inputs, 4 * units),
            part("rWeights", units, 4 * units),
            None if weights.bias is None else part("bias", 4 * units),
            [] if weights.peepholeWeights is None else blocks(part("peepholeWeights", 3 * units), 3, units),
            "ifzo",
            activations,
            config.cellClip,
        )

    return [cell(0), cell(1)] if directions else [cell(0)]


class LSTM(Namespace):
    """The three ops share one cell. B is the batch, T the time, and n the number of units."""

    @op("lstmBlockCell")
    def lstmCell(
        self,
        x: SDVariable,
        cLast: Operand | None,
        yLast: Operand | None,
        weights: LSTMWeights,
        config: LSTMConfiguration | None = None,
    ) -> list[SDVariable]:
        """One step, from x [B, in] and the states [B, n], for which None is zeros. Returns `[i, c, f, o, z, h, y]`.

        `[x, yLast] @ weights + bias` has the blocks i, z, f, o; z goes through tanh, and the gates through the
        sigmoid, f after `forgetBias` is added. Then c = i * z + f * cLast, h = tanh(c) and y = o * h. With
        `peepHole`, i and f also see cLast, and o sees c, each times its weights.

        >>> i, c, *_ = sd.rnn.lstmCell([[1.0]], [[4.0]], [[0.0]], LSTMWeights(weights=np.zeros((2, 4))))
        >>> i.eval(), c.eval()
        (array([[0.5]]), array([[2.]]))
        """
        weights, config = expected(weights, LSTMWeights), or_default(config, LSTMConfiguration)
        precision = Precision(self.graph, x, cLast, yLast, *vars(weights).values())
        batch, inputs = of_rank(x, ("batch", "features"), "x")
        cell, states = _block_cell(precision, batch, inputs, cLast, yLast, weights, config)
        return [precision.give(each) for each in cell.values(precision.take(x), *states)]

    @op("lstmBlock")
    def lstmblock(
        self,
        maxTSLength: Operand | None = None,
        x: Operand | LSTMWeights | None = None,
        cLast: Operand | LSTMConfiguration | None = None,
        yLast: Operand | None = None,
        weights: LSTMWeights | None = None,
        config: LSTMConfiguration | None = None,
    ) -> SDVariable:
        """Every y of `lstmCell` over a sequence. Both are in the config's `dataFormat`, by default [T, B, features].

        `lstmblock(x, weights, config)` starts from zeros. `maxTSLength` is T, an integer; as in Java, all
        steps run whatever its value. For a length for each example, use `lstmLayer`.

        >>> sd.rnn.lstmblock(np.ones((5, 2, 3)), LSTMWeights(weights=np.ones((7, 16)))).getShape()
        (5, 2, 4)
        """
        if isinstance(x, LSTMWeights):
            weights, config, x, cLast = x, or_default(config or cLast, LSTMConfiguration), None, None
        if x is None:
            x = maxTSLength
        elif maxTSLength is not None and not common_type(maxTSLength).is_integer:
            raise DataTypeError(f"maxTSLength comes before x, and is an integer, not {common_type(maxTSLength)}")
        weights, config = expected(weights, LSTMWeights), or_default(config, LSTMConfiguration)
        precision = Precision(self.graph, x, cLast, yLast, *vars(weights).values())
        layout = RnnDataFormat.of(config.dataFormat).name
        sequence = time_first(precision.take(x, "x"), layout)
        _, batch, inputs = sequence.getShape()
        cell, states = _block_cell(precision, batch, inputs, cLast, yLast, weights, config)
        return precision.give(in_layout(over_time(cell.step, sequence, states)[0], layout))

    @op("lstmLayer")
    def lstmLayer(
        self,
        x: SDVariable,
        cLast: Operand | LSTMLayerWeights | None = None,
        yLast: Operand | LSTMLayerConfig | None = None,
        maxTSLength: Operand | None = None,
        weights: LSTMLayerWeights | None = None,
        config: LSTMLayerConfig | None = None,
    ) -> list[SDVariable]:
        """An LSTM over a sequence. Returns those of `[sequence, last h, last c]` that the config enables.

        `x @ weights + h @ rWeights + bias` has the blocks i, f, g, o; g goes through `cellAct`, and the gates
        through `gateAct`. Then c = f * c + i * g and h = o * outAct(c). With peepholes, i and f also see the old c,
        and o the new. `x` and the sequence are in the config's `lstmdataformat`, by default [T, B, features].

        `cLast` and `yLast` [B, n] are the first c and h; None is zeros, and `lstmLayer(x, weights, config)` leaves
        them out. `maxTSLength` [B] gives each example a length: only that many of its first steps run, and its
        sequence is 0 after them. Run backwards, each h stays at its own step. The BIDIR modes add a leading axis
        of 2, forwards then backwards, to the weights and states; BIDIR_EXTRA_DIM gives a sequence [T, 2, B, n].

        >>> weights = LSTMLayerWeights(weights=np.ones((3, 16)), rWeights=np.ones((4, 16)))
        >>> config = LSTMLayerConfig(lstmdataformat="NTS", retLastH=True)
        >>> [each.getShape() for each in sd.rnn.lstmLayer(np.ones((2, 5, 3)), weights, config)]
        [(2, 5, 4), (2, 4)]
        """
        sd = self.sd
        if isinstance(cLast, LSTMLayerWeights):
            weights, config, cLast, yLast = cLast, or_default(config or yLast, LSTMLayerConfig), None, None
        weights, config = expected(weights, LSTMLayerWeights), or_default(config, LSTMLayerConfig)
        mode, layout = LSTMDirectionMode.of(config.directionMode), LSTMDataFormat.of(config.lstmdataformat).name
        wanted = config.retFullSequence, config.retLastH, config.retLastC
        if not any(wanted):
            raise ArgumentError("the config must enable one of retFullSequence, retLastH and retLastC")
        if (mode is LSTMDirectionMode.BIDIR_EXTRA_DIM) != (layout == "T2NS"):
            raise ArgumentError(f"BIDIR_EXTRA_DIM and T2NS go only with each other, not {mode.name} with {layout}")
        precision = Precision(self.graph, x, cLast, yLast, *vars(weights).values())
        x = time_first(precision.take(x), layout.replace("2", ""))
        time, batch, inputs = x.getShape()
        directions = () if mode in (LSTMDirectionMode.FWD, LSTMDirectionMode.BWD) else (2,)
        cells = _layer_cells(precision, inputs, directions, weights, config)
        shape = (*directions, batch, cells[0].recurrent.getShape()[0])
        first = [precision.or_zeros(cLast, "cLast", shape), precision.or_zeros(yLast, "yLast", shape)]
        running = None
        if maxTSLength is not None:
            running = running_steps(lift(self.graph, maxTSLength, common_type(maxTSLength)), time, batch)

        if not directions:
            sequence, (c, h) = over_time(cells[0].step, x, first, running, mode is LSTMDirectionMode.BWD)
        else:
            (ahead, ends), (behind, starts) = (
                over_time(cell.step, x, [state[number] for state in first], running, reverse=number == 1)
                for number, cell in enumerate(cells)
            )
            c, h = (sd.stack(0, *pair) for pair in zip(ends, starts, strict=True))
            if mode is LSTMDirectionMode.BIDIR_EXTRA_DIM:
                sequence = sd.stack(1, ahead, behind)
            else:
                sequence = ahead + behind if mode is LSTMDirectionMode.BIDIR_SUM else sd.concat(2, ahead, behind)
        results = sequence if layout == "T2NS" else in_layout(sequence, layout), h, c
        return [precision.give(result) for result, want in zip(results, wanted, strict=True) if want]
