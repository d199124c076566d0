"""Flat control flow, as Java SameDiff writes it, against the same loops in Python."""

import numpy as np
import pytest

from samediff import DataType, SameDiffError
from samediff.formats.importing.frames import structured
from samediff.formats.importing.functional import choose, repeat
from samediff.formats.importing.source import SourceGraph, SourceInput, SourceNode, Stored
from samediff.formats.importing.table import Table
from samediff.formats.importing.tensor_lists import TensorList
from samediff.formats.importing.walk import Importer

TABLE = Table("flat")
for kind, mapping in {
    "While": repeat,
    "If": choose,
    "Identity": lambda node: node.values[0],
    "add": lambda node: node.x + node.input(1),
    "mul": lambda node: node.x * node.input(1),
    "less": lambda node: node.x < node.input(1),
    "sin": lambda node: node.sd.math.sin(node.x),
    "list": lambda node: TensorList(node.sd, DataType.DOUBLE, 0, grows=True),
    "write": lambda node: node.values[0].written(node.input(1), node.input(2)),
    "stack": lambda node: node.values[0].stacked(),
}.items():
    TABLE.add(kind, mapping)
NUMBERS = {"zero": 0, "one": 1, "three": 3, "half": 0.5, "ten": 10.0}


def loop(frame, condition, **carries):
    """The lines of a frame. Each carry `c=(first, new)` is `c` in the condition, `c.in` in the body, then `c.out`."""
    return "\n".join(
        f"""{name}.enter = Enter@{frame} {first}
            {name} = Merge {name}.enter {name}.next
            {name}.false {name}.in = Switch {name} {condition}
            {name}.out = Exit {name}.false
            {name}.next = NextIteration {new}"""
        for name, (first, new) in carries.items()
    )


def build(sd, text):
    nodes = []
    for line in filter(str.strip, text.splitlines()):
        outputs, (kind, *inputs) = (part.split() for part in line.split("="))
        kind, _, frame = kind.partition("@")
        nodes.append(SourceNode(kind, outputs[0], inputs, outputs, {"frame_name": frame}))
    stored = {name: Stored(np.array(value)) for name, value in NUMBERS.items()}
    graph = structured(SourceGraph(["x"], stored, nodes[::-1], ["y"]))
    Importer(sd, TABLE, graph).build([SourceInput("x", DataType.DOUBLE, [])])
    return sd


def check(sd, function, *points):
    sd.getVariable("y").sum().markAsLoss()
    for x in points:
        np.testing.assert_allclose(sd.outputSingle({"x": x}, "y"), function(x))
        slope = np.sum(np.subtract(function(x + 1e-6), function(x - 1e-6))) / 2e-6
        np.testing.assert_allclose(sd.calculateGradients({"x": x}, "x")["x"], slope, rtol=1e-6, atol=1e-9)


def test_a_loop_whose_condition_reads_an_outer_value_directly(sd):
    def function(x):
        a = x
        while a < 10:
            a *= x
        return a

    text = loop("w", "go", a=("x", "b")) + "\ngo = less a ten\nw = Enter@w x\nb = mul a.in w\ny = Identity a.out"
    check(build(sd, text), function, 1.5, 3.0, 12.0)


def test_a_branch_in_a_loop_in_a_loop(sd):
    def function(x):
        a = x
        for i in range(3):
            for _ in range(i):
                a = a * x if a < 0.5 else np.sin(a)
        return a

    text = f"""
        {loop("outer", "go", i=("zero", "i1"), a=("x", "b.out"))}
        {loop("inner", "on", j=("zero", "j1"), b=("a.in", "chosen"))}
        go = less i three
        i1 = add i.in one
        on = less j i.in
        j1 = add j.in one
        x1 = Enter@outer x
        x2 = Enter@inner x1
        small = less b.in half
        bf bt = Switch b.in small
        xf xt = Switch x2 small
        t = mul bt xt
        f = sin bf
        chosen = Merge t f
        y = Identity a.out"""
    check(build(sd, text), function, 0.3, 0.55, 2.0)


def test_merges_that_share_work_are_one_branch_and_a_side_may_be_a_constant(sd):
    text = """
        small = less x half
        f t = Switch x small
        shared = sin t
        twice = add shared shared
        a = Merge shared ten
        b = Merge f twice
        y = mul a b"""
    check(build(sd, text), lambda x: 2 * np.sin(x) ** 2 if x < 0.5 else 10 * x, 0.2, 0.9)
    assert [op.opName() for op in sd.ops()].count("if") == 1


def test_a_list_grows_in_a_loop_that_ends_on_data(sd):
    text = f"""
        {loop("w", "go", i=("zero", "i1"), a=("x", "b"), l=("empty", "more"))}
        empty = list
        go = less a ten
        i1 = add i.in one
        b = mul a.in x
        more = write l.in i.in b
        y = stack l.out"""
    check(build(sd, text), lambda x: x ** np.arange(2, 5 if x < 3 else 3), 2.0, 4.0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p = less x half\nf y = Switch x p", "only inside a loop or a branch"),
        ("y = Merge x half", "no predicate chooses"),
        ("y = Merge x y", "depends on its own result"),
        ("y = Switch x", "lacks an input"),
        ("e = Exit x\ny = sin e", "belongs to no loop"),
        ("e = Enter@w x\nm = Merge e n\nn = NextIteration m\ny = sin x", "has no condition"),
    ],
)
def test_broken_frames_are_refused(sd, text, message):
    with pytest.raises(SameDiffError, match=message):
        build(sd, text)
