"""Keeps the FLOAT gradients that a long loop adds up in DOUBLE, so that they do not drift."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from samediff.compiler.accumulators import accumulators
from samediff.compiler.builder import Builder
from samediff.compiler.control import Loop
from samediff.compiler.program import Node
from samediff.core.dtypes import DataType
from samediff.ops.primitives.elementwise import Cast

_SHORT_LOOP = 256


def with_wide_sums(builder: Builder, loop: Loop, inputs: Sequence[Node]) -> list[Node]:
    """Add a loop. If it may be long, its FLOAT `accumulators` are kept in DOUBLE, like any long sum."""
    body = loop.body
    short = isinstance(loop.length, int) and loop.length <= _SHORT_LOOP
    found = () if short else accumulators(loop)
    sums = {k: terms for k, terms in found if terms and body.inputs[k].dtype is DataType.FLOAT}
    if not sums:
        return builder.control(loop, inputs)
    inner, widen = Builder(body.requirements), Cast(DataType.DOUBLE)
    formals = [inner.input(widen.infer(x.descriptor) if k in sums else x.descriptor) for k, x in enumerate(body.inputs)]
    copies = {node: inner.add(Cast(node.dtype), formal) for node, formal in zip(body.inputs, formals, strict=True)}
    inner.copy(body.nodes, copies)
    outputs = [copies[node] for node in body.outputs]
    for position, terms in sums.items():
        outputs[position] = formals[position]
        for term in terms:
            added, *indices = map(copies.__getitem__, term.operands)
            outputs[position] = inner.add(term.primitive, outputs[position], inner.add(widen, added), *indices)
    wide = dataclasses.replace(loop, programs=(inner.finish(outputs),))
    results = builder.control(wide, [builder.add(widen, x) if k in sums else x for k, x in enumerate(inputs)])
    return [builder.add(Cast(DataType.FLOAT), x) if k in sums else x for k, x in enumerate(results)]
