"""How each of ONNX's ops is built. Importing a file for its topic enters its ops in the table."""

from samediff.formats.onnx.mappings import elementwise, indexing, normalisation, reductions, shapes, windows
from samediff.formats.onnx.mappings.table import TABLE

__all__ = ["TABLE", "elementwise", "indexing", "normalisation", "reductions", "shapes", "windows"]
