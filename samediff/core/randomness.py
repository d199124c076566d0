"""The random state of a graph."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from samediff.core.dtypes import Array
from samediff.core.errors import ArgumentError

KEY_STEP = 0xA24BAED4963EE407
_SEED_STEP = 0xD1342543DE82EF95


class Randomness:
    """A seed, and how many draws of each kind have been made since it was set."""

    def __init__(self) -> None:
        self.seed = self.initialisations = 0
        # A plan that draws adds KEY_STEP to this along with its other updates. The random ops hash it, so it only
        # has to be distinct.
        self.key: Array = np.zeros((), np.uint64)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # An unpickled array may be read-only.
        vars(self).update(state, key=np.array(state["key"]))

    @property
    def calls(self) -> int:
        """The runs of plans that drew."""
        return (int(self.key) - self.seed * _SEED_STEP) * pow(KEY_STEP, -1, 2**64) % 2**64

    @calls.setter
    def calls(self, count: int) -> None:
        self.key = np.array((self.seed * _SEED_STEP + count * KEY_STEP) % 2**64, np.uint64)

    def restart(self, seed: int | None) -> None:
        """Start again from `seed`, or from the system's entropy."""
        if seed is not None and not isinstance(seed, (int, np.integer)):
            raise ArgumentError(f"a seed is an integer, not {seed!r}")
        self.seed = int.from_bytes(os.urandom(8)) if seed is None else int(seed) % 2**64
        self.calls = self.initialisations = 0

    def next_generator(self) -> np.random.Generator:
        """The generator for the first value of one variable."""
        self.initialisations += 1
        return np.random.default_rng([self.seed, self.initialisations])
