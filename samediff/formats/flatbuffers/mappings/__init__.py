"""How each of Java's ops is built. Importing a file for its topic enters its ops in the table.

A model has learnt its weights with what Java computes. So where that is another formula than the library's own op,
the mapping follows Java. Where Java throws, or reads stray memory, the mapping gives the right result.
"""

from samediff.formats.flatbuffers.mappings import (
    control,
    elementwise,
    indexing,
    layers,
    losses,
    matrices,
    reductions,
    shapes,
    slopes,
    windows,
)
from samediff.formats.flatbuffers.mappings.table import TABLE

__all__ = [
    "TABLE",
    "control",
    "elementwise",
    "indexing",
    "layers",
    "losses",
    "matrices",
    "reductions",
    "shapes",
    "slopes",
    "windows",
]
