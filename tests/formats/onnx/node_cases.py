"""Puts ONNX's node cases through a check, and prints the counts.

python -m tests.formats.onnx.node_cases CHECK BACKEND [PATTERN]
"""

import collections
import copy
import functools
import io
import re
import sys
import warnings

import numpy as np
import onnx.backend.test
from onnx.backend.test.runner import Runner

from samediff import SameDiff, UnsupportedError, checkGradients
from tests.formats.onnx.backend import Prepared, backend_for, eligible_cases, imported, inputs_of

# In these the expected values hold more rounding error than the case's own tolerance allows: 1.9e-7 where the
# transform is exactly 0, and two units in the last place of a float16.
WIDER = {
    "test_dft_inverse": {"atol": 1e-6},
    "test_dft_inverse_opset19": {"atol": 1e-6},
    "test_attention_4d_causal_fp16_expanded": {"rtol": 2e-3},
}
# These expect one sample of NumPy's generator, with no seed in the model.
DRAWS = {f"test_bernoulli{kind}{form}" for kind in ("", "_double") for form in ("", "_expanded")}
# Finite differences say nothing here: at the edge of a domain, across a near-singularity, where a step changes the
# size of the result, and where a formula that singles out the maximum meets nothing but ties.
NOT_SMOOTH = re.compile(
    "acosh_example|log1p_near_negative_one|mvn_zero_variance|onehot|range_float|unique|large_sum_expanded_ver29"
)


class NotApplicable(Exception):
    pass


@functools.cache
def _suite(backend):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        tests = onnx.backend.test.BackendTest(backend_for(backend), __name__, WIDER)
    return tests.test_cases["OnnxBackendNodeModelTest"]


def _assert_expected(case, outputs):
    expected = [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in case.data_sets[0][1]]
    Runner.assert_similar_outputs(
        expected, outputs, **{"rtol": case.rtol, "atol": case.atol} | WIDER.get(case.name, {})
    )


def values(case, backend):
    """The case as `onnx.backend.test` runs it."""
    _suite(backend)(f"{case.name}_cpu").debug()


def saved(case, backend):
    """The same values from a graph that was saved and loaded."""
    sd, feed = imported(case.model, inputs_of(case), backend)
    sd.save(stream := io.BytesIO())
    loaded = SameDiff.load(io.BytesIO(stream.getvalue()), backend=backend)
    assert [op.getOwnName() for op in loaded.ops()] == [op.getOwnName() for op in sd.ops()]
    _assert_expected(case, [loaded.outputSingle(feed, name) for name in loaded.outputs()])


def unsized(case, backend):
    """The same values where the first size of each float input with three or more axes is not declared."""
    model = copy.deepcopy(case.model)
    tensors = [each.type.tensor_type for each in model.graph.input]
    batches = [each for each in tensors if each.elem_type in (1, 10, 11) and len(each.shape.dim) > 2]
    # An undeclared size does not broadcast.
    firsts = [each.shape.dim[0] for each in batches if each.shape.dim[0].dim_value != 1 or len(batches) == 1]
    if not firsts:
        raise NotApplicable
    for size in firsts:
        size.Clear()
    _assert_expected(case, Prepared(model, backend).run(inputs_of(case)))


def gradients(case, backend):
    """The gradients of a random weighting of the outputs, against finite differences."""
    if NOT_SMOOTH.search(case.name):
        raise NotApplicable
    sd, feed = imported(case.model, inputs_of(case), backend)
    outputs = {name: y for name, y in sd.output(feed, *sd.outputs()).items() if y.dtype.kind == "f"}
    # A step in the scales of a Resize changes the size of its result.
    inputs = {name: x for name, x in feed.items() if x.dtype.kind == "f" and name != "scales"}
    if not inputs or not outputs or not all(np.isfinite(each).all() for each in (inputs | outputs).values()):
        raise NotApplicable
    random = np.random.default_rng(0)
    sd.setLossVariables(
        [(sd.getVariable(name) * random.uniform(0.5, 1.5, y.shape)).sum() for name, y in outputs.items()]
    )
    checkGradients(sd, feed, *inputs, maxPerVariable=4, tolerance=1e-4)


CHECKS = {check.__name__: check for check in (values, saved, unsized, gradients)}


def outcome(check, name, backend):
    """How a case ends, and why."""
    try:
        if name in DRAWS:
            return "random", ""
        check(eligible_cases()[name], backend)
    except NotApplicable:
        return "not applicable", ""
    except UnsupportedError as error:
        return "refused", str(error)
    except AssertionError as error:
        return "wrong", str(error)
    except Exception as error:
        return "failed", f"{type(error).__name__}: {error}"
    return "passed with a wider tolerance" if name in WIDER and check is not gradients else "passed", ""


def main(check, backend, pattern=""):
    counts = collections.Counter(passed=0, refused=0, wrong=0, failed=0)
    for name in filter(re.compile(pattern).search, eligible_cases()):
        result, reason = outcome(CHECKS[check], name, backend)
        counts[result] += 1
        if reason and (result != "refused" or check in ("values", "unsized")):
            print(f"{result}: {name}: {' '.join(reason.split())[:300]}", flush=True)
    listed = ", ".join(f"{count} {result}" for result, count in counts.items())
    print(f"{check} on {backend}, onnx {onnx.__version__}: of {counts.total()} cases, {listed}")
    return bool(counts["wrong"] or counts["failed"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
