"""Sums of products over labelled axes, as a chain of matrix products."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Collection, Hashable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from samediff.core.errors import ArgumentError, ShapeError
from samediff.core.shapes import common_size, shape_text
from samediff.core.sizes import Dim, product
from samediff.ops.primitives.indexed import Gather
from samediff.ops.primitives.matmul import MatMul
from samediff.ops.primitives.movement import assume, positions, reshape, transpose
from samediff.ops.primitives.reduction import reduce

if TYPE_CHECKING:
    from samediff.variable import SDVariable

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")
_TYPICAL_SIZE = 100  # what an unknown size counts for in choosing the order


class Factor(NamedTuple):
    """A value with a label for each axis."""

    value: SDVariable
    labels: Sequence[Hashable]

    def sizes(self) -> dict[Hashable, Dim]:
        """The size of each label."""
        return dict(zip(self.labels, self.value.getShape(), strict=True))

    def arranged(self, *groups: Sequence[Hashable]) -> SDVariable:
        """The value with one axis for each group of labels."""
        moved = transpose(self.value, [self.labels.index(label) for group in groups for label in group])
        return reshape(moved, [product(self.sizes()[label] for label in group) for group in groups])

    def summed(self, needed: Collection[Hashable]) -> Factor:
        """The sum over the labels that are not needed."""
        total = reduce("add", self.value, [axis for axis, label in enumerate(self.labels) if label not in needed])
        kept = [label for label in self.labels if label in needed]
        return Factor(reshape(total, [self.sizes()[label] for label in kept]), kept)


def parse(spec: str, operands: Sequence[SDVariable]) -> tuple[list[Factor], list[Hashable]]:
    """The factors and the result's labels that an `einsum` describes. The axes of `...` count back from -1."""
    inputs, arrow, output = spec.replace(" ", "").partition("->")
    *terms, last = [_TERM.fullmatch(term) for term in (*inputs.split(","), output)]
    if not last or not all(terms):
        raise ArgumentError(f'{spec!r} is not like "ij,jk->ik": each term has letters and at most one ...')
    if len(terms) != len(operands):
        raise ArgumentError(f"{spec!r} has {len(terms)} terms for {len(operands)} operands")
    factors, widest = [], 0
    for term, operand in zip(filter(None, terms), operands, strict=True):
        spare = len(operand.getShape()) - len(term[1] + term[3])
        if spare < 0 or (spare and not term[2]):
            raise ShapeError(f"the term {term[0]!r} does not fit the shape {shape_text(operand.getShape())}")
        factors.append(Factor(operand, [*term[1], *range(-spare, 0), *term[3]]))
        widest = max(widest, spare)
    if not arrow:
        return factors, [*range(-widest, 0), *sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1)]
    if widest and not last[2]:
        raise ArgumentError(f"the result of {spec!r} needs a ... for the axes that ... stands for")
    for letter in last[1] + last[3]:
        if output.count(letter) > 1 or letter not in inputs:
            raise ArgumentError(f"the result of {spec!r} has {letter!r} twice, or no operand has it")
    return factors, [*last[1], *range(-widest, 0), *last[3]]


def _diagonal(factor: Factor) -> Factor:
    """The factor with each label once."""
    for label in dict.fromkeys(factor.labels):
        axes = tuple(axis for axis, each in enumerate(factor.labels) if each == label)
        if len(axes) > 1:
            x = factor.value
            steps = positions(x.graph, (x.getShape()[axes[0]],), [0])
            others = [each for each in factor.labels if each != label]
            factor = Factor(Gather(axes)(x, *[steps] * len(axes)), [label, *others])
    return factor


def _fitted(factors: Sequence[Factor]) -> list[Factor]:
    """The factors with one size for each label. An axis of size 1 that would be stretched is dropped."""
    found: dict[Hashable, list[Dim]] = {}
    for value, labels in factors:
        for label, size in zip(labels, value.getShape(), strict=True):
            found.setdefault(label, []).extend([size] if size != 1 or labels.count(label) > 1 else [])
    for label, given in found.items():
        if len({size for size in given if isinstance(size, int)}) > 1:
            raise ShapeError(f"the sizes {shape_text(given)} of {label if isinstance(label, str) else '...'!r} differ")
    sizes = {label: common_size(given or [1]) for label, given in found.items()}
    fitted = []
    for value, labels in factors:
        kept = [pair for pair in zip(labels, value.getShape(), strict=True) if pair[1] != 1 or sizes[pair[0]] == 1]
        value = assume(reshape(value, [size for _, size in kept]), tuple(sizes[label] for label, _ in kept))
        fitted.append(_diagonal(Factor(value, [label for label, _ in kept])))
    return fitted


def _multiply(left: Factor, right: Factor, needed: Collection[Hashable]) -> Factor:
    shared, sizes = [label for label in left.labels if label in right.labels], left.sizes() | right.sizes()
    batch, inner = ([label for label in shared if (label in needed) == kept] for kept in (True, False))
    rows, columns = ([label for label in each.labels if label not in shared] for each in (left, right))
    stacked, labels = [[label] for label in batch], [*batch, *rows, *columns]
    result = MatMul()(left.arranged(*stacked, rows, inner), right.arranged(*stacked, inner, columns))
    return Factor(reshape(result, [sizes[label] for label in labels]), labels)


def contract(factors: Sequence[Factor], output: Sequence[Hashable]) -> SDVariable:
    """The product of factors of one dtype, summed over the labels not in `output`. The cheapest pair goes first."""
    pending = _fitted(factors)
    sizes = {
        label: size if isinstance(size, int) else _TYPICAL_SIZE for f in pending for label, size in f.sizes().items()
    }

    def needed(*used: int) -> set[Hashable]:
        return {*output, *(label for k, each in enumerate(pending) if k not in used for label in each.labels)}

    def cost(pair: tuple[int, int]) -> tuple[bool, int, int]:
        first, second = (set(pending[k].labels) for k in pair)
        work, size = (
            math.prod(sizes[label] for label in labels) for labels in (first | second, (first | second) & needed(*pair))
        )
        return bool(first and second) and first.isdisjoint(second), work, size

    pending = [each.summed(needed(k)) for k, each in enumerate(pending)]
    while len(pending) > 1:
        i, j = min(itertools.combinations(range(len(pending)), 2), key=cost)
        pending[i] = _multiply(pending[i], pending[j], needed(i, j))
        del pending[j]
    return pending[0].arranged(*([label] for label in output))
