"""`whileLoop`, `ifCond`, `scan`, `vmap` and `customGradient`: tracing the user's bodies, and checking them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from samediff.core.body import Body
from samediff.core.dtypes import DataType, DataTypeLike, promote_number
from samediff.core.errors import ArgumentError, DataTypeError, SameDiffError, ShapeError
from samediff.core.graph import Graph
from samediff.core.shapes import LongShapeDescriptor, common_size, valid_shape
from samediff.core.sizes import Dim, unknowns
from samediff.core.source import caller
from samediff.core.variable import Variable
from samediff.ops.composite import Subgraph
from samediff.ops.control import nodes
from samediff.ops.control.nodes import Variables, descriptors
from samediff.ops.control.tensor_array import TensorArray
from samediff.ops.integers import Integers, sizes_of
from samediff.ops.namespace import Namespace, as_variable, named
from samediff.ops.operands import computed_condition
from samediff.ops.primitives.movement import assume, full
from samediff.ops.primitives.sources import Iota

if TYPE_CHECKING:
    from samediff.samediff import SameDiff
    from samediff.variable import SDVariable


def packaged(graph: Graph, name: str, build: Callable[[], Sequence[SDVariable]]) -> Variables:
    """Add all that `build` adds as one op, and return its results."""
    body = graph.trace(build, [], private=False)
    return list(Subgraph(graph.owner, name, body, body.captures).results)


def listed(values: Any) -> list[Any]:
    """A list or tuple as a list; None as an empty one; anything else as a list of one."""
    return [] if values is None else list(values) if isinstance(values, (list, tuple)) else [values]


@contextmanager
def _blaming(construct: str) -> Iterator[None]:
    """Make the errors of a check name the construct and the user's line."""
    try:
        yield
    except SameDiffError as error:
        raise error.within(f"{construct} at {caller()}") from None


def _fitted(graph: Graph, value: Any, model: LongShapeDescriptor, what: str) -> SDVariable:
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


def _condition(graph: Graph, value: Any) -> SDVariable:
    return _fitted(graph, computed_condition(value), LongShapeDescriptor((), DataType.BOOL), "the condition")


def _new_carries(graph: Graph, values: Any, old: Variables) -> Variables:
    new = listed(values)
    if len(new) != len(old):
        raise ArgumentError(f"the body must return {len(old)} carries, not {len(new)}")
    return [
        _fitted(graph, value, carry.descriptor, f"the new value of carry {number} ({carry.label!r})")
        for number, (value, carry) in enumerate(zip(new, old, strict=True))
    ]


def _continue(later: Sequence[SDVariable], earlier: Sequence[SDVariable], label: bool = False) -> None:
    for new, old in zip(later, earlier, strict=False):
        new.continues, new.label = old, old.label if label else new.label


def _escaping(graph: Graph, outputs: Variables, serial: int) -> None:
    """Refuse results whose sizes were found from data inside the body, since the trace at `serial`."""
    for output in outputs:
        if any(
            atom.serial > serial and atom in graph.measured_sizes
            for size in output.getShape()
            for atom in unknowns(size)
        ):
            raise ShapeError(f"the shape of {output.describe()} depends on data, so it cannot leave the body")


class Flow(Namespace):
    """A body is a Python function of the graph. It runs once, to add its ops, and may read any outer variable."""

    def _scope(self, stem: str) -> str:
        """The name that the op will get, as a scope for its bodies."""
        graph = self.graph
        name = graph.names.automatic(graph.names.scoped(stem), graph.ops.__contains__)
        return name.removeprefix(graph.names.scoped(""))

    def _variables(self, values: Any) -> Variables:
        return [self.graph.find(as_variable(self.graph, value)) for value in listed(values)]

    @named
    def whileLoop(self, *arguments: Any, checkpoint: bool = False) -> Variables:
        """`whileLoop([loopName], loopVars, cond, body)`: while `cond(sd, vars)`, `vars = body(sd, vars)`.

        Returns the final list. The condition is a BOOL scalar, and each variable keeps its shape and dtype.
        With `checkpoint`, a gradient keeps about sqrt(steps) of the loop's states, and computes the rest again.

        >>> (y,) = sd.whileLoop([sd.constant(3.0)], lambda sd, v: v[0] < 20, lambda sd, v: [v[0] * 3])
        >>> y.eval()
        array(27.)
        """
        graph, sd = self.graph, self.sd
        stem, (loop_vars, cond, body) = _stem(arguments, "while", "whileLoop takes loopVars, cond and body")
        first, scope = self._variables(loop_vars), self._scope(stem)
        counter = LongShapeDescriptor((), DataType.LONG)

        def call(function: Callable[..., Any], part: str, step: SDVariable, carries: Sequence[SDVariable]) -> Any:
            assert graph.region
            graph.region.iteration = step
            _continue(carries, first, label=True)
            with sd.withNameScope(f"{scope}/{part}"):
                return function(sd, list(carries))

        def traced_cond(step: SDVariable, *carries: SDVariable) -> Variables:
            given = call(cond, "cond", step, carries)
            with _blaming("whileLoop"):
                return [_condition(graph, given)]

        def build() -> Variables:
            test = graph.trace(traced_cond, [counter, *descriptors(first)], private=False)

            def tested(step: SDVariable, carries: Variables) -> Variables:
                return [*test.inline(graph, [step, *carries, *test.captures]), step, *carries]

            def traced_body(_: SDVariable, step: SDVariable, *carries: SDVariable) -> Variables:
                given = call(body, "body", step, carries)
                with _blaming("whileLoop"):
                    return tested(step + 1, _new_carries(graph, given, list(carries)))

            start = tested(full(graph, (), 0, DataType.LONG), first)
            traced = graph.trace(traced_body, descriptors(start), private=False)
            return list(nodes.While(sd, start + traced.captures, traced, checkpoint).results[2:])

        results = packaged(graph, stem, build)
        _continue(results, first)
        return results

    @named
    def ifCond(self, *arguments: Any) -> Any:
        """`ifCond([ifName], cond, trueBody, falseBody)`: runs `trueBody(sd)` or `falseBody(sd)`, and only that one.

        `cond` is a BOOL scalar, or a function of `sd` that gives one. The bodies each return a variable, or each
        a list; the two agree in shapes and dtypes.

        >>> x = sd.constant(-4.0)
        >>> sd.ifCond(x > 0, lambda sd: sd.math.sqrt(x), lambda sd: -x).eval()
        array(4.)
        """
        graph, sd = self.graph, self.sd
        stem, (cond, *bodies) = _stem(arguments, "if", "ifCond takes cond, trueBody and falseBody")
        scope, serial = self._scope(stem), graph.serial
        given: list[list[Any]] = []  # what each branch returned
        returns_list: list[bool] = []
        models: Variables = []

        def call(function: Callable[..., Any], part: str) -> Any:
            with sd.withNameScope(f"{scope}/{part}"):
                return function(sd)

        def branch(function: Callable[..., Any], part: str) -> Body:
            def traced() -> Variables:
                outcome = call(function, part)
                returns_list.append(isinstance(outcome, (list, tuple)))
                given.append([x if isinstance(x, (int, float)) else as_variable(graph, x) for x in listed(outcome)])
                return [each for each in given[-1] if isinstance(each, graph.variable_type)]

            return graph.trace(traced, [], private=False)

        def fitted(body: Body, values: list[Any], part: str) -> Body:
            def traced() -> Variables:
                computed = iter(body.inline(graph, body.captures))
                results = [each if isinstance(each, (int, float)) else next(computed) for each in values]
                pairs = enumerate(zip(results, models, strict=True))
                found = [
                    _fitted(graph, x, model.descriptor, f"result {n} of {part}, like the other's,")
                    for n, (x, model) in pairs
                ]
                for requirement in body.requirements:
                    graph.require(requirement)
                return found

            return graph.trace(traced, [], private=False)

        def build() -> Variables:
            test = call(cond, "cond") if callable(cond) else cond
            parts = ("trueBody", "falseBody")
            traced = [branch(function, part) for function, part in zip(bodies, parts, strict=True)]
            with _blaming("ifCond"):
                test = _condition(graph, test)
                if len(given[0]) != len(given[1]) or not given[0]:
                    raise ArgumentError("the branches must give as many results as each other, and at least one")
                for body in traced:
                    _escaping(graph, body.results, serial)
                # A number takes after the variable in the other branch.
                pairs = zip(*given, strict=True)
                models.extend(as_variable(graph, b if isinstance(a, (int, float)) else a) for a, b in pairs)
                then, otherwise = map(fitted, traced, given, parts)
            return list(nodes.Cond(sd, [test, *nodes.share_captures(then, otherwise)], then, otherwise).results)

        results = packaged(graph, stem, build)
        _continue(results, models)
        return results if returns_list[0] else results[0]

    def scan(
        self,
        body: Callable[[SameDiff, Variables, Variables], tuple[Any, Any]],
        carries: Any,
        sequences: Any = (),
        length: Integers | None = None,
        reverse: bool = False,
        checkpoint: bool = False,
        name: str | None = None,
    ) -> tuple[Variables, Variables]:
        """Runs `carries, outputs = body(sd, carries, slices)` for each slice of the sequences along axis 0.

        Returns the final carries and the stacked outputs. `length` is needed only without sequences. With
        `reverse` the steps run from the last slice to the first, and each output stays at its own slice.
        With `checkpoint`, a gradient keeps about sqrt(length) of the carries, and computes the rest again.

        >>> _, (sums,) = sd.scan(lambda sd, c, x: ([c[0] + x[0]], [c[0] + x[0]]), [0.0], [np.array([1.0, 2.0, 3.0])])
        >>> sums.eval()
        array([1., 3., 6.])
        """

        build = functools.partial(nodes.checkpointed_scan if checkpoint else nodes.scan, reverse=reverse)
        return self.graph.atomically(self._scan, name or "scan", build, body, carries, sequences, length)

    def vmap(self, body: Callable[[SameDiff, Variables], Any], *inputs: Any, name: str | None = None) -> Variables:
        """Applies `body(sd, slices)`, which returns a list, along axis 0 of the inputs, and stacks the results.

        All slices run at once, as if the body had been written for a batch.

        >>> (norms,) = sd.vmap(lambda sd, rows: [rows[0].norm2()], np.array([[3.0, 4.0], [5.0, 12.0]]))
        >>> norms.eval()
        array([ 5., 13.])
        """

        build = functools.partial(nodes.scan, mapped=True)

        def step(sd: SameDiff, _: Variables, slices: Variables) -> tuple[Variables, Any]:
            return [], body(sd, slices)

        sequences = (
            inputs[0] if len(inputs) == 1 and all(isinstance(x, Variable) for x in listed(inputs[0])) else inputs
        )
        return self.graph.atomically(self._scan, name or "vmap", build, step, (), sequences, None)[1]

    def _scan(
        self,
        stem: str,
        build: Callable[..., tuple[Variables, Variables]],
        body: Callable[..., Any],
        carries: Any,
        sequences: Any,
        length: Integers | None,
    ) -> tuple[Variables, Variables]:
        graph, sd = self.graph, self.sd
        first, scanned, scope = self._variables(carries), self._variables(sequences), self._scope(stem)

        def step(old: Variables, slices: Variables, _: Variables) -> tuple[Variables, Variables]:
            assert graph.region
            graph.region.iteration, serial = slices.pop(), graph.serial
            _continue(old, first, label=True)
            for each, sequence in zip(slices, scanned, strict=True):
                each.label = f"{sequence.label}[step]"
            with sd.withNameScope(f"{scope}/body"):
                given = body(sd, list(old), slices)
            with _blaming(stem):
                if not isinstance(given, (list, tuple)) or len(given) != 2:
                    raise ArgumentError("the body must return a pair of lists: (carries, outputs)")
                outputs = self._variables(given[1])
                if not old and not outputs:
                    raise ArgumentError("the body must return at least one variable")
                _escaping(graph, outputs, serial)
                return _new_carries(graph, given[0], old), outputs

        def whole() -> Variables:
            with _blaming(stem):
                steps = _length(graph, scanned, length)
                fitted = [
                    _fitted(
                        graph, x, x.descriptor._replace(shape=(steps, *x.getShape()[1:])), f"the sequence {x.label!r}"
                    )
                    for x in scanned
                ]
            finals, stacked = build(graph, step, first, [*fitted, Iota(steps).add_to(graph)], [], steps)
            return finals + stacked

        results = packaged(graph, stem, whole)
        _continue(results, first)
        return results[: len(first)], results[len(first) :]

    @named
    def customGradient(self, function: Callable[..., Any], gradient: Callable[..., Any], *inputs: Any) -> Variables:
        """The list `function(sd, inputs)`, whose gradient is `gradient(sd, inputs, outputs, grads)`.

        That returns a list with one gradient for each input, or None for zeros. It is built of ops, so it
        differentiates again.

        >>> x = sd.constant(2.6)
        >>> (y,) = sd.customGradient(lambda sd, v: [sd.math.round(v[0])], lambda sd, v, out, grads: grads, x)
        >>> y.eval(), sd.gradients(y, x)[0].eval()
        (array(3.), array(1.))
        """
        graph, sd = self.graph, self.sd
        given = self._variables(inputs)
        body = graph.trace(lambda *own: self._variables(function(sd, list(own))), given, private=False)
        split = len(given) + len(body.results)

        def rule(*values: SDVariable) -> Variables:
            own = list(values[: len(given)])
            found = listed(gradient(sd, own, list(values[len(given) : split]), list(values[split:])))
            with _blaming("customGradient"):
                if len(found) != len(own):
                    raise ArgumentError(f"the gradient must be a list with one entry for each of {len(own)} inputs")
                return [
                    sd.zerosLike(x)
                    if grad is None
                    else _fitted(graph, grad, x.descriptor, f"the gradient of {x.label!r}")
                    for x, grad in zip(own, found, strict=True)
                ]

        traced = graph.trace(rule, [*given, *descriptors(body.results * 2)], private=False)
        return list(nodes.CustomGradient(sd, given, body, traced).results)

    def tensorArray(
        self, dataType: DataTypeLike, size: Integers | None = None, elementShape: Integers = ()
    ) -> TensorArray:
        """A list of arrays that is written and read by index. To fill one in a loop, give its size and shape."""
        return TensorArray(self.sd, DataType.of(dataType), None if size is None else sizes_of([size, elementShape]))


def _stem(arguments: Sequence[Any], default: str, usage: str) -> tuple[str, Sequence[Any]]:
    """The name of the op, which may come first, and the three other arguments."""
    if len(arguments) not in (3, 4) or not all(map(callable, arguments[-2:])):
        raise ArgumentError(usage)
    return arguments[0] if len(arguments) == 4 and arguments[0] else default, arguments[-3:]


def _length(graph: Graph, sequences: Variables, length: Integers | None) -> Dim:
    for sequence in sequences:
        if not sequence.getShape():
            raise ShapeError(f"{sequence.describe()} has no axis to run along")
    sizes = [*(() if length is None else sizes_of(length)), *(sequence.getShape()[0] for sequence in sequences)]
    if not sizes:
        raise ArgumentError("it needs something to run along, or a length")
    for requirement in valid_shape((sizes[0],)):
        graph.require(requirement)
    return sizes[0] if length is not None else common_size(sizes)
