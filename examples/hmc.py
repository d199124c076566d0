"""Sample a correlated Gaussian by Hamiltonian Monte Carlo. One call runs all chains, leapfrog steps included.

Usage: python examples/hmc.py
"""

import numpy as np

from samediff import DataType, SameDiff, SDVariable

MEAN = np.array([1.0, -2.0])
COVARIANCE = np.array([[1.0, 0.8], [0.8, 1.0]])
CHAINS = 16
DRAWS = 500
WARM_UP = 100
LEAPFROG_STEPS = 8
STEP = 0.25


def potential(position: SDVariable) -> SDVariable:
    """Minus the log of the density, up to a constant."""
    offset = position - MEAN
    return offset @ np.linalg.inv(COVARIANCE) @ offset / 2


def energy(position: SDVariable, momentum: SDVariable) -> SDVariable:
    return potential(position) + momentum @ momentum / 2


def leapfrog(sd: SameDiff, carries: list, _: list) -> tuple[list, list]:
    def kicked(momentum: SDVariable, position: SDVariable) -> SDVariable:
        return momentum - STEP / 2 * sd.gradients(potential(position), position)[0]

    position, momentum = carries
    momentum = kicked(momentum, position)
    position = position + STEP * momentum
    return [position, kicked(momentum, position)], []


def transition(sd: SameDiff, carries: list, _: list) -> tuple[list, list]:
    old = [carries[0], sd.random.normal(0, 1, DataType.DOUBLE, len(MEAN))]
    new, _ = sd.scan(leapfrog, old, length=LEAPFROG_STEPS)
    accepted = sd.random.uniform(0, 1, DataType.DOUBLE) < sd.math.exp(energy(*old) - energy(*new))
    position = sd.where(accepted, new[0], old[0])
    return [position], [position, accepted]


def chain(sd: SameDiff, start: list) -> list:
    return sd.scan(transition, start, length=DRAWS)[1]


def main() -> None:
    sd = SameDiff.create(seed=0)
    starts = sd.random.normal(0, 3, DataType.DOUBLE, CHAINS, len(MEAN))
    positions, accepted = sd.function([], sd.vmap(chain, starts))()

    samples = positions[:, WARM_UP:].reshape(-1, len(MEAN))
    mean, covariance = samples.mean(0), np.cov(samples.T)
    print(f"{CHAINS} chains of {DRAWS} draws, {accepted.mean():.1%} accepted")
    print(f"mean: {mean.round(2)}, exactly {MEAN}")
    print(f"covariance: {covariance.round(2).tolist()}, exactly {COVARIANCE.tolist()}")
    np.testing.assert_allclose(mean, MEAN, atol=0.1)
    np.testing.assert_allclose(covariance, COVARIANCE, atol=0.1)


if __name__ == "__main__":
    main()
