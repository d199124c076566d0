"""`BaseOp`: an op of one result that is built either on a graph or on the arrays `x`, `y` and `z`."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from samediff.core.dtypes import Array, DataType, Number, as_array
from samediff.core.enums import OpType
from samediff.core.errors import ArgumentError, DataTypeError, GraphError, ShapeError
from samediff.core.function import graph_of
from samediff.core.graph import descriptor_of
from samediff.core.shapes import LongShapeDescriptor, shape_text
from samediff.core.variable import Variable
from samediff.ops.composite import Composite
from samediff.ops.namespace import as_variable, frozen
from samediff.ops.operands import is_flag

T = TypeVar("T")


class Setting(Generic[T]):
    """An attribute of an op. Assigning to it keeps the op's graph current."""

    def __init__(self, convert: Callable[[Any], T]) -> None:
        self.convert = convert

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, op: BaseOp, owner: object = None) -> T:
        value: T = self if op is None else vars(op)[self.name]
        return value

    def __set__(self, op: BaseOp, value: Any) -> None:
        if op.results:
            op.setPropertiesForFunction({self.name: value})
        else:
            vars(op)[self.name] = self.convert(value)


class FieldAndMethod(tuple[Any, ...]):
    """A tuple that may also be called, since Java has `dimensions` and `dimensions()`."""

    def __call__(self) -> Self:
        return self


class BaseOp(Composite):
    """The base of the scalar and reduction classes.

    With a `SameDiff` first, the constructor adds the op to that graph. Without, it holds arrays for `exec`.
    A subclass gives its names as class keywords: `class Sum(Base, name="reduce_sum", number=0, onnx="Sum")`.
    """

    family: ClassVar[OpType]
    arity: ClassVar[int] = 1
    _names: ClassVar[dict[str, Any]] = {}
    extraArgs = FieldAndMethod()
    inPlace = False
    _x: Any
    _y: Any
    _z: Array | None

    def __init_subclass__(
        cls,
        name: str | None = None,
        number: int | None = None,
        onnx: str | None = None,
        tensorflow: str | None = None,
    ) -> None:
        if name:
            cls._names = {"name": name, "number": number, "onnx": onnx, "tensorflow": tensorflow}

    def _take_arguments(self, args: Sequence[Any], x: Any, y: Any, z: Array | None) -> tuple[list[bool], list[Any]]:
        """Keep the graph and inputs, or the arrays. Returns the flags, and the other arguments in order."""
        graph = graph_of(args[0]) if args else None
        rest = list(args[1:] if graph else args)
        inputs = []
        for given in (x, y)[: self.arity]:
            inputs.append(rest.pop(0) if given is None and rest and not is_flag(rest[0]) else given)
        self._x, self._y, self._z, self._z_given, self._z_by_position = None, None, None, False, False
        if graph:
            if z is not None:
                raise ArgumentError("z= is for an op on arrays; in a graph use outputVariable()")
            self.sameDiff, self.arguments = graph.owner, [as_variable(graph, each) for each in inputs]
        elif any(isinstance(each, Variable) for each in inputs):
            raise ArgumentError(f"an op on variables takes their graph first: {type(self).__name__}(sd, x, ...)")
        else:
            self._x, self._y = (*inputs, y)[:2]
            if self.arity == 1 and len(rest) > 1 and all(_is_array_slot(each) for each in rest[:2]):
                self._y = rest.pop(0)
            self._z_by_position = z is None and bool(rest) and _is_array_slot(rest[0])
            self.setZ(rest.pop(0) if self._z_by_position else z)
        others = [each for each in rest if not is_flag(each) and each is not None]
        return [bool(each) for each in rest if is_flag(each)], others

    def opName(self) -> str:
        return self._names.get("name") or super().opName()

    def opNum(self) -> int:
        number: int | None = self._names.get("number")
        return super().opNum() if number is None else number

    def opType(self) -> OpType:
        return self.family

    def getOpType(self) -> OpType:
        """`opType()`."""
        return self.opType()

    def onnxName(self) -> str:
        return self._names.get("onnx") or super().onnxName()

    def tensorflowName(self) -> str:
        return self._names.get("tensorflow") or super().tensorflowName()

    def getNumOutputs(self) -> int:
        return 1

    def settings_key(self) -> Hashable:
        # A user's subclass may read anything, so only the library's own classes share expansions.
        return frozen([*self.propertiesForFunction().items()]) if self.__module__.startswith("samediff.") else None

    def _store_properties(self, properties: Mapping[str, Any]) -> None:
        for name, value in properties.items():
            setting = getattr(type(self), name, None)
            vars(self)[name] = setting.convert(value) if isinstance(setting, Setting) else value

    def result_type(self, *dtypes: DataType) -> DataType:
        """The dtype rule."""
        raise self._lacks("result_type")

    def calculateOutputDataTypes(self, dataTypes: Sequence[DataType]) -> list[DataType]:
        if len(dataTypes) != self.arity:
            raise DataTypeError(f"{self.opName()} takes {self.arity} input dtypes, not {len(dataTypes)}")
        return [self.result_type(*map(DataType.of, dataTypes))]

    def calculateOutputShape(self) -> list[LongShapeDescriptor]:
        if self.results:
            return super().calculateOutputShape()
        return self.describe_results([descriptor_of(array) for array in self._input_arrays()])

    def resultType(self) -> DataType:
        """The dtype of the result."""
        return self.calculateOutputShape()[0].dataType

    def x(self) -> Array | None:
        """The first array; in a graph, the first input's stored one."""
        return self.getInputArgument(0)

    def y(self) -> Array | None:
        """The second array, if there is one."""
        return self.getInputArgument(1)

    def z(self) -> Array | None:
        """The result, once `exec` has run or `z` was given."""
        return self._z

    def getInputArgument(self, index: int) -> Array | None:
        """`x()` for 0, `y()` for 1."""
        given = (self._x, self._y)[index]
        if given is not None:
            array: Array = np.asanyarray(given)
            return array
        return self.arguments[index].getArr() if index < len(self.arguments) else None

    def setX(self, x: Any) -> None:
        """Replace the first array."""
        self._x = x

    def setY(self, y: Any) -> None:
        """Replace the second array."""
        self._y = y

    def setZ(self, z: Array | None) -> None:
        """Choose the array that `exec` fills. With None it allocates one."""
        if z is not None and not (isinstance(z, np.ndarray) and z.flags.writeable):
            raise ArgumentError("z must be a NumPy array that can be written to")
        self._z, self._z_given = z, z is not None

    def clearArrays(self) -> None:
        """Let go of `x`, `y` and `z`."""
        self._x = self._y = None
        self.setZ(None)

    def toCustomOp(self) -> Self:
        """The op itself: here every op can stand where Java needs a custom one."""
        return self

    def _input_arrays(self) -> list[Array]:
        arrays = []
        for index, name in enumerate("xy"[: self.arity]):
            array = self.getInputArgument(index)
            if array is None:
                raise GraphError(f"{self.opName()} has no array for {name}; give one, or call set{name.upper()}")
            arrays.append(as_array(array, name))
        return arrays

    def validateDataTypes(self, experimentalMode: bool = False) -> bool:
        """True if the op takes its inputs' dtypes and a given `z` can hold its result. Otherwise it raises."""
        inputs = [a.dataType() for a in self.arguments] or [DataType.of(a.dtype) for a in self._input_arrays()]
        (result,) = self.calculateOutputDataTypes(inputs)
        if self._z is not None and self._z_given:
            holder = DataType.of(self._z.dtype)
            fits = np.can_cast(result.numpy, holder.numpy) if result.is_integer else holder.kind == result.kind
            if not fits:
                raise DataTypeError(f"{self.opName()} of {inputs[0]} gives {result}, but z is {holder}")
        return True

    def exec(self) -> Array:
        """Run on the arrays and return `z`. No input changes, unless it was also given as `z`."""
        if self._z_given:
            self.validateDataTypes()
        (result,) = self.run_on(self._input_arrays())
        if self._z is None or not self._z_given or (self._z is self._x and self._z.size != result.size):
            self._z, self._z_given = result, False
        elif self._z.size != result.size or (self._z.squeeze().shape != result.squeeze().shape and self._z.ndim > 1):
            raise ShapeError(f"{self.opName()} gives {shape_text(result.shape)}, but z is {shape_text(self._z.shape)}")
        else:
            self._z[...] = result.reshape(self._z.shape)
        return self._z

    def getFinalResult(self) -> Number:
        """The one number in `z`: a float, an int, or 0 or 1 for BOOL."""
        if self._z is None:
            raise GraphError(f"{self.opName()} has no result yet; call exec() first")
        if self._z.size != 1:
            raise ShapeError(f"the result of {self.opName()} is {shape_text(self._z.shape)}, not one number; use z()")
        return float(self._z.item()) if DataType.of(self._z.dtype).is_float else int(self._z.item())


def _is_array_slot(value: object) -> bool:
    return value is None or isinstance(value, np.ndarray)
