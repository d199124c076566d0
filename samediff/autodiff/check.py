"""Checking symbolic gradients against finite differences."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from samediff.autodiff.losses import choose_losses
from samediff.autodiff.reverse import gradients
from samediff.core.body import ops_behind
from samediff.core.dtypes import Array, as_array
from samediff.core.errors import GradientCheckError, GraphError

if TYPE_CHECKING:
    from samediff.samediff import SameDiff
    from samediff.variable import SDVariable


def checkGradients(
    sd: SameDiff,
    feed: Mapping[Any, Any] | None = None,
    *variables: SDVariable | str,
    epsilon: float = 1e-6,
    tolerance: float = 1e-5,
    maxPerVariable: int | None = None,
    training: bool = False,
) -> bool:
    """Compare the gradients of the loss with central differences. Returns True, or raises `GradientCheckError`.

    By default every element of the trainable variables and the fed float placeholders is checked;
    `maxPerVariable` takes a fixed sample instead. The check runs in DOUBLE, whatever the graph's dtypes, and
    changes nothing. At a kink, any slope between those on the two sides passes. Infinite elements, as in a
    mask, are passed over.
    """
    graph = sd.graph
    fed = {graph.find(key): value for key, value in (feed or {}).items()}
    losses = choose_losses(graph)
    wrt = graph.find_all(variables) or [v for v in (*sd.trainableVariables(), *fed) if v.dataType().is_float]
    wrt = list(dict.fromkeys(wrt))
    if not wrt:
        raise GraphError("there is nothing to check: the graph has no float variable, and none was fed")
    grads = graph.trace(lambda: [*map(gradients(graph, losses, wrt).__getitem__, wrt)], []).results
    given = {variable: _widened(value, variable) for variable, value in fed.items()}
    behind = {argument for op in ops_behind([*losses, *wrt]) for argument in op.arguments}
    given |= {v: _widened(v.cell.array, v) for v in behind | set(wrt) if v.cell and v not in given}
    # A rule's own numbers, such as 1/3, were rounded to the graph's dtype before it was widened.
    dtypes = {variable.dataType() for variable in behind if variable.dataType().is_float}
    tolerance = max([tolerance, *(4 * float(np.finfo(dtype.numpy).eps) for dtype in dtypes)])
    exact = sd._in_double([*given], [*grads, *wrt], training)(*given.values())
    for variable, analytic, value in zip(wrt, exact, exact[len(wrt) :], strict=False):
        inputs = {**given, variable: value}
        loss = functools.partial(_total, sd._in_double([*inputs], losses, training), [*inputs.values()])
        elements = np.random.default_rng(0).permutation(value.size)[:maxPerVariable]
        middle = loss()
        for element in np.sort(elements):
            size = abs(float(value.flat[element]))
            if size == np.inf:
                continue
            # The shorter step serves where the longer leaves the domain, as of log near 0.
            for step in (epsilon * max(1.0, size), epsilon * size or epsilon):
                left, right = ((_moved(loss, value, element, side * step) - middle) / (side * step) for side in (-1, 1))
                if not np.isnan(left + right):
                    break
            slope = analytic.flat[element]
            # The second term is what rounding the loss does to a difference quotient.
            margin = tolerance * max(abs(left), abs(right)) + (1e-14 * abs(middle) + 1e-16) / step
            if not min(left, right) - margin <= slope <= max(left, right) + margin:
                index = [int(each) for each in np.unravel_index(element, value.shape)]
                raise GradientCheckError(
                    f"the gradient of {variable.label!r} at element {index} is {slope:.8g}, "
                    f"but finite differences give {(left + right) / 2:.8g}"
                )
    return True


def _widened(value: Any, variable: SDVariable) -> Array:
    array = as_array(value, repr(variable.label), variable.dataType())
    return array.astype(np.float64) if variable.dataType().is_float else array


def _total(function: Callable[..., list[Array]], arrays: list[Array]) -> float:
    return sum(float(each.sum()) for each in function(*arrays))


def _moved(loss: Callable[[], float], value: Array, element: int, step: float) -> float:
    original = value.flat[element]
    value.flat[element] = original + step
    result = loss()
    value.flat[element] = original
    return result
