"""Solve Kepler's equation, E - e sin(E) = M, by Newton's method, and differentiate the solution twice.

The loop stops on a tolerance, so the number of steps depends on the inputs.

Usage: python examples/newton.py
"""

import numpy as np

from samediff import DataType, SameDiff, SDVariable

TOLERANCE = 1e-13
MAX_STEPS = 50


def newton(sd: SameDiff, residual, guess: SDVariable) -> list[SDVariable]:
    """The number of steps taken, and a root of `residual`."""

    def unfinished(sd: SameDiff, carries: list) -> SDVariable:
        steps, x = carries
        return (abs(residual(x)) > TOLERANCE) & (steps < MAX_STEPS)

    def improve(sd: SameDiff, carries: list) -> list:
        steps, x = carries
        value = residual(x)
        return [steps + 1, x - value / sd.gradients(value, x)[0]]

    return sd.whileLoop([0, guess], unfinished, improve)


def main() -> None:
    sd = SameDiff.create()
    mean = sd.placeHolder("mean_anomaly", DataType.DOUBLE)
    eccentricity = sd.placeHolder("eccentricity", DataType.DOUBLE)
    steps, anomaly = newton(sd, lambda x: x - eccentricity * sd.math.sin(x) - mean, mean)
    (first,) = sd.gradients(anomaly, mean)
    (second,) = sd.gradients(first, mean)
    solve = sd.function([mean, eccentricity], [steps, anomaly, first, second])

    for e in (0.0, 0.1, 0.5, 0.9):
        count, root, slope, curvature = solve(1.0, e)
        print(f"e = {e}: E = {root:.6f} after {count} steps, dE/dM = {slope:.6f}, d2E/dM2 = {curvature:.6f}")
        exact = 1 / (1 - e * np.cos(root))  # by the implicit function theorem
        np.testing.assert_allclose(
            [root - e * np.sin(root), slope, curvature], [1, exact, -e * np.sin(root) * exact**3], atol=1e-8
        )


if __name__ == "__main__":
    main()
