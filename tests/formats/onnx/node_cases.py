"""Runs ONNX's node cases through `onnx.backend.test`, and prints the counts.

python -m tests.formats.onnx.node_cases BACKEND [PATTERN]
"""

import collections
import functools
import re
import sys
import unittest
import warnings

import numpy as np
import onnx.backend.test

from samediff import UnsupportedError
from tests.formats.onnx.backend import backend_for, eligible_cases


@functools.cache
def _suite(backend):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return onnx.backend.test.BackendTest(backend_for(backend), __name__).test_cases["OnnxBackendNodeModelTest"]


def outcome(name, backend):
    """ "passed", "refused", "wrong" or "failed", and the reason."""
    try:
        _suite(backend)(f"{name}_cpu").debug()
    except UnsupportedError as error:
        return "refused", str(error)
    except AssertionError as error:
        return "wrong", str(error)
    except (Exception, unittest.SkipTest) as error:
        return "failed", f"{type(error).__name__}: {error}"
    return "passed", ""


def main(backend, pattern=""):
    counts = collections.Counter()
    for name in filter(re.compile(pattern).search, eligible_cases()):
        result, reason = outcome(name, backend)
        counts[result] += 1
        if result != "passed":
            print(f"{result}: {name}: {' '.join(reason.split())[:240]}", flush=True)
    listed = ", ".join(f"{counts[each]} {each}" for each in ("passed", "refused", "wrong", "failed"))
    print(f"onnx {onnx.__version__}, {backend}: of {counts.total()} cases, {listed}")
    return bool(counts["wrong"] or counts["failed"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
