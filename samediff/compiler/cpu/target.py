"""The processor that code is generated for."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm


class Target(NamedTuple):
    """A processor, as LLVM names it, and how much of it to use."""

    triple: str
    cpu: str
    features: str
    threads: int = 1  # that share the work

    def has(self, feature: str) -> bool:
        """Whether it has an instruction set, such as `avx2`."""
        return f"+{feature}," in self.features + ","

    @property
    def is_x86(self) -> bool:
        """Whether it is an x86-64."""
        return self.triple.startswith("x86_64")

    @property
    def vector_bytes(self) -> int:
        """The width of a vector register."""
        return 64 if self.has("avx512vl") else 32 if self.has("avx2") else 16

    @property
    def registers(self) -> int:
        """The number of vector registers."""
        return 16 if self.is_x86 and self.vector_bytes < 64 else 32


@cache
def host() -> Target:
    """The processor that this program runs on."""
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
