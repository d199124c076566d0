"""SameDiff for Python: define a graph, differentiate it, run it as native code, and draw it."""

from samediff.autodiff.check import checkGradients
from samediff.core.dtypes import DataType
from samediff.core.enums import OpType, VariableType
from samediff.core.errors import (
    ArgumentError,
    DataTypeError,
    FileError,
    FormatError,
    GradientCheckError,
    GraphError,
    NoOpNameFoundException,
    NotDefinedError,
    OutOfRangeError,
    SameDiffError,
    ShapeError,
    UnknownNameError,
)
from samediff.core.function import DifferentialFunction
from samediff.core.names import NameScope
from samediff.core.shapes import LongShapeDescriptor
from samediff.core.sizes import Size
from samediff.differentiating import OutAndGrad
from samediff.ops.base import *  # noqa: F403
from samediff.ops.cnn import *  # noqa: F403
from samediff.ops.composite import Composite
from samediff.ops.control.functions import InvokeParams, LoopParams
from samediff.ops.control.tensor_array import TensorArray
from samediff.ops.image import *  # noqa: F403
from samediff.ops.linalg import *  # noqa: F403
from samediff.ops.loss import LossReduce
from samediff.ops.math import *  # noqa: F403
from samediff.ops.nn import *  # noqa: F403
from samediff.ops.rnn import *  # noqa: F403
from samediff.runtime.function import Function
from samediff.samediff import SameDiff
from samediff.training import evaluation as _evaluation
from samediff.training import public as _training
from samediff.training.evaluation import *  # noqa: F403
from samediff.training.public import *  # noqa: F403
from samediff.variable import SDVariable

__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "Composite",
    "DataType",
    "DataTypeError",
    "DifferentialFunction",
    "FileError",
    "FormatError",
    "Function",
    "GradientCheckError",
    "GraphError",
    "InvokeParams",
    "LongShapeDescriptor",
    "LoopParams",
    "LossReduce",
    "NameScope",
    "NoOpNameFoundException",
    "NotDefinedError",
    "OpType",
    "OutAndGrad",
    "OutOfRangeError",
    "SDVariable",
    "SameDiff",
    "SameDiffError",
    "ShapeError",
    "Size",
    "TensorArray",
    "UnknownNameError",
    "VariableType",
    "checkGradients",
]
__all__ += _evaluation.__all__
__all__ += _training.__all__
