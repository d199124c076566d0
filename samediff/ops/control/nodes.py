"""The ops behind all control flow, for the layers that compile and save them."""

from samediff.ops.control.bodies import Variables, descriptors
from samediff.ops.control.conditional import Cond, While
from samediff.ops.control.custom import CustomGradient
from samediff.ops.control.scans import Scan

__all__ = ["Cond", "CustomGradient", "Scan", "Variables", "While", "descriptors"]
