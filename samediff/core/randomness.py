"""The random state of a graph."""

from __future__ import annotations

import os

import numpy as np

from samediff.core.dtypes import Array
from samediff.core.errors import ArgumentError


class Randomness:
    """A seed, and how many draws of each kind have been made since it was set."""

    seed = 0
    calls = 0
    initialisations = 0

    def restart(self, seed: int | None) -> None:
        """Start again from `seed`, or from the system's entropy."""
        if seed is not None and not isinstance(seed, (int, np.integer)):
            raise ArgumentError(f"a seed is an integer, not {seed!r}")
        self.seed = int.from_bytes(os.urandom(8)) if seed is None else int(seed) % 2**64
        self.calls = self.initialisations = 0

    def key(self) -> Array:
        """The key for the next run of a plan. The random ops hash it, so it only has to be distinct."""
        return np.array((self.seed * 0xD1342543DE82EF95 + self.calls * 0xA24BAED4963EE407) % 2**64, np.uint64)

    def next_generator(self) -> np.random.Generator:
        """The generator for the first value of one variable."""
        self.initialisations += 1
        return np.random.default_rng([self.seed, self.initialisations])
