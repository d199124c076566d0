"""A fixed sample of random graphs, and proof that their checks can fail."""

import collections
import subprocess
import sys
from pathlib import Path

import pytest

from samediff.compiler import simplify
from samediff.compiler.cpu import frame, jit, target
from samediff.compiler.cpu.compile import Compiled
from samediff.compiler.program import Input
from samediff.core.dtypes import DataType
from samediff.ops.primitives import elementwise
from samediff.ops.primitives.base import Primitive
from samediff.ops.primitives.movement import Transpose
from samediff.ops.primitives.reduction import Reduce
from tests.fuzz import checks, guards, steps
from tests.fuzz.checks import SMOOTH, Trial, check
from tests.fuzz.graphs import Allowed, recipe_with
from tests.fuzz.recipes import Recipe, Search

needs_guards = pytest.mark.skipif(sys.platform == "win32", reason="the guards need mprotect")


def fails(recipe):
    try:
        check(recipe)
    except Exception:
        return True
    return False


@pytest.mark.parametrize("seed", range(6))
def test_a_sample(seed):
    search = Search(seed, 100, 6)
    for recipe in search.recipes()[:25]:
        if fails(recipe):
            check(search.shrunk(recipe, fails), show=print)
            pytest.fail(f"{recipe} failed only once")


def kinds_below(kind):
    """The classes that are not just a base for others."""
    found = [
        each for each in kind.__subclasses__() if each.__module__.startswith(("samediff.ops", "samediff.compiler"))
    ]
    return {name for each in found for name in kinds_below(each)} or {kind.__name__}


def test_every_primitive_dtype_and_kind_of_size_comes_up():
    primitives, dtypes, sizes = collections.Counter(), set(), set()
    recipes = [Recipe.seeded(seed) for seed in range(120)]
    # These steps have the most to choose from.
    recipes += [recipe_with(seed, [step], 1) for step in (steps.matrices, steps.function) for seed in range(250)]
    for recipe in recipes:
        trial = Trial(recipe, Allowed())
        primitives.update(trial.primitives())
        dtypes.update(node.dtype for node in trial.reference.program.nodes)
        sizes.update((isinstance(size, int), *trial.graph.counts(size)[:1]) for size in trial.graph.symbols)
    # These have become something else by the time that a backend sees the program.
    gone = {"Elementwise", "Input", "RandomKey", "Training", "Print", "stop_gradient"}
    assert {*kinds_below(Primitive), *elementwise.BY_NAME} - gone - set(primitives) == set()
    assert dtypes == set(DataType) - {DataType.UTF8}
    assert sizes >= {(declared, size) for declared in (True, False) for size in (0, 1, 17, 130)}


def first_failure(further, allowed):
    with pytest.raises(AssertionError) as caught:
        for seed in range(60):
            further(Trial(Recipe.seeded(seed, 3), allowed))
    return str(caught.value)


def test_a_slightly_wrong_rewrite_is_found(monkeypatch):
    def shifted(builder, node, primitive, x):
        if x.dtype is DataType.DOUBLE and isinstance(x.primitive, Input):
            return builder.add(primitive, builder.add(elementwise.SUB, x, builder.full(x.shape, 1e-9, x.dtype)))

    monkeypatch.setitem(simplify._RULES, Transpose, shifted)
    assert "is off in" in first_failure(checks.check_passes, SMOOTH)


def test_a_slightly_wrong_gradient_is_found(monkeypatch):
    right = Reduce.gradient
    monkeypatch.setattr(Reduce, "gradient", lambda *arguments: right(*arguments) * 1.001)
    assert "the slope is" in first_failure(checks.check_gradients, SMOOTH)


def test_a_failure_shrinks_to_the_step_that_causes_it():
    def runs_along(recipe):
        return "Cumulative" in Trial(recipe, Allowed()).primitives()

    search = Search(0, 200, 8)
    failing = next(recipe for recipe in search.recipes() if len(recipe.steps) > 3 and runs_along(recipe))
    assert len(search.shrunk(failing, runs_along).steps) == 1


@needs_guards
def test_a_write_beside_a_buffer_is_found(monkeypatch):
    right = frame._shape
    monkeypatch.setattr(guards, "_shape", lambda node, sizes: [max(size - 1, 0) for size in right(node, sizes)])
    monkeypatch.setattr(guards.GuardedFrame, "front", True)
    monkeypatch.setattr("samediff.compiler.cpu.executable.Frame", guards.GuardedFrame)
    trial = Trial(Recipe(bytes(48), bytes(48), (bytes(12),)), Allowed())
    with pytest.raises(AssertionError, match="a write went beside"):
        checks.check_backend(trial, "cpu")


@needs_guards
def test_a_read_past_a_buffer_crashes():
    script = "import ctypes, tests.fuzz.guards as g; b = g.Block(5, False); ctypes.string_at(b.address, 5)"
    script += "; print(1, flush=True); ctypes.string_at(b.address, 6)"
    result = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], capture_output=True)
    assert result.stdout == b"1\n" and result.returncode < 0


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("triple", ["aarch64-unknown-linux-gnu", "arm64-apple-darwin"])
def test_compiles_for_arm(triple, seed):
    plan, arm = Trial(Recipe.seeded(seed), Allowed()).reference, target.Target(triple, "generic", "+neon")
    assembly = jit.assembly(Compiled(plan.program, arm, plan.state).text, arm)
    assert "main:" in assembly and "x0" in assembly
