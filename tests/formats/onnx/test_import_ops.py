"""Older opsets, unknown sizes, and settings that ONNX's node cases leave out, against ONNX Runtime."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from samediff import SameDiff, ShapeError, checkGradients
from tests.formats.onnx.models import assert_like_runtime, draws, model_of

IMAGES = [{"x": draws(2, 4, 7, 6)}, {"x": draws(1, 4, 8, 11)}]


def on_images(nodes, opset, **weights):
    return model_of(f"(float[n, 4, h, w] x) => (y) {{ {nodes} }}", opset, **weights)


def floats(*values):
    return np.array(values, np.float32)


WEIGHTS = {"k": draws(4, 2, 3, 2), "v": draws(4), "p": abs(draws(4)), "e": floats()}
WEIGHTS |= {"up": floats(1, 1, 1.5, 2), "down": floats(1, 1, 0.7, 0.5)}
PADDINGS = ['auto_pad="SAME_UPPER"', 'auto_pad="SAME_LOWER"', 'auto_pad="VALID"', "pads=[1,0,2,1]", "pads=[1,1,1,1]"]
LINES = [
    (7, "y = Softmax(x)"),
    (11, "y = LogSoftmax<axis=2>(x)"),
    (11, "y = Hardmax(x)"),
    (7, "y = Clip<min=-0.5>(x)"),
    (7, "y = Clip<min=-0.5, max=0.25>(x)"),
    (7, "y = Slice<starts=[1, -4], ends=[100, -1], axes=[2, 3]>(x)"),
    (7, "y = Pad<pads=[0,0,1,2,0,0,3,-1], value=1.5>(x)"),
    (7, 'y = Pad<pads=[0,0,1,2,0,0,3,1], mode="reflect">(x)'),
    (7, 'y = Pad<pads=[0,0,1,2,0,0,3,1], mode="edge">(x)'),
    (7, "a, y = Split<axis=1, split=[1, 3]>(x)"),
    (7, "y, i = TopK<k=2, axis=2>(x)"),
    (7, "a = Unsqueeze<axes=[0, 3]>(x) y = Squeeze<axes=[3]>(a)"),
    (7, "y = Dropout(x)"),
    (7, "y = BatchNormalization(x, v, v, v, p)"),
    (7, "y = Selu(x)"),
    (7, "y = HardSigmoid(x)"),
    (7, "y = GlobalMaxPool(x)"),
    (9, "y = MeanVarianceNormalization(x)"),
    (7, "y = LRN<size=3, alpha=0.5>(x)"),
    (7, "y = Flatten<axis=3>(x)"),
    (7, "y = InstanceNormalization(x, v, p)"),
    (7, "y = ReduceLogSumExp<axes=[-1, 0], keepdims=0>(x)"),
    (7, "y = ReduceMin<axes=[2]>(x)"),
    (7, "y = ArgMax<axis=3>(x)"),
    (13, "y = ArgMin<axis=3, select_last_index=1>(x)"),
    (7, "y = Upsample<scales=[1.0, 1.0, 2.0, 1.5]>(x)"),
    (9, 'y = Upsample<mode="linear">(x, up)'),
    (10, "y = Resize(x, down)"),
    (10, 'y = Resize<mode="linear">(x, down)'),
    (11, 'y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="floor">(x, e, up)'),
    (11, 'y = Resize<mode="cubic", coordinate_transformation_mode="align_corners">(x, e, up)'),
    (18, 'y = Resize<mode="linear", antialias=1>(x, "", down)'),
    (18, "y = Mish(x)"),
    (18, "a, b, y = Split<axis=3, num_outputs=3>(x)"),
    (13, "y = Slice(x, far, least, axis, back)"),
    (13, "y = Slice(x, last, least, axis, back)"),
    (13, "s = SplitToSequence<axis=2, keepdims=0>(x) y = ConcatFromSequence<axis=-1>(s)"),
    (
        13,
        "s = SplitToSequence<axis=1>(x, three) t = SequenceErase(s) "
        "u = SequenceInsert(t, x) y = ConcatFromSequence<axis=1>(u)",
    ),
    *((11, f"y = Conv<group=2, strides=[2, 1], {each}>(x, k, v)") for each in PADDINGS),
    *((11, f"y = ConvTranspose<group=2, strides=[2, 2], {each}>(x, k, v)") for each in PADDINGS),
    (11, "y = ConvTranspose<strides=[3, 2], dilations=[2, 1], output_padding=[2, 1], pads=[1,0,0,1]>(x, k)"),
    *(
        (19, f"y = {pool}kernel_shape=[2, 3], strides=[2, 3], {each}>(x)")
        for pool in ("MaxPool<", "AveragePool<", "AveragePool<count_include_pad=1, ")
        for each in ('auto_pad="SAME_UPPER"', "pads=[1,0,0,2]", "pads=[1,1,1,1], ceil_mode=1", "ceil_mode=1")
    ),
    (12, "a, y = MaxPool<kernel_shape=[2, 2], pads=[1,1,0,0]>(x)"),
    (12, "a, y = MaxPool<kernel_shape=[2, 2], storage_order=1>(x)"),
]
WEIGHTS |= {"far": [-100], "last": [-2], "least": [-(2**63)], "axis": [2], "back": [-2], "three": 3}


@pytest.mark.parametrize(("opset", "nodes"), LINES)
def test_an_op_on_images_of_any_size(opset, nodes):
    sd = assert_like_runtime(on_images(nodes, opset, **WEIGHTS), *IMAGES)
    assert not sd.graph.measured_sizes


@pytest.mark.parametrize(
    ("mode", "padding", "corners"),
    [*itertools.product(["nearest", "linear", "cubic"], ["zeros", "border", "reflection"], [0, 1])],
)
def test_grid_sample_far_outside_the_image(mode, padding, corners):
    nodes = f'y = GridSample<mode="{mode}", padding_mode="{padding}", align_corners={corners}>(x, grid)'
    assert_like_runtime(on_images(nodes, 20, grid=draws(2, 5, 9, 2) * 2), IMAGES[0], tolerance=1e-4)


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_regions_of_different_sizes_take_different_numbers_of_samples(mode):
    boxes = floats([0, 0, 5, 6], [1, 2, 2.5, 3], [-3, 4, 9, 12])
    nodes = f'y = RoiAlign<mode="{mode}", output_height=2, output_width=3>(x, boxes, images)'
    assert_like_runtime(on_images(nodes, 16, boxes=boxes, images=[1, 0, 1]), IMAGES[0])


@pytest.mark.parametrize("length", [400, 97, 2048])
def test_a_long_fourier_transform(length):
    x = draws(2, length, 2)
    sd = SameDiff.importOnnx(model_of(f"(float[2, {length}, 2] x) => (y) {{ y = DFT(x) }}", 20), backend="numpy")
    expected = np.fft.fft(x.astype(np.float64) @ [1, 1j])
    np.testing.assert_allclose(sd.outputSingle({"x": x}, "y") @ [1, 1j], expected, 1e-6)


RECURRENT = [
    ("RNN", 1, 'activations=["Relu", "Tanh"]'),
    ("GRU", 3, "linear_before_reset=1"),
    ("GRU", 3, "clip=0.8"),
    ("LSTM", 4, "input_forget=1"),
    (
        "LSTM",
        4,
        'activations=["HardSigmoid", "Softsign", "Tanh", "Sigmoid", "LeakyRelu", "Tanh"], '
        "activation_alpha=[0.3, 0.1], activation_beta=[0.4]",
    ),
    ("LSTM", 4, "clip=0.8"),
]


@pytest.mark.parametrize(("kind", "gates", "settings"), RECURRENT)
def test_a_recurrent_layer_in_both_directions_with_lengths(kind, gates, settings):
    outputs, more = ("y, last, cell", ", h, p") if kind == "LSTM" else ("y, last", "")
    model = model_of(
        f"""(float[time, batch, 3] x, int32[batch] lengths, float[2, batch, 5] h) => ({outputs}) {{
            {outputs} = {kind}<hidden_size=5, direction="bidirectional", {settings}>(
                x, w, r, b, lengths, h{more}) }}""",
        7,
        w=draws(2, 5 * gates, 3) / 2,
        r=draws(2, 5 * gates, 5) / 2,
        b=draws(2, 10 * gates) / 2,
        p=draws(2, 15) / 2,
    )
    feed = {"x": draws(4, 3, 3), "lengths": np.int32([4, 1, 3]), "h": draws(2, 3, 5)}
    sd = assert_like_runtime(model, feed, {"x": draws(2, 1, 3), "lengths": np.int32([2]), "h": draws(2, 1, 5)})
    (sd.getVariable("y") * draws(4, 2, 3, 5)).sum().markAsLoss()
    assert checkGradients(sd, feed, "x", "w", "r", "b", "h", maxPerVariable=3)


def test_pads_and_scales_from_float_arithmetic_on_sizes(backend):
    nodes = """s = Shape(x)  f = Cast<to=1>(s)  g = Div(f, by)  c = Ceil(g)  d = Sub(c, less)  ends = Cast<to=7>(d)
        pads = Concat<axis=0>(none, ends)  a = Pad(x, pads)  scales = Div(wanted, f)  y = Resize(a, "", scales)"""
    weights = {"by": floats(9, 9, 3, 3), "less": floats(1, 1, 1, 3), "none": [0] * 4, "wanted": floats(2, 4, 14, 3)}
    assert_like_runtime(on_images(nodes, 18, **weights), IMAGES[0], {"x": draws(2, 4, 4, 12)}, backend=backend)


def test_a_quantised_layer(backend):
    model = model_of(
        """(float[n, 6] x) => (y) {
            q = QuantizeLinear(x, step, zero)  a = DequantizeLinear(q, step, zero)
            w = DequantizeLinear<axis=0>(stored, steps)  y = Gemm<transB=1>(a, w) }""",
        13,
        step=np.float32(0.01),
        zero=np.uint8(120),
        stored=(draws(3, 6) * 40).astype(np.int8),
        steps=floats(0.1, 0.02, 0.5),
    )
    assert_like_runtime(model, {"x": draws(5, 6)}, backend=backend)


def test_dynamic_quantisation(backend):
    model = model_of(
        "(float[n, 6] x) => (y, step) { q, step, zero = DynamicQuantizeLinear(x) "
        "y = MatMulInteger(q, w, zero, zeros) }",
        11,
        w=abs(draws(6, 3) * 40).astype(np.uint8),
        zeros=np.uint8([3, 20, 7]),
    )
    assert_like_runtime(model, {"x": draws(5, 6)}, backend=backend)


def test_weights_and_zero_points_of_four_bits():
    model = model_of(
        """(float[2, 4] x) => (w, y) { w = DequantizeLinear<axis=1, block_size=2>(stored, steps)
            q = QuantizeLinear(x, step, zero)  y = DequantizeLinear(q, step, zero) }""",
        21,
        steps=abs(draws(2, 2)),
        step=np.float32(0.1),
    )
    int4 = numpy_helper.helper.tensor_dtype_to_np_dtype(TensorProto.INT4)
    for name, values in {"stored": [[-8, 7, 1, -1], [0, 3, -4, 5]], "zero": 2}.items():
        model.graph.initializer.append(numpy_helper.from_array(np.array(values).astype(int4), name))
    assert_like_runtime(model, {"x": draws(2, 4)})


def test_a_float16_model_keeps_its_type(backend):
    model = model_of(
        """(float16[n, 6] x) => (y) { a = Gemm<alpha=0.5>(x, w, b)  c = LayerNormalization(a, b, b)  d = Gelu(c)
            e = Pow(d, two)  f = ReduceMean(e)  g = Div(d, f)  y = Softmax(g) }""",
        20,
        w=draws(6, 4, dtype=np.float16),
        b=draws(4, dtype=np.float16),
        two=np.float32(2),
    )
    assert_like_runtime(model, {"x": draws(5, 6, dtype=np.float16)}, backend=backend, tolerance=5e-3)


def test_squeezing_without_axes_refuses_an_unknown_size_that_turns_out_to_be_one():
    sd = assert_like_runtime(model_of("(float[n, 1, 3] x) => (y) { y = Squeeze(x) }"), {"x": draws(2, 1, 3)})
    with pytest.raises(ShapeError, match="shapes="):
        sd.output({"x": draws(1, 1, 3)}, "y")


def test_random_ops_draw_from_the_stream_of_the_graph():
    text = """(float[n] x) => (a, b, c, d, kept) { a = Bernoulli(x)  b = RandomNormalLike<mean=3.0, scale=2.0>(x)
        c = RandomUniform<shape=[10000], low=1.0, high=2.0>()  d, kept = Dropout(x, rate, on) }"""
    sd = SameDiff.importOnnx(model_of(text, rate=np.float32(0.25), on=True), backend="numpy")
    sd.setSeed(0)
    a, b, c, d, kept = sd.output({"x": np.full(10000, 0.3)}, *sd.outputs()).values()
    assert set(a) == {0, 1}
    np.testing.assert_allclose(
        [a.mean(), b.mean(), b.std(), c.min(), c.max(), kept.mean()], [0.3, 3, 2, 1, 2, 0.75], 0.05
    )
    np.testing.assert_allclose(d, kept * 0.4, 1e-6)
