"""How each of TensorFlow's ops is built. Importing a file for its topic enters its ops in the table."""

from samediff.formats.tensorflow.mappings import control, elementwise, indexing, layers, reductions, shapes, windows
from samediff.formats.tensorflow.mappings.table import TABLE

__all__ = ["TABLE", "control", "elementwise", "indexing", "layers", "reductions", "shapes", "windows"]
