"""The vocabulary that jobs are written in, beyond Python's operators and NumPy's indexing."""

from collections.abc import Callable
from typing import Any, Protocol

Tensor = Any
ScanBody = Callable[["Ops", list[Tensor], list[Tensor]], tuple[list[Tensor], list[Tensor]]]
EPSILON = 1e-5  # of a layer norm


class Ops(Protocol):
    """Each framework maps these to its own best op. The formulas here serve those that have none."""

    def exp(self, x: Tensor) -> Tensor: ...

    def softplus(self, x: Tensor) -> Tensor: ...

    def minimum(self, x: Tensor, limit: float) -> Tensor: ...

    def sum(self, x: Tensor, axis: int | None = None) -> Tensor: ...

    def logsumexp(self, x: Tensor, axis: int) -> Tensor: ...

    def std(self, x: Tensor, axis: int) -> Tensor:
        """The standard deviation, with Bessel's correction."""

    def squared_norm(self, x: Tensor, axis: int) -> Tensor:
        return self.sum(x**2, axis)

    def dot(self, x: Tensor, y: Tensor, axis: int) -> Tensor:
        return self.sum(x * y, axis)

    def stack(self, *values: Tensor) -> Tensor:
        """Joins the values along a new first axis."""

    def unstack(self, x: Tensor) -> list[Tensor]:
        """The slices along the first axis, for a framework that leaves `scan` to Python."""

    def scan(
        self, body: ScanBody, carries: list[Tensor], sequences: list[Tensor], length: int
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Loops `body(ops, carries, slices) -> (carries, outputs)`; gives final carries, stacked outputs."""
        unstacked, history = list(map(self.unstack, sequences)), []
        for step in range(length):
            carries, outputs = body(self, carries, [slices[step] for slices in unstacked])
            history.append(outputs)
        return carries, [self.stack(*output) for output in zip(*history, strict=True)]

    def tanh(self, x: Tensor) -> Tensor: ...

    def sigmoid(self, x: Tensor) -> Tensor: ...

    def relu(self, x: Tensor) -> Tensor: ...

    def gelu(self, x: Tensor) -> Tensor:
        """The exact form, by erf."""

    def mean(self, x: Tensor, axis: int | None = None) -> Tensor: ...

    def reshape(self, x: Tensor, *shape: int) -> Tensor:
        return x.reshape(*shape)

    def permute(self, x: Tensor, *axes: int) -> Tensor:
        return x.transpose(*axes)

    def split(self, x: Tensor, pieces: int) -> list[Tensor]:
        """Equal pieces along the last axis."""

    def zero_rows(self, like: Tensor, width: int) -> Tensor:
        """A matrix of zeros with as many rows as `like`."""

    def linear(self, x: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
        """The weights are given as [in, out]. A framework may keep those of this and `lstm` in its own layout."""
        return x @ weights + bias

    def convolution(self, images: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
        """Without padding, of NHWC images. The weights are given as [height, width, in, out]."""

    def max_pool(self, images: Tensor) -> Tensor:
        """Over windows of 2 x 2 that do not overlap, of NHWC images."""

    def pool_windows(self, images: Tensor) -> Tensor:
        """The windows of `max_pool`, along axes 2 and 4."""
        batch, rows, columns, channels = images.shape
        return images[:, : rows & ~1, : columns & ~1].reshape(batch, rows // 2, 2, columns // 2, 2, channels)

    def layer_norm(self, x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
        centered = x - self.mean(x, -1)[..., None]
        return centered * (self.mean(centered**2, -1)[..., None] + EPSILON) ** -0.5 * gain + bias

    def softmax(self, x: Tensor) -> Tensor: ...

    def attention(self, queries: Tensor, keys: Tensor, values: Tensor, features: int) -> Tensor:
        """Scaled dot-product attention of [batch, heads, time, features]."""
        return self.softmax(queries * features**-0.5 @ self.permute(keys, 0, 1, 3, 2)) @ values

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The mean over the rows, for one-hot labels."""
        return self.mean(self.logsumexp(logits, 1) - self.dot(logits, labels, 1))

    def second_derivative(self, function: Callable[[Tensor], Tensor], points: Tensor) -> Tensor:
        """Of a function that maps each row of a column of points to one number."""

    def lstm(self, x: Tensor, inward: Tensor, recurrent: Tensor, bias: Tensor, steps: int, width: int) -> Tensor:
        """The last hidden state for [batch, steps, features]. The gates are in the order i, f, g, o."""

        def step(ops: Ops, carries: list[Tensor], slices: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
            hidden, cell = carries
            write, forget, candidate, read = ops.split(slices[0] + hidden @ recurrent, 4)
            cell = ops.sigmoid(forget) * cell + ops.sigmoid(write) * ops.tanh(candidate)
            return [ops.sigmoid(read) * ops.tanh(cell), cell], []

        zeros = self.zero_rows(x, width)
        projected = self.linear(self.permute(x, 1, 0, 2), inward, bias)
        return self.scan(step, [zeros, zeros], [projected], steps)[0][0]
