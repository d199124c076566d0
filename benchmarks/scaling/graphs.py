"""Graphs that each grow in one way. A function takes a writer and a count, and returns the outputs."""

import numpy as np

from samediff import Conv2DConfig, DataType, Pooling2DConfig

RANDOM = np.random.default_rng(0)


def matrix(rows, columns):
    return RANDOM.standard_normal((rows, columns), np.float32) / np.float32(rows)


def ops(out, count):
    """Each op reads the one before, and no two constants are equal."""
    y = x = out.op("matmul", out.input(), out.weight(matrix(8, 8)))
    for step in range(count // 4):
        scaled = out.op("multiply", y, out.constant(np.float32(1 - step / count)))
        y = out.op("subtract", out.op("tanh", out.op("add", scaled, x)), x)
    return [y]


def weights(out, count):
    """A deep dense network."""
    y = out.input()
    for _ in range(count // 2):
        y = out.op("tanh", out.op("add", out.op("matmul", y, out.weight(matrix(8, 8))), out.weight(matrix(8, 1)[:, 0])))
    return [y]


def megabytes(out, count):
    """Three layers, with nearly all the bytes in the second."""
    y, side = out.input(), int((count * 1e6 / 4) ** 0.5)
    for shape in ((8, side), (side, side), (side, 8)):
        y = out.op("tanh", out.op("matmul", y, out.weight(matrix(*shape))))
    return [y]


def outputs(out, count):
    """Many heads on one trunk."""
    trunk = out.op("matmul", out.input(), out.weight(matrix(8, 8)))
    return [out.op("tanh", out.op("multiply", trunk, out.constant(np.float32(head / count)))) for head in range(count)]


def loops(out, count):
    """Loops of two trips, one after another."""
    y, weight = out.input(), out.weight(matrix(8, 8))
    for _ in range(count):
        y = out.loop(2, y, lambda y: out.op("tanh", out.op("matmul", y, out.captured(weight))))
    return [y]


def nesting(out, count):
    """Loops of one trip, one inside another."""

    def inside(y, weight, depth):
        y = out.op("tanh", out.op("matmul", y, weight))
        return out.loop(1, y, lambda y: inside(y, out.captured(weight), depth - 1)) if depth else y

    return [inside(out.input(), out.weight(matrix(8, 8)), count)]


def slices(out, count):
    """Each row of one weight is read by an op of its own."""
    y, rows = out.input(), out.weight(matrix(count, 8))
    for row in range(count):
        y = y + rows[row] ** 2
    return [y]


def convolutions(out, count):
    """Layers on images of unknown size. Every fourth halves it, by a stride or by a pool."""
    sd = out.sd
    y = sd.placeHolder("x", DataType.FLOAT, "batch", "height", "width", 8)
    for layer in range(count):
        stride, layout = 1 + (layer % 8 == 0), {"kH": 3, "kW": 3, "pH": 1, "pW": 1, "dataFormat": "NHWC"}
        kernel = out.weight(matrix(72, 8).reshape(3, 3, 8, 8))
        y = sd.nn.relu(sd.cnn.conv2d(y, kernel, Conv2DConfig(sH=stride, sW=stride, **layout)))
        if layer % 8 == 4:
            y = sd.cnn.maxPooling2d(y, Pooling2DConfig(kH=3, kW=3, pH=1, pW=1, sH=2, sW=2, isNHWC=True))
    return [y]


USUAL = {ops: 500, weights: 100, megabytes: 20, outputs: 100, loops: 10, nesting: 2, slices: 100, convolutions: 4}
NATIVE_ONLY = (slices, convolutions)
