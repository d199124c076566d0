"""The original's list of arrays, as plain values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

from samediff.core.dtypes import DataType, DataTypeLike
from samediff.core.errors import GraphError, OutOfRangeError, ShapeError
from samediff.core.sizes import Shape
from samediff.core.variable import Variable
from samediff.ops.integers import Integers, integers_of, known_value, sizes_of
from samediff.ops.namespace import Namespace, as_variable

if TYPE_CHECKING:
    from samediff.samediff import SameDiff
    from samediff.variable import SDVariable

# The elements by index while every index is known as the graph is built; after that, all of them stacked.
_State: TypeAlias = "dict[int, SDVariable] | SDVariable"


class TensorArray:
    """A write returns a *flow*, which stands for the contents after it, and may be a loop's carry.

    A method that is given None for its flow, or some other variable, uses the latest contents.
    """

    def __init__(self, sd: SameDiff, dtype: DataType, shape: Shape | None) -> None:
        self._sd, self._dtype = sd, dtype
        self._states: dict[SDVariable, _State] = {}
        self._latest: _State = {}
        self._flow: SDVariable | None = None
        if shape is not None:
            self._advance(sd.fill(shape, dtype, 0))

    def getVar(self) -> SDVariable:
        """The latest flow."""
        return self._advance({}, self._sd.fill((), self._dtype, 0)) if self._flow is None else self._flow

    def _advance(self, state: _State, token: SDVariable | None = None) -> SDVariable:
        flow = token if isinstance(state, dict) else state
        assert flow is not None
        self._latest = self._states[flow] = state
        self._flow = flow
        return flow

    def _state(self, flow: SDVariable | None) -> _State:
        origin = flow
        while origin is not None and origin not in self._states:
            origin = origin.continues
        if origin is None or flow is None:
            return self._latest
        if origin is not flow and isinstance(self._states[origin], dict):
            raise GraphError("to carry a tensor array through a body, give tensorArray its size and elementShape")
        return self._states[origin] if origin is flow else flow

    def _element(self, value: Any) -> SDVariable:
        variable = as_variable(self._sd.graph, value)
        return variable if variable.dataType() is self._dtype else variable.castTo(self._dtype)

    def _elements(self, state: dict[int, SDVariable]) -> list[SDVariable]:
        missing = next((index for index in range(max(state, default=0) + 1) if index not in state), None)
        if missing is not None:
            raise OutOfRangeError(f"element {missing} of the tensor array has not been written")
        return [state[index] for index in range(len(state))]

    def _stacked(self, state: _State) -> SDVariable:
        return self._sd.stack(0, self._elements(state)) if isinstance(state, dict) else state

    def write(self, flow: SDVariable | None, index: Any, value: Any) -> SDVariable:
        """Set one element. Without a stated size, a known index may make the array grow."""
        state, element = self._state(flow), self._element(value)
        if isinstance(state, dict) and (known := _known(index)):
            return self._advance(state | {_position(known[0], state): element}, self._sd.identity(element))
        return self._put(state, index, element)

    def scatter(self, flow: SDVariable | None, value: Any, *indices: Any) -> SDVariable:
        """Set the elements at `indices` to the slices of `value`."""
        state, rows = self._state(flow), self._element(value)
        if isinstance(state, dict) and (known := _known(indices)):
            slices = self._sd.unstack(rows, 0, len(known))
            written = {_position(index, state): each for index, each in zip(known, slices, strict=True)}
            return self._advance(state | written, self._sd.identity(rows))
        return self._put(state, _one(indices), rows)

    def _put(self, state: _State, indices: Any, value: SDVariable) -> SDVariable:
        stacked = self._stacked(state)
        if len(value.getShape()) < len(stacked.getShape()) - 1:
            raise ShapeError(f"{value.describe()} does not fit the elements of {stacked.descriptor}")
        return self._advance(self._sd.scatterUpdate(stacked, indices, value))

    def unstack(self, flow: SDVariable | None, value: Any) -> SDVariable:
        """Make the slices of `value` the contents."""
        return self._advance(self._sd.identity(self._element(value)))

    def read(self, *arguments: Any) -> SDVariable:
        """`read([flow], index)`: one element."""
        state, index = self._state(arguments[0] if len(arguments) > 1 else None), arguments[-1]
        if isinstance(state, dict) and (known := _known(index)) and known[0] in state:
            return self._sd.identity(state[known[0]])
        return self._stacked(state)[index]

    def gather(self, flow: SDVariable | None, *indices: Any) -> SDVariable:
        """The elements at `indices`, stacked."""
        return self._sd.gather(self._stacked(self._state(flow)), _one(indices), 0)

    def stack(self, flow: SDVariable | None = None) -> SDVariable:
        """All elements along a new first axis."""
        return self._sd.identity(self._stacked(self._state(flow)))

    def concat(self, flow: SDVariable | None = None) -> SDVariable:
        """All elements joined along their first axis."""
        state = self._state(flow)
        if isinstance(state, dict):
            return self._sd.concat(0, self._elements(state))
        count, *shape = state.getShape()
        return state.reshape(count * (shape[0] if shape else 1), *shape[1:])


class TensorArrays(Namespace):
    """The method of `sd` that makes one."""

    def tensorArray(
        self, dataType: DataTypeLike, size: Integers | None = None, elementShape: Integers = ()
    ) -> TensorArray:
        """A list of arrays that is written and read by index. To fill one in a loop, give its size and shape."""
        return TensorArray(self.sd, DataType.of(dataType), None if size is None else sizes_of([size, elementShape]))


def _known(indices: Any) -> tuple[int, ...]:
    """The indices, or nothing if they are not known as the graph is built."""
    parts = indices if isinstance(indices, tuple) else (indices,)
    variables: list[Any] = [each for each in parts if isinstance(each, Variable)]
    return () if any(known_value(each) is None for each in variables) else integers_of(indices)


def _one(indices: tuple[Any, ...]) -> Any:
    return indices[0] if len(indices) == 1 and not isinstance(indices[0], int) else list(indices)


def _position(index: int, state: dict[int, SDVariable]) -> int:
    position = index if index >= 0 else index + max(state, default=-1) + 1
    if position < 0:
        raise OutOfRangeError(f"index {index} is out of range for a tensor array of {len(state)} elements")
    return position
