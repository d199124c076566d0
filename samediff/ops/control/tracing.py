"""What all constructs share: checking their arguments, and what the user's functions return."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

from samediff.core.dtypes import DataType, promote_number
from samediff.core.errors import ArgumentError, DataTypeError, SameDiffError, ShapeError
from samediff.core.graph import Graph
from samediff.core.shapes import LongShapeDescriptor
from samediff.core.sizes import unknowns
from samediff.core.source import caller
from samediff.ops.control.bodies import Variables
from samediff.ops.namespace import as_variable, is_name
from samediff.ops.operands import computed_condition
from samediff.ops.primitives.movement import assume, full

if TYPE_CHECKING:
    from samediff.variable import SDVariable


def listed(values: Any) -> list[Any]:
    """A list or tuple as a list; None as an empty one; anything else as a list of one."""
    return [] if values is None else list(values) if isinstance(values, (list, tuple)) else [values]


def variables_of(graph: Graph, values: Any) -> Variables:
    """`listed(values)`, with constants for those that are not variables."""
    return [graph.find(as_variable(graph, value)) for value in listed(values)]


def require_functions(usage: str, *bodies: object) -> None:
    """Refuse bodies that cannot be called, which mostly means that the arguments are out of order."""
    for body in bodies:
        if not callable(body):
            raise ArgumentError(f"{usage}; a body is a function, not {type(body).__name__}")


def split_names(arguments: Sequence[Any], name: Any, default: str, usage: str) -> tuple[Any, ...]:
    """From `([[outputNames], opName], a, b, c)`: the names of the results, that of the op, and the three others."""
    names = list(arguments[:-3]) if name is None else [name, *arguments[:-3]]
    if len(arguments) < 3 or len(names) > 2 or not all(map(is_name, names)):
        raise ArgumentError(usage)
    require_functions(usage, *arguments[-2:])
    stem = names[-1] if names and isinstance(names[-1], str) else default
    return names[0] if names else None, stem, *arguments[-3:]


def scope_for(graph: Graph, stem: str) -> str:
    """The name that the next op of this stem gets, as a scope for its bodies."""
    names = graph.names
    if graph.region:
        # Ops in a body are not numbered, but their weights need names of their own.
        earlier = sum(op.own_name == stem and op.scope == names.scope() for op in graph.region.ops)
        return f"{stem}_{earlier}" if earlier else stem
    return names.automatic(names.scoped(stem), graph.ops.__contains__).removeprefix(names.scoped(""))


def blaming(construct: str) -> AbstractContextManager[None]:
    """Make the errors of a check name the construct and the user's line."""
    return _within(f"{construct} at {caller()}")


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except SameDiffError as error:
        raise error.within(place) from None


def fitted(graph: Graph, value: Any, model: LongShapeDescriptor, what: str) -> SDVariable:
    """What a body gave for `what`, which must be like `model`. A number is made so if it can be."""
    if isinstance(value, (int, float)) and not model.shape and promote_number(model.dataType, value) is model.dataType:
        return full(graph, (), value, model.dataType)
    variable = graph.find(as_variable(graph, value))
    complaint = f"{what} must be {model}, but is {variable.descriptor}"
    if variable.dataType() is not model.dataType:
        raise DataTypeError(f"{complaint}; convert one of them with castTo")
    try:
        return assume(variable, model.shape)
    except ShapeError:
        raise ShapeError(complaint) from None


def condition(graph: Graph, value: Any) -> SDVariable:
    """`value`, if it is a BOOL scalar."""
    return fitted(graph, computed_condition(value), LongShapeDescriptor((), DataType.BOOL), "the condition")


def refuse_measured(graph: Graph, outputs: Variables, serial: int) -> None:
    """Refuse results whose sizes were found from data inside the body, since the trace at `serial`."""
    for output in outputs:
        atoms = {atom for size in output.getShape() for atom in unknowns(size)}
        if any(atom.serial > serial and atom in graph.measured_sizes for atom in atoms):
            raise ShapeError(f"the shape of {output.describe()} depends on data, so it cannot leave the body")
