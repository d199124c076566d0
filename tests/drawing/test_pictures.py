"""Tables and pictures. No backend runs here, so the graphs use the NumPy one."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import graphviz
import networkx
import numpy as np
import pygraphviz
import pytest

from samediff import DataType, SameDiff, SameDiffError
from samediff.drawing import engine, layout
from samediff.drawing.output import draw
from samediff.drawing.view import Heat, View
from tests.drawing.reading import SVG, Picture, inside, outline, texts, tooltip


def chain(length):
    sd = SameDiff.create("numpy")
    y = shared = sd.var("w", np.ones(3))
    for _ in range(length):
        y = y * shared
    return sd


@pytest.fixture
def graph():
    return SameDiff.create("numpy")


@pytest.fixture
def model(graph):
    x = graph.placeHolder("x", DataType.FLOAT, "batch", 4)
    y = graph.placeHolder("y", DataType.FLOAT, "batch", 2)
    with graph.withNameScope("net"):
        with graph.withNameScope("dense"):
            h = x @ graph.var("w", np.ones((4, 2), np.float32)) + graph.var("b", np.zeros(2, np.float32))
        logits = (h * graph.constant("scale", np.float32(0.5))).rename("logits")
    graph.loss.softmaxCrossEntropy(y, logits, name="loss")
    return graph


def test_summary_has_counts_variables_and_ops(model):
    counts, variables, ops = model.summary().split("\n\n")
    assert counts.splitlines() == [
        "Variables:  9 (2 VARIABLE, 1 CONSTANT, 2 PLACEHOLDER, 4 ARRAY)",
        "Ops:        4",
        "Parameters: 10",
        "Losses:     loss",
    ]
    variables, ops = ([re.split(r"  +", row) for row in table.splitlines()[2:]] for table in (variables, ops))
    assert [row[0] for row in variables] == [variable.name() for variable in model.variables()]
    assert variables[0] == ["x", "(batch, 4)", "PLACEHOLDER", "FLOAT", "-", "net/dense/matmul"]
    assert ["logits", "(batch, 2)", "ARRAY", "FLOAT", "net/multiply", "softmax_cross_entropy_loss"] in variables
    assert ops[2] == ["net/multiply", "multiply", "net/dense/add, net/scale", "logits"]


def test_networkx_keeps_an_op_apart_from_its_result(graph):
    x = graph.placeHolder("x", DataType.DOUBLE, "n", 3)
    (x * x).markAsLoss()
    network, op = graph.toNetworkx(), ("op", "multiply")
    assert isinstance(network, networkx.MultiDiGraph)
    assert set(network.edges) == {("x", op, 0), ("x", op, 1), (op, "multiply", 0)}
    assert network.nodes["x"] == {
        "kind": "PLACEHOLDER",
        "scope": "",
        "dataType": "DOUBLE",
        "shape": ("n", 3),
        "loss": False,
    }
    assert network.nodes["multiply"]["loss"]
    assert network.nodes[op]["opName"] == "multiply"
    assert network.nodes[op]["source"].startswith(f"{__file__}:")


def test_networkx_ties_reverse_ops_to_forward_ops(model):
    (grad,) = model.gradients("loss", "net/dense/w")
    network = model.toNetworkx()
    (op,) = network.predecessors(grad.name())
    assert network.nodes[op]["forward"] == ("op", "net/dense/matmul")
    assert network.nodes[op]["scope"] == network.nodes["net/dense/w"]["scope"] == "net/dense"
    assert networkx.is_directed_acyclic_graph(network)


def test_an_empty_graph_shows(graph):
    assert "Ops:        0" in graph.summary()
    assert not graph.toNetworkx()
    assert not Picture(graph.toSvg()).all("node")


def test_kinds_differ_in_outline_and_colour_and_are_in_the_legend(model):
    picture = Picture(model.toSvg())
    assert picture.names("placeholder") == {"x", "y"}
    assert picture.names("variable") == {"net/dense/w", "net/dense/b"}
    assert picture.names("constant") == {"net/scale"}
    assert picture.names("loss") == {"loss"}
    outlines = [outline(picture.node(name)) for name in ("x", "net/dense/w", "net/scale", "logits", "loss")]
    assert len({each.get("fill") for each in outlines}) == 5
    assert len({each.tag for each in outlines[:3]}) == 3
    assert sorted(picture.caption()) == ["constant", "loss", "op", "placeholder", "variable"]


def test_labels_and_tooltips(model):
    picture = Picture(model.toSvg())
    assert len(picture.all("node")) == len(model.variables()) + 1  # the loss stands apart from its op
    assert texts(picture.node("net/dense/w")) == ["w", "(4, 2)"]
    assert texts(picture.node("net/dense/matmul")) == ["matmul"]
    assert texts(picture.node("logits")) == ["multiply", "logits"]
    assert texts(picture.node("net/scale")) == ["scale", "= 0.5"]
    line = model.getVariable("logits").getCreator().source.line
    assert tooltip(picture.node("logits")) == f"logits: FLOAT (batch, 2)\nop net/multiply\ntest_pictures.py:{line}"
    shapes = Counter(text for edge in picture.all("edge") for text in texts(edge))
    assert shapes == {"(batch, 2)": 1}  # only matmul gives another shape than it got


def test_heat_colours_ops(model):
    matmul, add = model.ops()[:2]
    heat = Heat({matmul: 3.0, add: 1.0}, {matmul: "2 calls"}, "{:g} ms".format)
    picture = Picture(draw(model, View(heat=heat), "svg"))
    hot, warm = picture.node("net/dense/matmul"), picture.node("net/dense/add")
    assert "3 ms" in texts(hot)[-1] and "2 calls" in tooltip(hot)
    assert outline(hot).get("fill") < outline(warm).get("fill") < "#ffffff"


def test_scopes_nest(model):
    picture = Picture(model.toSvg())
    clusters = picture.clusters()
    assert {path: texts(cluster) for path, cluster in clusters.items()} == {"net": ["net"], "net/dense": ["dense"]}
    for name, expected in {"net/dense/w": [True, True], "logits": [True, False], "x": [False, False]}.items():
        assert [inside(picture.node(name), clusters[path]) for path in ("net", "net/dense")] == expected


def test_very_deep_scopes_stay_in_the_name(graph):
    graph.placeHolder("a/" * 3000 + "x", DataType.FLOAT)
    (node,) = Picture(graph.toSvg()).all("node")
    assert texts(node)[0].endswith("/a/x")


def test_a_value_that_is_read_twice_has_two_edges(graph):
    x = graph.placeHolder("x", DataType.FLOAT, 3)
    _ = x * x
    picture = Picture(graph.toSvg())
    assert [tooltip(edge) for edge in picture.all("edge")].count("x: FLOAT (3,)") == 2
    assert texts(picture.node("multiply")) == ["multiply", "(3,)"]


def test_gradients_are_named_tied_and_scoped(model):
    picture = Picture(model.toSvg(gradients=True))
    assert picture.names("gradient") == {"net/dense/w-grad", "net/dense/b-grad"}
    grad = picture.node("net/dense/w-grad")
    assert texts(grad) == ["w-grad", "(4, 2)"]
    assert "gradient of net/dense/w" in tooltip(grad)
    assert inside(grad, picture.clusters()["net/dense"])
    assert all(outline(node).get("stroke-dasharray") for node in picture.all("node", "reverse"))
    tied = {tooltip(tie).rpartition(" ")[2] for tie in picture.all("edge", "tie")}
    assert tied == {op.getOwnName() for op in model.ops()}
    assert not Picture(model.toSvg()).all("reverse")
    forward, reverse = (next(picture.node(name).iter(SVG + "text")) for name in ("logits", "net/dense/add-grad"))
    assert float(forward.get("x")) < float(reverse.get("x"))


def test_drawing_gradients_changes_nothing(model):
    before = model.variables(), model.ops(), model.summary()
    model.toSvg(gradients=True)
    assert (model.variables(), model.ops(), model.summary()) == before
    assert not model.hasGradientFunction()
    grad = model.grad("x")
    assert "x-grad" in Picture(model.toSvg(gradients=True)).names("gradient")
    assert model.grad("x") is grad


def test_without_variables_the_gradients_are_those_of_the_float_placeholders(graph):
    (graph.placeHolder("x", DataType.FLOAT, 3) * graph.placeHolder("n", DataType.INT, 3)).sum()
    assert Picture(graph.toSvg(gradients=True)).names("gradient") == {"x-grad"}


def test_gradients_that_the_graph_holds_are_not_drawn_twice(model):
    model.gradients("loss")
    assert model.toSvg(gradients=True) == model.toSvg()
    assert Picture(model.toSvg()).names("gradient") == {"net/dense/w-grad", "net/dense/b-grad"}


def test_gradients_that_the_graph_lacks_are_added(model):
    model.gradients("loss", "x")
    assert Picture(model.toSvg(gradients=True)).names("gradient") == {"x-grad", "net/dense/w-grad", "net/dense/b-grad"}


def test_a_loss_made_of_gradients_gets_its_own_reverse_pass(model):
    grads = model.gradients("loss")
    (grads[0] * grads[0]).sum().markAsLoss()
    assert "net/dense/w-grad_1" in Picture(model.toSvg(gradients=True)).names("gradient")


def test_gradients_need_something_to_differentiate_and_a_clear_loss(graph):
    with pytest.raises(SameDiffError, match="no gradients to draw"):
        graph.toSvg(gradients=True)
    x = graph.placeHolder("x", DataType.FLOAT, 3)
    total, _ = x.sum(), x.mean()
    with pytest.raises(SameDiffError, match="setLossVariables"):
        graph.toSvg(gradients=True)
    graph.gradients(total, x)
    assert Picture(graph.toSvg(gradients=True)).names("gradient") == {"x-grad"}


NAMES = [
    *['a"b', "it's", "end\\", '\\"', r"\N \G \E \T \L \n \l", r"\\N", "<b>", "x<y", "]]>-->", "{a|b}", "a:b:n"],
    *["a&b", "&amp; &nope; &#0;", "node", "subgraph", "n0", "key_OP", "%s", "重み", "وزن", "é😀"],
]
UNSHOWABLE = {"a\nb\r\t": r"a\nb\r\t", "\x00\x1b\x85": r"\x00\x1b\x85", "\ud800\uffff": r"\ud800\uffff"}


@pytest.mark.parametrize("coarse", [False, True])
@pytest.mark.parametrize(("name", "shown"), [*zip(NAMES, NAMES, strict=True), *UNSHOWABLE.items()], ids=ascii)
def test_names_stay_text(graph, monkeypatch, name, shown, coarse):
    if coarse:
        monkeypatch.setattr(layout, "_FINE_LIMIT", 0)
    x = graph.placeHolder(name, DataType.FLOAT, name)
    with graph.withNameScope(name):
        _ = x * x
    picture = Picture(graph.toSvg(gradients=True))
    assert texts(picture.node(shown))[0] == shown
    assert tooltip(picture.node(shown)) == f"{shown}: FLOAT ({shown},)"
    assert f"{shown}: FLOAT ({shown},)" in map(tooltip, picture.all("edge"))
    assert f"({shown},)" in texts(picture.root)
    assert {path: texts(cluster) for path, cluster in picture.clusters().items()} == {shown: [shown]}
    assert len(graph.summary().splitlines()) == 13
    assert shown in graph.summary()
    assert name in graph.toNetworkx()


def test_a_long_name_is_shortened(graph):
    graph.placeHolder("start" + "&" * 100_000 + "end", DataType.FLOAT)
    (node,) = Picture(graph.toSvg()).all("node")
    assert re.fullmatch("start&{,30}…&{,30}end", texts(node)[0])


@pytest.mark.parametrize("as_path", [str, Path])
@pytest.mark.parametrize(
    ("extension", "start"),
    [("svg", b"<?xml"), ("PNG", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph"), ("gv", b"digraph")],
)
def test_render_goes_by_the_extension(model, tmp_path, as_path, extension, start):
    path = tmp_path / f"model.{extension}"
    assert model.render(as_path(path), gradients=True) == path
    assert path.read_bytes().startswith(start)
    assert list(tmp_path.iterdir()) == [path]


def test_files_match_the_other_forms(model, tmp_path):
    assert model.render(tmp_path / "a.svg").read_text("utf-8") == model.toSvg() == model._repr_svg_()
    dot = model.toGraphviz()
    assert isinstance(dot, graphviz.Digraph)
    assert model.render(tmp_path / "a.dot").read_text("utf-8") == dot.source
    parsed = pygraphviz.AGraph(string=dot.source)
    assert len(parsed) == len(model.variables()) + 1


def test_a_failed_render_leaves_files_alone(graph, tmp_path):
    old, folder = tmp_path / "old.svg", tmp_path / "folder.svg"
    old.write_text("old")
    folder.mkdir()
    for path in tmp_path / "model.jpeg", tmp_path / "model":
        with pytest.raises(SameDiffError, match=r"\.svg, \.png, \.pdf, \.dot, \.gv"):
            graph.render(path)
    with pytest.raises(SameDiffError, match="takes a path"):
        graph.render(None)
    with pytest.raises(SameDiffError):
        graph.render(old, gradients=True)
    with pytest.raises(OSError, match=r"folder\.svg"):
        graph.render(folder)
    with pytest.raises(FileNotFoundError, match=r"model\.svg"):
        graph.render(tmp_path / "missing" / "model.svg")
    assert set(tmp_path.iterdir()) == {old, folder}
    assert old.read_text() == "old"


def test_thousands_of_ops_that_share_a_weight_draw_in_full(capfd):
    sd = chain(2000)
    picture = Picture(sd.toSvg(fold=False))
    assert (len(picture.all("node")), len(picture.all("edge"))) == (2002, 4001)
    assert texts(picture.node("multiply_1000")) == ["multiply", "(3,)"]
    assert not capfd.readouterr().err


@pytest.mark.parametrize(("failures", "clusters"), [(1, 2), (2, 0)])
def test_a_layout_that_fails_gives_way_to_a_plainer_one(model, monkeypatch, failures, clusters):
    expected = Picture(model.toSvg(gradients=True))
    broken = ["not DOT"] * failures

    def run(name, source, file_format):
        return engine.run_graphviz(name, broken.pop() if broken else source, file_format)

    monkeypatch.setattr(layout, "run_graphviz", run)
    picture = Picture(model.toSvg(gradients=True))
    for part in "node", "edge":
        assert sorted(map(tooltip, picture.all(part))) == sorted(map(tooltip, expected.all(part)))
    assert len(picture.clusters()) == clusters


def test_a_layout_that_never_ends_is_an_error(model, monkeypatch):
    monkeypatch.setattr(engine, "_SECONDS", 0)
    with pytest.raises(SameDiffError, match="did not finish"):
        model.toSvg()


def test_a_huge_graph_has_every_form_but_a_layout_in_full(tmp_path):
    sd = chain(20_000)
    assert len(sd.summary()) < 300 * 20_000
    assert sd.toNetworkx().number_of_edges() == 60_000
    assert sd.render(tmp_path / "huge.dot", fold=False).read_text().count(" -> n") == 40_001
    assert "20,000 ops" in Picture(sd._repr_svg_()).caption()[-1]
    with pytest.raises(SameDiffError, match="20,002 nodes, and layout is limited to 6,000"):
        sd.toSvg(fold=False)


def test_text_is_centred_in_any_font(model):
    node = Picture(model.toSvg()).node("x")
    assert {(text.get("x"), text.get("text-anchor")) for text in node.iter(SVG + "text")} == {
        (outline(node).get("cx"), "middle")
    }


def test_importing_the_library_loads_nothing_for_drawing():
    heavy = "{'graphviz', 'networkx', 'pygraphviz', 'samediff.drawing.diagram'}"
    subprocess.run([sys.executable, "-c", f"import sys, samediff; assert not {heavy} & set(sys.modules)"], check=True)


def test_a_body_keeps_its_names_in_a_file_and_through_an_edit(tmp_path):
    sd = SameDiff.create("numpy")
    start, forces = sd.placeHolder("start", DataType.FLOAT, 2), sd.placeHolder("forces", DataType.FLOAT, 5, 2)

    def step(sd, carries, slices):
        with sd.withNameScope("spring"):
            return [sd.math.sqrt("radius", carries[0]) + slices[0]], []

    sd.scan(step, [start], [forces], name="walk")
    sd.save(tmp_path / "walk.samediff")
    edited = sd.dup()
    edited.convertDataTypes({"start": DataType.DOUBLE, "forces": DataType.DOUBLE})
    for graph in (sd, SameDiff.load(tmp_path / "walk.samediff"), edited):
        picture = Picture(graph.toSvg())
        assert picture.titles("carry") == ["forces[step]", "start"] and "walk/spring" in picture.clusters()
        assert texts(picture.node("walk/body/spring/radius")) == ["sqrt", "radius"]
        found = graph.findNonFinite({"start": [1, -1], "forces": np.zeros((5, 2))})
        assert (found.name, list(found.inputs)) == ("walk/body/spring/radius", ["start"])


def test_a_checkpointed_loop_names_its_carries():
    sd = SameDiff.create("numpy")
    start, forces = sd.placeHolder("start", DataType.FLOAT, 2), sd.placeHolder("forces", DataType.FLOAT, 8, 2)
    sd.scan(lambda sd, carries, slices: ([carries[0] * slices[0]], []), [start], [forces], checkpoint=True)
    assert Picture(sd.toSvg()).titles("carry") == ["forces[step]", "start"]


def test_the_summary_lines_up_in_any_script():
    sd = SameDiff.create("numpy")
    for name in ("权重", "e\u0301", "\u202egnp"):
        sd.constant(name, np.ones(2))
    assert sd.summary().splitlines()[2] == "Parameters: 0 trainable, 6 in float constants"
    starts = [line.partition("(2,)")[0] for line in sd.summary().splitlines()[7:10]]
    assert starts == ["权重" + " " * 7, "e\u0301" + " " * 10, "\\u202egnp  "]
