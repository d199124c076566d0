"""The settings and the weight holders of the recurrent ops. A weight is a variable or an array."""

from __future__ import annotations

from dataclasses import dataclass
from enum import auto
from typing import Any, TypeVar

from samediff.core.enums import Choice
from samediff.core.errors import ArgumentError
from samediff.ops.checks import expected
from samediff.ops.operands import Operand, is_number

T = TypeVar("T")


def or_default(value: Any, kind: type[T]) -> T:
    """`expected` for a config, for which None stands for the defaults."""
    return kind() if value is None else expected(value, kind)


class RnnDataFormat(Choice):
    """The order of the axes of a sequence: T is time, N the batch and S the features."""

    TNS = auto()
    NST = auto()
    NTS = auto()


class LSTMDataFormat(Choice):
    """As `RnnDataFormat`. T2NS is TNS with an axis for the two directions in the result, for BIDIR_EXTRA_DIM."""

    TNS = auto()
    NST = auto()
    NTS = auto()
    T2NS = auto()


class LSTMDirectionMode(Choice):
    """Forwards, backwards, or both, with the two sequences added, joined on the features, or stacked."""

    FWD = auto()
    BWD = auto()
    BIDIR_SUM = auto()
    BIDIR_CONCAT = auto()
    BIDIR_EXTRA_DIM = auto()


class LSTMActivations(Choice):
    """The activations of `sd.nn`, and four that read an alpha and a beta from the `LSTMLayerConfig`.

    AFFINE is alpha * x + beta, by default 1 and 0. LEAKY_RELU has the slope alpha, 0.01, below 0. THRESHHOLD_RELU
    is x where x > alpha, 1, else 0. SCALED_TAHN is alpha * tanh(beta * x), both 1. The spelling is Java's.
    """

    TANH = auto()
    RELU = auto()
    SIGMOID = auto()
    AFFINE = auto()
    LEAKY_RELU = auto()
    THRESHHOLD_RELU = auto()
    SCALED_TAHN = auto()
    HARD_SIGMOID = auto()
    ELU = auto()
    SOFTSIGN = auto()
    SOFTPLUS = auto()


@dataclass
class LSTMConfiguration:
    """The settings of `lstmCell` and `lstmblock`. A `clippingCellValue` above 0 bounds the cell state."""

    peepHole: bool = False
    dataFormat: RnnDataFormat | str = RnnDataFormat.TNS
    forgetBias: float = 0.0
    clippingCellValue: float = 0.0

    def __post_init__(self) -> None:
        self.dataFormat = RnnDataFormat.of(self.dataFormat)
        if not is_number(self.clippingCellValue):
            raise ArgumentError(f"clippingCellValue must be a number, not {self.clippingCellValue!r}")


@dataclass
class LSTMLayerConfig:
    """The settings of `lstmLayer`. The three `ret` flags choose its results. A `cellClip` of 0 bounds nothing."""

    lstmdataformat: LSTMDataFormat | str = LSTMDataFormat.TNS
    directionMode: LSTMDirectionMode | str = LSTMDirectionMode.FWD
    gateAct: LSTMActivations | str = LSTMActivations.SIGMOID
    cellAct: LSTMActivations | str = LSTMActivations.TANH
    outAct: LSTMActivations | str = LSTMActivations.TANH
    retFullSequence: bool = True
    retLastH: bool = False
    retLastC: bool = False
    cellClip: float = 0.0
    gateAlpha: float | None = None
    gateBeta: float | None = None
    cellAlpha: float | None = None
    cellBeta: float | None = None
    outAlpha: float | None = None
    outBeta: float | None = None

    def __post_init__(self) -> None:
        self.lstmdataformat = LSTMDataFormat.of(self.lstmdataformat)
        self.directionMode = LSTMDirectionMode.of(self.directionMode)
        self.gateAct, self.cellAct, self.outAct = map(LSTMActivations.of, (self.gateAct, self.cellAct, self.outAct))
        if not is_number(self.cellClip) or not self.cellClip >= 0:
            raise ArgumentError(f"cellClip must be a positive number, or 0 for none; not {self.cellClip!r}")


@dataclass
class LSTMLayerWeights:
    """`weights` [in, 4n], `rWeights` [n, 4n], and optionally `peepholeWeights` [3n] and `bias` [4n].

    The blocks are i, f, g, o, and those of the peepholes i, f, o. For two directions each has a leading axis of 2.
    """

    weights: Operand | None = None
    rWeights: Operand | None = None
    peepholeWeights: Operand | None = None
    bias: Operand | None = None


@dataclass
class LSTMWeights:
    """`weights` [in + n, 4n] and optionally `bias` [4n], in blocks i, z, f, o; with `peepHole`, three of [n]."""

    weights: Operand | None = None
    inputPeepholeWeights: Operand | None = None
    forgetPeepholeWeights: Operand | None = None
    outputPeepholeWeights: Operand | None = None
    bias: Operand | None = None


@dataclass
class GRUWeights:
    """`ruWeight` [in + n, 2n], `cWeight` [in + n, n], and optionally `ruBias` [2n] and `cBias` [n]."""

    ruWeight: Operand | None = None
    cWeight: Operand | None = None
    ruBias: Operand | None = None
    cBias: Operand | None = None


@dataclass
class SRUWeights:
    """`weights`, which are [n, 3n] for `sruCell` and [3n, n] for `sru`, and optionally `bias` [2n]."""

    weights: Operand | None = None
    bias: Operand | None = None
