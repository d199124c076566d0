"""What the tests of control flow share."""

import functools

import numpy as np

from samediff import DataType, DifferentialFunction

DOUBLE, LONG, BOOL = DataType.DOUBLE, DataType.LONG, DataType.BOOL
close = functools.partial(np.testing.assert_allclose, rtol=1e-9, atol=1e-11)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def orders(sd, y, x, count):
    """`y` and its first `count` derivatives."""
    found = [y]
    for _ in range(count):
        found += sd.gradients(found[-1], x)
    return found


def slopes(function, x, step=1e-30):
    """The Jacobian of an analytic NumPy function by complex steps, which lose no digits."""
    columns = [np.imag(function(x + 1j * step * unit.reshape(x.shape))) / step for unit in np.eye(x.size)]
    return np.stack(columns, -1).reshape(np.shape(columns[0]) + x.shape)


def repeat(sd, count, step, x, **options):
    """`step` applied `count` times by a while loop."""
    return sd.whileLoop([0, x], lambda _, v: v[0] < count, lambda _, v: [v[0] + 1, step(v[1])], **options)[1]


def iterate(sd, count, step, x, **options):
    """`step` applied `count` times by a scan."""
    return sd.scan(lambda _, c, __: ([step(c[0])], []), [x], length=count, **options)[0][0]


def counting_square():
    """A user's op as a function of a variable, and the list of the arrays that it has run on."""
    calls = []

    class Square(DifferentialFunction):
        def opName(self):
            return "counting_square"

        def calculateOutputDataTypes(self, dataTypes):
            return [dataTypes[0]]

        def calculateOutputShape(self):
            return [self.arg().getShapeDescriptor()]

        def compute(self, x):
            calls.append(x)
            return [x * x]

        def doDiff(self, grads):
            return [grads[0] * 2 * self.arg()]

    return lambda x: Square(x.graph.owner, x).outputVariable(), calls
