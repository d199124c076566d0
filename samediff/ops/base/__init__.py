"""The ops that are methods of `SameDiff` itself."""

from samediff.ops.base.arranging import Arranging
from samediff.ops.base.comparing import Comparing
from samediff.ops.base.creating import Creating
from samediff.ops.base.indexing import Indexing
from samediff.ops.base.products import MMulTranspose, Products
from samediff.ops.base.reductions import Reductions
from samediff.ops.base.segments import Segments
from samediff.ops.base.slicing import Slicing
from samediff.ops.base.sorting import Sorting
from samediff.ops.base.values import Values
from samediff.ops.conditions import Condition, Conditions

__all__ = ["Condition", "Conditions", "MMulTranspose"]


class SDBaseOps(Arranging, Comparing, Creating, Indexing, Products, Reductions, Segments, Slicing, Sorting, Values):
    """Shapes, indexing, sorting, comparisons, reductions and products."""
