"""Fit the four rates of a predator-prey model to noisy counts, by gradients through a Runge-Kutta solver.

Usage: python examples/fit_ode.py [plot.png]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.integrate import solve_ivp
from scipy.optimize import minimize

from samediff import DataType, SameDiff, SDVariable

RATES = np.array([1.1, 0.4, 0.1, 0.4])
START = np.array([6.0, 2.0])
STEP = 0.05
TIMES = STEP * np.arange(1, 301)
EVERY = 5  # steps from one count to the next


def growth(state, rates) -> list:
    """The Lotka-Volterra equations, on arrays or on variables."""
    prey, predators = state[0], state[1]
    return [prey * (rates[0] - rates[1] * predators), predators * (rates[2] * prey - rates[3])]


def solve(sd: SameDiff, rates: SDVariable) -> SDVariable:
    """The two populations at each of `TIMES`."""

    def slope(state: SDVariable) -> SDVariable:
        return sd.stack(0, growth(state, rates))

    def runge_kutta(sd: SameDiff, carries: list, _: list) -> tuple[list, list]:
        (state,) = carries
        k1 = slope(state)
        k2 = slope(state + STEP / 2 * k1)
        k3 = slope(state + STEP / 2 * k2)
        k4 = slope(state + STEP * k3)
        state = state + STEP / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return [state], [state]

    _, (path,) = sd.scan(runge_kutta, [START], length=len(TIMES))
    return path


def plot(picture: Path, counts: np.ndarray, path: np.ndarray) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for column, species in enumerate(["prey", "predators"]):
        axes.plot(TIMES[::EVERY], counts[:, column], ".", color=f"C{column}", label=f"{species}, counted")
        axes.plot(TIMES, path[:, column], color=f"C{column}", label=f"{species}, fitted")
    axes.set(xlabel="time", ylabel="population")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture)


def main(picture: Path) -> None:
    truth = solve_ivp(lambda _, state: growth(state, RATES), (0, TIMES[-1]), START, t_eval=TIMES[::EVERY], rtol=1e-9)
    counts = truth.y.T * np.random.default_rng(0).lognormal(0, 0.03, truth.y.T.shape)

    sd = SameDiff.create()
    log_rates = sd.placeHolder("log_rates", DataType.DOUBLE, 4)
    path = solve(sd, sd.math.exp(log_rates))
    loss = (sd.math.log(path[::EVERY] / counts) ** 2).mean()
    objective = sd.function([log_rates], [loss, *sd.gradients(loss, log_rates)])
    result = minimize(objective, np.log([0.8, 0.3, 0.15, 0.5]), jac=True, method="L-BFGS-B", bounds=[(-3, 1)] * 4)

    fitted = np.exp(result.x)
    plot(picture, counts, path.eval({log_rates: result.x}))
    print(f"true rates:   {RATES}")
    print(f"fitted rates: {fitted.round(3)}, after {result.nfev} gradients")
    print(f"plot: {picture}")
    np.testing.assert_allclose(fitted, RATES, rtol=0.05)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build/fit_ode.png"))
