"""Solve u'' = -pi**2 sin(pi x) with u(0) = u(1) = 0, by a network that is trained on the equation alone.

The loss holds second derivatives of the network, so its gradient is a third derivative.

Usage: python examples/pinn.py
"""

import numpy as np
from scipy.optimize import minimize

from samediff import DataType, SameDiff, SDVariable

WIDTH = 16


def network(sd: SameDiff, weights: SDVariable, x: SDVariable) -> SDVariable:
    """One hidden layer, from a scalar to a scalar."""
    return (weights[2] * sd.math.tanh(weights[0] * x + weights[1])).sum()


def main() -> None:
    sd = SameDiff.create()
    flat = sd.placeHolder("weights", DataType.DOUBLE, 3 * WIDTH)
    points = sd.placeHolder("points", DataType.DOUBLE, "points")
    weights = flat.reshape(3, WIDTH)

    def at_point(sd: SameDiff, slices: list) -> list:
        (x,) = slices
        u = network(sd, weights, x)
        return [u, sd.hessian(u, x) + np.pi**2 * sd.math.sin(np.pi * x)]

    u, residual = sd.vmap(at_point, points)
    loss = (residual**2).mean() + 10 * (u[0] ** 2 + u[-1] ** 2)
    objective = sd.function([flat, points], [loss, *sd.gradients(loss, flat)])
    start = np.random.default_rng(0).normal(size=3 * WIDTH)
    result = minimize(objective, start, args=(np.linspace(0, 1, 32),), jac=True, method="BFGS")

    grid = np.linspace(0, 1, 201)
    error = np.abs(u.eval({flat: result.x, points: grid}) - np.sin(np.pi * grid)).max()
    print(f"loss: {result.fun:.1e}, after {result.nfev} gradients")
    print(f"largest distance from the solution sin(pi x): {error:.1e}")
    assert error < 1e-3


if __name__ == "__main__":
    main()
