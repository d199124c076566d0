"""Loops, branches, and subgraphs with arguments."""

from samediff.ops.control.branches import Branches
from samediff.ops.control.functions import Functions
from samediff.ops.control.loops import Loops
from samediff.ops.control.tensor_array import TensorArrays


class SDControl(Loops, Branches, Functions, TensorArrays):
    """The methods of `sd` that take a body."""
