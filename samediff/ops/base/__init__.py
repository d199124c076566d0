"""The ops that are methods of `SameDiff` itself."""

from samediff.ops.base.arranging import Arranging
from samediff.ops.base.comparing import Comparing
from samediff.ops.base.indexing import Indexing
from samediff.ops.base.products import Products
from samediff.ops.base.reductions import Reductions
from samediff.ops.base.values import Values

__all__: list[str] = []


class SDBaseOps(Arranging, Comparing, Indexing, Products, Reductions, Values):
    """The ops of `sd`."""
