"""The library as an ONNX backend, and ONNX's node cases that it is judged on."""

import functools
import warnings

import numpy as np
import onnx.backend.base
from onnx import TensorProto
from onnx.backend.test.loader import load_model_tests

from samediff import SameDiff, UnknownValueError

_TYPES = {
    getattr(TensorProto, name)
    for name in "BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT16 FLOAT DOUBLE".split()  # noqa: SIM905
}


def imported(model, inputs, backend):
    """The graph and its feed. Inputs that give axes or sizes become constants, as the import asks for them."""
    defaults = {each.name for each in model.graph.initializer}
    names = [each.name for each in model.graph.input if each.name not in defaults]
    feed, constants = dict(zip(names, inputs, strict=True)), {}
    while True:
        try:
            return SameDiff.importOnnx(model, constants, backend=backend), feed
        except UnknownValueError as error:
            if not error.inputs:
                raise
            constants |= {name: feed.pop(name) for name in error.inputs}


class Prepared(onnx.backend.base.BackendRep):
    def __init__(self, model, backend):
        self.model, self.backend = model, backend

    def run(self, inputs, **_):
        sd, feed = imported(self.model, inputs, self.backend)
        outputs = sd.output(feed, *sd.outputs())
        return [outputs[each.name] for each in self.model.graph.output]


def backend_for(name):
    class Backend(onnx.backend.base.Backend):
        @classmethod
        def prepare(cls, model, device="CPU", **_):
            return Prepared(model, name)

        @classmethod
        def supports_device(cls, device):
            return device == "CPU"

    return Backend


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


@functools.cache
def all_cases():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return {case.name: case for case in load_model_tests(kind="node")}


@functools.cache
def eligible_cases():
    """Those with only bool, integer, float16, float32 and float64 tensors, in the default domain."""
    return {
        name: case
        for name, case in all_cases().items()
        if all(
            each.type.tensor_type.elem_type in _TYPES for each in (*case.model.graph.input, *case.model.graph.output)
        )
        and all(node.domain in ("", "ai.onnx") for node in nodes_of(case.model.graph))
    }


def inputs_of(case):
    inputs, _ = case.data_sets[0]
    return [onnx.numpy_helper.to_array(x) if isinstance(x, TensorProto) else np.asarray(x) for x in inputs]
