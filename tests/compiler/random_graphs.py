"""Random graphs over every kind of primitive, for holding `cpu` to `numpy`."""

import numpy as np

from samediff import Composite, SameDiff
from samediff.ops.cnn.geometry import Geometry, convolve, windows


class Formula(Composite):
    def __init__(self, sd, inputs, formula):
        super().__init__(sd, inputs)
        self.formula = formula

    def opName(self):
        return "formula"


class RandomGraph:
    """Grows a graph from a seed. Its values stay moderate, so the backends differ only by rounding."""

    def __init__(self, seed, steps=12):
        self.random = random = np.random.default_rng(seed)
        self.sd = sd = SameDiff.create("numpy")
        self.dtype = self.pick([np.float64, np.float64, np.float32])
        large = random.random() < 0.3
        self.sizes = {name: self.pick([0, 1, 1, 2, 3, 5, 8, 16, 17, 33]) for name in "abc"}
        self.sizes["a"] += large * self.pick([100, 1000, 3001])
        self.sizes["b"] += (not large and random.random() < 0.3) * self.pick([64, 127])
        self.declared = {name: self.pick([name, size]) for name, size in self.sizes.items()}
        self.feed, self.values = {}, []
        for _ in range(3):
            self.input(sorted(random.choice(list("abc"), self.pick([1, 2, 2, 3]), replace=False)))
        for _ in range(steps):
            x = self.pick(self.values[-4:] if random.random() < 0.7 else self.values)
            grow = self.pick([getattr(self, name) for name in dir(self) if name.startswith("grow_")])
            result = grow(x, len(x.getShape()))
            if result is not None and np.prod(self.shape_of(result), dtype=float) < 2e6:
                self.values.append(result)
        loss = sum(sd.math.sin(value).sum() for value in self.values[-3:])
        self.outputs = [self.pick(self.values), self.values[-1], *sd.gradients(loss, *self.feed)]

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def shape_of(self, x):
        return self.sd.shape(x).eval(self.zeros())

    def zeros(self):
        return {name: np.broadcast_to(array.dtype.type(0), array.shape) for name, array in self.feed.items()}

    def input(self, axes):
        name = f"x{len(self.feed)}"
        self.feed[name] = self.random.normal(size=[self.sizes[axis] for axis in axes]).astype(self.dtype)
        self.values.append(self.sd.placeHolder(name, self.dtype, *(self.declared[axis] for axis in axes)))
        return self.values[-1]

    def partner(self, x):
        shape = x.getShape()
        return self.pick([y for y in self.values if self.fits(y.getShape(), shape)])

    @staticmethod
    def fits(small, shape):
        return len(small) <= len(shape) and all(a in (1, b) for a, b in zip(small[::-1], shape[::-1], strict=False))

    def axes(self, rank):
        return [int(axis) for axis in self.random.choice(rank, self.random.integers(1, rank + 1), replace=False)]

    def window(self):
        return slice(self.pick([None, 0, 1, 2, -3]), self.pick([None, None, -1, 9]), self.pick([1, 1, 1, 2, -1, -3]))

    def grow_unary(self, x, rank):
        math, nn = self.sd.math, self.sd.nn
        return self.pick([math.tanh, math.sin, math.neg, nn.sigmoid, nn.softplus, lambda x: x * 0.5 + 1])(x)

    def grow_binary(self, x, rank):
        y = self.partner(x)
        return self.pick([lambda: x + y, lambda: x - y, lambda: x * self.sd.math.tanh(y), lambda: x / (2 + y * y)])()

    def grow_choice(self, x, rank):
        first = self.pick([y for y in self.values[:3] if self.fits(y.getShape(), x.getShape())] or [None])
        return None if first is None else self.sd.where(first > 0.1, x, self.sd.nn.relu(first))

    def grow_reduction(self, x, rank):
        if rank:
            axes, keep = self.axes(rank), self.pick([True, False])
            count = max(1, int(np.prod(self.shape_of(x)[axes])))
            return self.pick([self.sd.sum, self.sd.squaredNorm])(x, axes, keepDims=keep) / count

    def grow_extreme(self, x, rank):
        x = self.pick(self.values[:3])
        axes = self.axes(len(x.getShape()))
        if self.shape_of(x)[axes].all():
            return self.pick([self.sd.max, self.sd.min, self.sd.variance])(x, axes, keepDims=self.pick([True, False]))

    def grow_softmax(self, x, rank):
        return self.sd.nn.softmax(x, self.axes(rank)[0]) if rank else None

    def grow_running(self, x, rank):
        if rank and self.shape_of(x)[axis := self.axes(rank)[0]] < 40:
            run = self.pick([self.sd.cumsum, self.sd.cumprod])
            return run(self.sd.math.cos(x), axis, exclusive=self.pick([True, False]), reverse=self.pick([True, False]))

    def grow_transpose(self, x, rank):
        return x.permute(self.random.permutation(rank).tolist()) if rank > 1 else None

    def grow_reshape(self, x, rank):
        shape = x.getShape()
        if rank < 2:
            return x[..., None]
        at = self.random.integers(rank - 1)
        merged = (*shape[:at], shape[at] * shape[at + 1], *shape[at + 2 :])
        return x.reshape(self.pick([merged, shape[::-1], (1, *merged)]))

    def grow_slice(self, x, rank):
        return x[tuple(self.pick([slice(None), self.window()]) for _ in range(rank))]

    def grow_points(self, x, rank):
        if rank and (size := self.shape_of(x)[0]):
            first, second = (int(each) for each in self.random.integers(-size, size, 2))
            return x[first] * self.sd.math.tanh(x[second]) + x[first]

    def grow_windows(self, x, rank):
        if rank > 1:
            sides = self.pick([1, 2]) if rank > 2 else 1
            kernel, strides, dilations = (tuple(self.random.integers(1, 4, sides).tolist()) for _ in range(3))
            geometry = Geometry(kernel, strides, dilations, (self.pick([3, 4]),) * sides, (4,) * sides)
            if self.random.random() < 0.5:
                axis = self.pick([0, rank - sides])
                return Formula(self.sd, x, lambda x: windows(x, axis, geometry).sum(axis + sides)).outputVariable()
            image = x.reshape(*[1] * (sides + 2 - rank), *x.getShape()) if rank <= sides + 2 else None
            if image is not None and isinstance(channels := image.getShape()[-1], int) and channels < 40:
                weights = self.sd.constant(
                    self.random.normal(0, 0.2, (*kernel, channels, self.pick([1, 3, 20]))).astype(self.dtype)
                )
                weights = weights * self.sd.math.cos(x.sum() / max(1, int(np.prod(self.shape_of(x)))))
                return Formula(self.sd, [image, weights], lambda *both: convolve(*both, geometry)).outputVariable()

    def grow_concat(self, x, rank):
        if rank:
            return self.sd.concat(self.axes(rank)[0], x, x * 2 + self.partner(x), x)

    def grow_gather(self, x, rank):
        if rank and (size := self.shape_of(x)[axis := self.axes(rank)[0]]) and rank < 4:
            return self.sd.gather(x, self.random.integers(-size, size, self.pick([(), (5,), (2, 9)])), axis)

    def grow_scatter(self, x, rank):
        if rank and (size := self.shape_of(x)[0]):
            rows, others = self.random.integers(size, size=(2, 4))
            return self.pick([self.sd.scatterAdd, self.sd.scatterUpdate])(x, rows, x[others] * 0.5)

    def grow_product(self, x, rank):
        if rank:
            options = [y.T if turn else y for y in self.values for turn in (0, 1) if len(y.getShape()) in (1, 2)]
            options = [y for y in options if y.getShape()[0] == x.getShape()[-1]]
            options += [x.permute(*range(rank - 2), rank - 1, rank - 2)] if rank > 1 else [x]
            return x @ self.pick(options) / max(1, int(self.shape_of(x)[-1]))


def compare_backends(seed, backend="cpu"):
    graph = RandomGraph(seed)
    function = graph.sd.function(list(graph.feed), graph.outputs)
    expected = function(*graph.feed.values())
    graph.sd.backend = backend
    tolerance = 1e-9 if graph.dtype is np.float64 else 2e-3
    for _ in range(2):
        for actual, wanted in zip(function(*graph.feed.values()), expected, strict=True):
            scale = np.abs(wanted).max(initial=1)
            np.testing.assert_allclose(actual, wanted, rtol=0, atol=tolerance * scale, strict=True)
