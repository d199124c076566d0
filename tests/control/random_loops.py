"""Random nests of loops, branches and maps, each built twice: as such, and unrolled into plain ops.

The unrolled graph shares none of the code that differentiates, batches, hoists or compiles control flow.
"""

import numpy as np

from samediff import DataType, SameDiff


class Structured:
    def __init__(self, sd, random):
        self.sd, self.random = sd, random

    def scan(self, step, carries, rows, count, reverse):
        checkpoint = self.random.random() < 0.25
        return self.sd.scan(lambda _, c, x: step(c, x[0]), carries, [rows], reverse=reverse, checkpoint=checkpoint)

    def vmap(self, body, rows, count):
        return self.sd.vmap(lambda _, x: [body(x[0])], rows)[0]

    def branch(self, test, then, otherwise):
        return self.sd.ifCond(test, lambda _: then(), lambda _: otherwise())

    def repeat(self, step, x, count):
        return self.sd.whileLoop(
            [0, x],
            lambda _, v: v[0] < count,
            lambda _, v: [v[0] + 1, step(v[1])],
            checkpoint=self.random.random() < 0.25,
        )[1]


class Unrolled:
    def __init__(self, sd, random):
        self.sd = sd

    def scan(self, step, carries, rows, count, reverse):
        outputs = [None] * count
        for number in range(count)[:: -1 if reverse else 1]:
            carries, (outputs[number],) = step(carries, rows[number])
        return carries, [self.sd.stack(0, outputs) if count else rows]

    def vmap(self, body, rows, count):
        return self.sd.stack(0, [body(rows[number]) for number in range(count)]) if count else rows

    def branch(self, test, then, otherwise):
        return self.sd.where(test, then(), otherwise())

    def repeat(self, step, x, count):
        for number in range(2):
            x = self.sd.where(number < count, step(x), x)
        return x


def function_of(seed, depth, flow, w, rows, count):
    """A random function from a list of vectors to one more. Each call adds the same ops."""
    sd = flow.sd

    def apply(values):
        random = np.random.default_rng(seed)
        values = list(values)
        for _ in range(random.integers(1, 4)):
            x, y = (values[random.integers(len(values))] for _ in "xy")
            first, second = (
                function_of(each, depth - 1, flow, w, rows, count) for each in random.integers(2**30, size=2)
            )
            turn, known = bool(random.integers(2)), list(values)

            def scanned(x=x, y=y, first=first, second=second, turn=turn, known=known):
                def step(carries, row):
                    new = first([*known, *carries, row, row])
                    return [carries[1], new] if turn else [new, carries[1] + second([row, y])], [new * carries[0]]

                finals, (stacked,) = flow.scan(step, [x, y], rows * x, count, turn)
                return sd.math.sin(finals[0] - finals[1] + stacked.sum(0))

            plain = [
                lambda x=x, y=y: sd.math.tanh(x * y + 0.3),
                lambda x=x, y=y: sd.math.sin(x @ w + y),
                lambda x=x, y=y: (w @ x) * 0.3 - y.mean(),
                lambda x=x, y=y: x[::-1] * 0.5 + sd.nn.softmax(y),
                lambda x=x, y=y: sd.concat(0, x[1:], y[:1]),
                lambda x=x, y=y: sd.scatterUpdate(x, sd.argmax(values[0]), y[0] * 0.5),
                lambda x=x, y=y: w[sd.argmin(values[0])] * x[[0]] + sd.cumsum(y, 0) * 0.1,
            ]
            nested = [
                scanned,
                lambda x=x, f=first, known=known: (
                    flow.vmap(lambda row: f([*known, row, row]), rows + x, count).sum(0) * 0.3
                ),
                lambda x=x, f=first, g=second, k=known: flow.branch(x[0] > 0.1, lambda: f(k), lambda: g(k)),
                lambda x=x, y=y, f=first, k=known: flow.repeat(
                    lambda z: f([*k, z, z]), x, (y[:2] > 0.1).castTo("int32").sum()
                ),
            ]
            options = nested if depth > 0 and random.random() < 0.55 else plain
            values.append(options[random.integers(len(options))]())
        return values[-1]

    return apply


def derivatives(seed, kind, backend, order):
    """The value of a random nest, and its gradients up to `order`."""
    random = np.random.default_rng(seed)
    width, count = int(random.choice([2, 3, 19])), int(random.choice([0, 1, 2, 3]))
    feed = {
        "x": random.normal(size=width),
        "w": random.normal(size=(width, width)),
        "rows": random.normal(size=(count, width)),
    }
    sd = SameDiff.create(backend)
    n, steps = (name if random.random() < 0.3 else size for name, size in (("n", width), ("steps", count)))
    inputs = [
        sd.placeHolder(name, DataType.DOUBLE, shape)
        for name, shape in zip(feed, [[n], [n, n], [steps, n]], strict=True)
    ]
    x, w, rows = inputs
    outputs = [y := function_of(seed, 2, kind(sd, random), w, rows, count)([x, sd.math.cos(x)])]
    for _ in range(order):
        outputs += (grads := sd.gradients(y, inputs))
        y = sum(sd.math.sin(grad).sum() for grad in grads)
    return sd.function(inputs, outputs)(*feed.values())


def compare_with_unrolled(seed, backend):
    order = 1 + (seed % 4 == 0)
    expected = derivatives(seed, Unrolled, "numpy", order)
    for actual, wanted in zip(derivatives(seed, Structured, backend, order), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-7, atol=1e-8 * np.abs(wanted).max(initial=1), strict=True)
