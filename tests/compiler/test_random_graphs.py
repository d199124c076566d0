"""`cpu` against `numpy` on random graphs, for the host and for narrower vectors."""

import platform

import pytest

from samediff.compiler.cpu import jit, target
from samediff.compiler.cpu.compile import Compiled
from tests.compiler.random_graphs import RandomGraph, compare_backends


@pytest.mark.parametrize("seed", range(120))
def test_host(seed):
    compare_backends(seed)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 to run on")
@pytest.mark.parametrize("seed", range(200, 212))
@pytest.mark.parametrize("cpu, features", [("x86-64", ""), ("haswell", "+avx2,+fma")])
def test_narrower_vectors(monkeypatch, cpu, features, seed):
    if features and not target.host().has("avx2"):
        pytest.skip("the host has no AVX2")
    narrow = target.Target(target.host().triple, cpu, features)
    monkeypatch.setattr(target, "host", lambda: narrow)
    compare_backends(seed)


@pytest.mark.parametrize("seed", range(300, 304))
@pytest.mark.parametrize("triple", ["aarch64-unknown-linux-gnu", "arm64-apple-darwin"])
def test_compiles_for_arm(triple, seed):
    graph, arm = RandomGraph(seed), target.Target(triple, "generic", "+neon")
    program = graph.sd.function(list(graph.feed), graph.outputs).plan().program
    assembly = jit.assembly(Compiled(program, arm).text, arm)
    assert "main:" in assembly and "x0" in assembly
