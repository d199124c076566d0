"""Folding, repeats, bodies and neighbourhoods."""

from contextlib import nullcontext
from itertools import pairwise

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from samediff import DataType, SameDiff, SameDiffError
from samediff.drawing.output import draw
from samediff.drawing.view import Heat, View
from tests.drawing.reading import SVG, TOOLTIP, Picture, inside, links, outline, texts, tooltip

TIMES = "\N{MULTIPLICATION SIGN}"


@pytest.fixture
def graph():
    return SameDiff.create("numpy")


def dense(sd, x, width=4, suffix=""):
    w = sd.var(f"w{suffix}", DataType.FLOAT, x.getShape()[1], width)
    return sd.nn.relu(x @ w + sd.var(f"b{suffix}", DataType.FLOAT, width))


def stack(sd, widths, scope="net/layer{}"):
    """Three ops and two variables for each width, then a loss."""
    x = sd.placeHolder("x", DataType.FLOAT, "batch", 4)
    for number, width in enumerate(widths):
        with sd.withNameScope(scope.format(number)) if scope else nullcontext():
            x = dense(sd, x, width, "" if scope else number)
    x.sum(name="loss").markAsLoss()
    return sd


def tangle(sd, length):
    """No scopes and no pattern: each op reads one of the last fifty values, or one of a hundred weights."""
    random = np.random.default_rng(0)
    values = [sd.placeHolder("x", DataType.FLOAT, 4)]
    weights = [sd.var(f"w{number}", DataType.FLOAT, 4) for number in range(100)]
    for kind, back, weight in random.integers([3, 50, 100], size=(length, 3)):
        other = values[max(len(values) - 1 - back, 0)]
        values.append(values[-1] * weights[weight] if kind == 0 else values[-1] + other if kind == 1 else -values[-1])
    values[-1].rename("y")
    return sd


def folded(picture):
    return sorted(texts(node) for node in picture.all("node", "folded"))


def test_depth_folds_scopes_and_says_so(graph):
    stack(graph, [5, 6])
    assert folded(Picture(graph.toSvg(depth=1))) == [["net", "6 ops, 61 weights"]]
    picture = Picture(graph.toSvg(depth=2))
    assert folded(picture) == [["layer0", "3 ops, 25 weights"], ["layer1", "3 ops, 36 weights"]]
    assert list(picture.clusters()) == ["net"]
    assert picture.caption()[-1].startswith("Folded from 7 ops")
    assert "1 matmul, 1 add, 1 relu" in tooltip(picture.node("net/layer0/w"))
    chain = ["x", "layer0", "layer1", "reduce_sum", "loss"]
    assert links(graph.toGraphviz(depth=2)) == sorted(pairwise(chain))
    assert graph.toSvg(depth=3) == graph.toSvg()
    assert "Folded" not in graph.toSvg()


def test_a_folded_scope_has_a_reverse_node_tied_to_it(graph):
    digraph = stack(graph, [5, 6]).toGraphviz(gradients=True, depth=2)
    assert {("layer0", "layer0"), ("layer1", "layer1")} <= set(links(digraph, "tie"))
    assert {("layer0", "layer1"), ("layer1", "layer0")} <= set(links(digraph))


def test_inputs_and_outputs_never_fold(graph):
    with graph.withNameScope("net"):
        hidden = dense(graph, graph.placeHolder("x", DataType.FLOAT, 1, 4))
        hidden.mean(), hidden.sum().markAsLoss()
    picture = Picture(graph.toSvg(depth=1))
    assert picture.titles() == ["net", "net/reduce_mean", "net/reduce_sum", "net/x"]
    graph.setOutputs(hidden.name())
    assert Picture(graph.toSvg(depth=1)).titles() == ["net", "net/reduce_sum", "net/relu", "net/x"]


def test_crowds_of_inputs_and_outputs_are_listed(graph):
    expected = set()
    for size in range(1, 3101):  # more than could be laid out as nodes
        graph.math.tanh(f"y<{size}>", graph.placeHolder(f"x{size}", DataType.FLOAT, size))
        expected |= {f"{name}: FLOAT ({size},)" for name in (f"x{size}", f"y<{size}>")}
    picture = Picture(graph.toSvg())
    sheets = picture.all("node", "sheet")
    tips = [link.get(TOOLTIP).partition("\n")[0] for sheet in sheets for link in sheet.iter(SVG + "a")]
    assert len(picture.all("node")) == 36 and expected == set(tips) - {" "}
    assert {each.partition(":")[0] for each in expected} <= {text for sheet in sheets for text in texts(sheet)}


def test_listed_inputs_keep_their_gradients_and_edges(graph):
    graph.concat(0, *[graph.placeHolder(f"x{n}", DataType.FLOAT, 2) for n in range(30)]).sum().markAsLoss()
    picture = Picture(graph.toSvg(gradients=True))
    (inputs,), (gradients,) = picture.all("placeholder", "sheet"), picture.all("gradient", "sheet")
    assert texts(inputs)[::2] == [f"x{n}" for n in range(30)]
    assert texts(gradients)[::2] == [f"x{n}-grad" for n in range(30)]
    assert not Picture(graph.toSvg(fold=False)).all("sheet")


def test_a_block_that_repeats_is_drawn_once(graph):
    picture = Picture(stack(graph, [4] * 12).toSvg(gradients=True))
    assert texts(picture.clusters()["net/layer0"]) == ["layer0 … layer11", f"{TIMES}12 in sequence"]
    assert picture.titles("op") == ["add", "matmul", "reduce_sum", "relu"]
    assert picture.titles("gradient") == ["b-grad", "w-grad"]
    assert {("x", "matmul"), ("relu", "reduce_sum")} <= set(links(graph.toGraphviz()))
    assert len(Picture(graph.toSvg(fold=False)).clusters()) == 13


def test_a_folded_scope_counts_all_its_repeats(graph):
    stack(graph, [4] * 12)
    assert folded(Picture(graph.toSvg(depth=1))) == [["net", "36 ops, 240 weights"]]
    assert folded(Picture(graph.toSvg(depth=2))) == [
        ["layer0 … layer11", f"{TIMES}12 in sequence", "3 ops, 20 weights"]
    ]


def test_blocks_of_other_shapes_stay_apart(graph):
    picture = Picture(stack(graph, [4, 4, 4, 5, 5, 5, 5, 6]).toSvg(depth=2))
    assert picture.titles("folded") == ["layer0 … layer2", "layer3", "layer4 … layer6", "layer7"]


@pytest.mark.parametrize("difference", ["wiring", "constant", "name", "op between"])
def test_blocks_that_only_seem_alike_stay_apart(graph, difference):
    x = graph.placeHolder("x", DataType.FLOAT, 4)
    for number in range(3):
        odd = number == 1
        with graph.withNameScope("other" if odd and difference == "name" else f"block{number}"):
            a, b = graph.math.exp(x), graph.math.tanh(x)
            scale = graph.constant("scale", np.float32(3 if odd and difference == "constant" else 2))
            x = (b - a if odd and difference == "wiring" else a - b) * scale
        x = -x if odd and difference == "op between" else x
    assert len(Picture(graph.toSvg(depth=1)).all("node", "folded")) == 3


def test_repeats_nest_and_may_stand_side_by_side(graph):
    x = graph.placeHolder("x", DataType.FLOAT, 1, 4)
    for layer in range(3):
        heads = []
        for head in range(4):
            with graph.withNameScope(f"layer{layer}/head{head}"):
                heads.append(dense(graph, x, 1))
        with graph.withNameScope(f"layer{layer}"):
            x = graph.concat(1, *heads)
    picture = Picture(graph.toSvg())
    assert [texts(each)[1] for each in picture.clusters().values()] == [f"{TIMES}3 in sequence", f"{TIMES}4"]
    assert picture.titles("op") == ["add", "concat", "matmul", "relu"]


def test_an_unrolled_loop_without_scopes_is_drawn_as_one_step(graph):
    picture = Picture(stack(graph, [4] * 300, scope="").toSvg())
    assert [texts(each) for each in picture.all("cluster")] == [[f"{TIMES}300 in sequence"]]
    assert picture.titles() == ["add", "b0", "loss", "matmul", "reduce_sum", "relu", "w0", "x"]


@pytest.mark.parametrize("scope", ["", "model"])
def test_a_large_graph_with_no_pattern_folds_and_loses_no_op(graph, scope):
    with graph.withNameScope(scope) if scope else nullcontext():
        tangle(graph, 5000)
    picture = Picture(graph.toSvg())
    assert 10 < len(picture.all("node")) < 20
    assert picture.names("output") == {"y"} and len(picture.names("placeholder")) == 1
    assert sum(int(lines[1].split()[0]) for lines in folded(picture) if "op" in lines[1]) == 5000
    assert picture.caption()[-1].startswith("Folded from 5,000 ops")
    assert len(Picture(graph.toSvg(gradients=True)).all("node")) < 40


def test_many_scopes_that_all_differ_fold_too(graph):
    picture = Picture(stack(graph, range(5, 305), scope="layer{}").toSvg())
    assert "layer0 … layer25" in picture.titles("folded") and len(picture.all("node")) < 20


def test_imported_names_give_scopes():
    nodes = [helper.make_node("Gemm", ["x", "onnx::Gemm_7", "b"], ["y"], name="/encoder/layer.0/Gemm", alpha=2.0)]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 4]) for name in "xy")
    arrays = {"onnx::Gemm_7": np.eye(4, dtype=np.float32), "b": np.ones(4, np.float32)}
    stored = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    picture = Picture(SameDiff.importOnnx(helper.make_model(helper.make_graph(nodes, "g", [x], [y], stored))).toSvg())
    assert list(picture.clusters()) == ["encoder", "encoder/layer.0"]
    assert len(picture.all("node", "op")) > 1
    for node in picture.node("onnx::Gemm_7"), *picture.all("node", "op"):
        assert inside(node, picture.clusters()["encoder/layer.0"])


def test_long_names_of_sizes_become_letters_and_long_formulas_are_left_out(graph):
    x = graph.placeHolder("x", DataType.FLOAT, "batch", "sequence_length", "S")
    x[:, 1::2][:, 1::2].rename("y")
    picture = Picture(graph.toSvg())
    assert [texts(picture.node(name))[1] for name in "xy"] == ["(batch, E, S)", "(batch, …, S)"]
    assert picture.caption()[-1] == "E = sequence_length"
    assert "sequence_length" in tooltip(picture.node("y"))


def test_a_nameless_number_stands_beside_each_reader(graph):
    x, half = graph.placeHolder("x", DataType.DOUBLE, 4), graph.constant(0.5)
    graph.math.exp(x * half) + half
    assert Picture(graph.toSvg()).titles("constant") == ["0.5", "0.5"]
    assert Picture(graph.toSvg(fold=False)).titles("constant") == ["0.5"]


def test_heat_sums_over_folded_scopes_and_repeats(graph):
    stack(graph, [4, 4, 4, 5])
    heat = Heat(dict.fromkeys(graph.ops(), 1.0), spell="{:g} ms".format)
    picture = Picture(draw(graph, View(gradients=True, depth=2, heat=heat), "svg"))
    assert [lines[-1] for lines in folded(picture) if "ms" in lines[-1]] == ["9 ms", "3 ms"]
    assert outline(picture.node("net/layer0/w")).get("fill") < outline(picture.node("net/layer3/w")).get("fill")
    assert picture.caption()[-2] == "9 ms"


def test_the_arrays_of_one_op_share_an_outline(graph):
    x = graph.placeHolder("x", DataType.FLOAT, 1, 4)
    graph.nn.linear(x, graph.var("w", DataType.FLOAT, 4, 2), graph.var("b", DataType.FLOAT, 2))
    assert texts(Picture(graph.toSvg()).node("b")) == ["w", "(4, 2)", "b", "(2,)"]
    assert texts(Picture(graph.toSvg(fold=False)).node("b")) == ["b", "(2,)"]


def test_unfolded_reverse_ops_show_the_forward_values_that_they_read(graph):
    stack(graph, [4])
    assert ("x", "matmul_bp") in links(graph.toGraphviz(gradients=True, fold=False))
    assert ("x", "matmul_bp") not in links(graph.toGraphviz(gradients=True))


def recurrence(sd, **options):
    xs, w = sd.placeHolder("xs", DataType.FLOAT, "time", 3), sd.var("w", DataType.FLOAT, 3)
    first = sd.placeHolder("h0", DataType.FLOAT, 3)
    (last,), _ = sd.scan(lambda sd, c, x: ([sd.math.tanh(c[0] * w + x[0])], []), [first], [xs], **options)
    last.sum(name="y")
    return sd


def test_a_scan_shows_its_body(graph):
    recurrence(graph)
    assert links(graph.toGraphviz()) == [
        *[("add", "tanh"), ("h0", "h0"), ("h0", "multiply"), ("multiply", "add"), ("reduce_sum", "y")],
        *[("scan", "reduce_sum"), ("tanh", "scan"), ("w", "multiply"), ("xs", "xs[step]"), ("xs[step]", "add")],
    ]
    assert links(graph.toGraphviz(), "next") == [("tanh", "h0")]
    picture = Picture(graph.toSvg(gradients=True))
    assert texts(picture.clusters()["scan"]) == ["scan", "time steps"]
    assert inside(picture.node("tanh"), picture.clusters()["scan"])
    assert "test_folding.py:" in tooltip(picture.node("tanh"))
    assert "scan_bp" in picture.titles("reverse")
    assert folded(Picture(graph.toSvg(depth=1))) == [["scan", "time steps", "4 ops, 3 weights"]]


@pytest.mark.parametrize("options", [{}, {"checkpoint": True}, {"checkpoint": True, "reverse": True}])
def test_a_checkpointed_or_loaded_scan_shows_the_same_body(graph, tmp_path, options):
    recurrence(graph, **options).save(tmp_path / "loop.samediff")
    for sd in graph, SameDiff.load(tmp_path / "loop.samediff"):
        picture = Picture(sd.toSvg())
        assert picture.titles("op") == ["add", "multiply", "reduce_sum", "tanh"]
        assert texts(picture.clusters()["scan"])[1].startswith("time steps")
        assert len(picture.all("edge")) == 11


def test_a_branch_nests_in_a_while_loop(graph):
    def body(sd, v):
        return [sd.ifCond(lambda sd: v[0] > 1, lambda sd: sd.math.sqrt(v[0]), lambda sd: -v[0])]

    graph.whileLoop([graph.placeHolder("x", DataType.FLOAT)], lambda sd, v: v[0] < 9, body)[0].rename("y")
    picture = Picture(graph.toSvg())
    clusters = picture.clusters()
    assert set(clusters) == {"while", "while/cond", "while/if", "while/if/true", "while/if/false"}
    assert inside(picture.node("sqrt"), clusters["while/if/true"])
    assert not inside(picture.node("neg"), clusters["while/if/true"])
    assert links(graph.toGraphviz()) == [
        *[("greaterthan_scalar", "if"), ("if", "while"), ("lessthan_scalar", "while"), ("neg", "if"), ("sqrt", "if")],
        *[("while", "y"), ("x", "greaterthan_scalar"), ("x", "lessthan_scalar"), ("x", "neg"), ("x", "sqrt")],
        ("x", "x"),
    ]


def test_the_loops_inside_a_derivative_stay_hidden(graph):
    x = graph.placeHolder("x", DataType.FLOAT, 3)
    graph.hessian((x * x).sum(), x)
    assert Picture(graph.toSvg()).titles("op") == ["hessian", "multiply", "reduce_sum"]


def test_around_a_variable(graph):
    stack(graph, [4] * 6)
    picture = Picture(graph.toSvg(around="net/layer2/add", radius=1))
    assert picture.names("op") == {"net/layer2/matmul", "net/layer2/add", "net/layer2/relu"}
    assert picture.names("variable") == {"net/layer2/w", "net/layer2/b"}
    assert sorted(map(tooltip, picture.all("node", "omitted"))) == ["1 more input", "1 more reader"]
    assert outline(picture.node("net/layer2/add")).get("stroke-width")
    assert len(Picture(graph.toSvg(around="net/layer2/add")).names("op")) == 5
    assert Picture(graph.toSvg(around="net/layer2/w", radius=1)).names("op") == {"net/layer2/matmul"}
    assert Picture(graph.toSvg(around="loss", radius=1)).titles("op") == ["reduce_sum"]
    assert "net/layer2/w-grad" in Picture(graph.toSvg(True, around="net/layer2/w")).names("gradient")


def test_around_a_scope(graph):
    stack(graph, [4] * 6)
    picture = Picture(graph.toSvg(around="net/layer2"))
    assert picture.names("op") == {"net/layer2/matmul", "net/layer2/add", "net/layer2/relu"}
    assert picture.names("omitted") == {"net/layer1/relu", "net/layer3/matmul"}
    assert Picture(graph.toSvg(around="net", depth=1)).titles("folded") == ["layer0 … layer5"]


def test_a_variable_displays_its_neighbourhood(graph):
    variable = stack(graph, [4] * 6).getVariable("net/layer2/add")
    assert variable._repr_svg_() == graph.toSvg(around=variable)
    graph.remove(variable)
    assert variable._repr_svg_() is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depth": 0}, "depth must be"),
        ({"depth": 1.5}, "depth must be"),
        ({"radius": True}, "radius must be"),
        ({"around": "net/layr0"}, "net/layer0"),
        ({"around": 3}, "a variable or its name"),
        ({"around": SameDiff.create("numpy").constant(1.0)}, "another graph"),
    ],
)
def test_bad_options_are_named(graph, options, message):
    with pytest.raises(SameDiffError, match=message):
        stack(graph, [4]).toSvg(**options)
