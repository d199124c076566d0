"""Loops, branches, and subgraphs with arguments."""

from samediff.ops.control.flow import Flow
from samediff.ops.control.functions import Functions


class SDControl(Flow, Functions):
    """The methods of `sd` that take a body."""
