"""Jobs that time one call for a loss and its gradients."""

import numpy as np

from benchmarks.jobs.job import Job, Resize
from benchmarks.ops import Ops, Tensor


def rosenbrock(random: np.random.Generator, resize: Resize) -> Job:
    """Rosenbrock's function, by slices."""
    length = resize(1000)

    def loss(ops: Ops, x: Tensor) -> Tensor:
        return ops.sum(100.0 * (x[1:] - x[:-1] ** 2) ** 2 + (1.0 - x[:-1]) ** 2)

    return Job(f"{length}", loss, [random.normal(size=length)], [])


def logreg(random: np.random.Generator, resize: Resize) -> Job:
    """Logistic regression on labels of -1 and 1, with a Gaussian prior."""
    rows, columns = resize(1000), resize(25)

    def loss(ops: Ops, weights: Tensor, features: Tensor, labels: Tensor) -> Tensor:
        return ops.sum(ops.softplus(-labels * (features @ weights))) + 0.5 * ops.sum(weights**2)

    data = [random.normal(size=(rows, columns)), random.choice([-1.0, 1.0], rows)]
    return Job(f"{rows} x {columns}", loss, [random.normal(0, 0.2, columns)], data)


def gmm(random: np.random.Generator, resize: Resize) -> Job:
    """The negative log likelihood of a diagonal Gaussian mixture, less its constant term."""
    count, components, dimensions = resize(10_000), resize(25), resize(10)

    def loss(ops: Ops, logits: Tensor, means: Tensor, log_scales: Tensor, points: Tensor) -> Tensor:
        standardised = (points[:, None, :] - means) * ops.exp(-log_scales)
        log_weights = logits - ops.logsumexp(logits, 0)
        log_joint = log_weights - ops.sum(log_scales, 1) - 0.5 * ops.sum(standardised**2, 2)
        return -ops.sum(ops.logsumexp(log_joint, 1))

    parameters = [
        random.normal(size=components),
        random.normal(size=(components, dimensions)),
        random.normal(0, 0.1, (components, dimensions)),
    ]
    points = random.normal(size=(count, dimensions))
    return Job(f"{count} x {components} x {dimensions}", loss, parameters, [points])


def reductions(random: np.random.Generator, resize: Resize) -> Job:
    """Three reductions along the rows of a clipped float32 matrix."""
    rows, columns, limit = resize(4096), resize(1024), 0.5

    def loss(ops: Ops, x: Tensor, y: Tensor) -> Tensor:
        clipped = ops.minimum(x, limit)
        return ops.sum(ops.std(clipped, 1) + ops.squared_norm(clipped, 1) + ops.dot(clipped, y, 1))

    x, y = random.standard_normal((2, rows, columns), np.float32)
    x[x == limit] = 0  # The frameworks differ on the gradient of a tie.
    return Job(f"{rows} x {columns}", loss, [x], [y])


def ode(random: np.random.Generator, resize: Resize) -> Job:
    """The squared error of a Lotka-Volterra trajectory, integrated by RK4."""
    steps, dt = resize(1000), 0.01

    def loss(ops: Ops, rates: Tensor, start: Tensor, observed: Tensor) -> Tensor:
        birth, predation, death, growth = (rates[index] for index in range(4))

        def slope(ops: Ops, state: Tensor) -> Tensor:
            prey, predators = state[0], state[1]
            return ops.stack(prey * (birth - predation * predators), predators * (growth * prey - death))

        def step(ops: Ops, carries: list[Tensor], _: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
            (state,) = carries
            k1 = slope(ops, state)
            k2 = slope(ops, state + dt / 2 * k1)
            k3 = slope(ops, state + dt / 2 * k2)
            k4 = slope(ops, state + dt * k3)
            state = state + dt / 6 * (k1 + 2.0 * k2 + 2.0 * k3 + k4)
            return [state], [state]

        _, (trajectory,) = ops.scan(step, [start], [], steps)
        return ops.sum((trajectory - observed) ** 2)

    parameters = [np.array([1.5, 1.0, 3.0, 1.0]), np.array([1.0, 1.0])]
    return Job(f"{steps} steps", loss, parameters, [random.uniform(0.5, 5, (steps, 2))])
