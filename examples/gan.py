"""Train a generator to draw from a ring of eight Gaussians. Two trainers take turns on one graph.

Usage: python examples/gan.py [steps]
"""

import sys
from itertools import pairwise

import numpy as np

from samediff import Adam, DataType, PolySchedule, SameDiff, SDVariable, TrainingConfig, XavierInitScheme

ANGLES = np.arange(8) * np.pi / 4
CENTRES = 2 * np.c_[np.cos(ANGLES), np.sin(ANGLES)]
SPREAD = 0.1
BATCH_SIZE = 128
NOISE = 8
WIDTH = 64


class Network:
    """Dense layers, which can be applied more than once."""

    def __init__(self, sd: SameDiff, name: str, *widths: int) -> None:
        self.sd, self.variables = sd, []
        for layer, shape in enumerate(pairwise(widths)):
            with sd.withNameScope(f"{name}/{layer}"):
                weights = sd.var("weights", XavierInitScheme(), DataType.FLOAT, *shape)
                self.variables += [weights, sd.var("bias", DataType.FLOAT, shape[1])]

    def __call__(self, x: SDVariable) -> SDVariable:
        for layer, (weights, bias) in enumerate(zip(self.variables[::2], self.variables[1::2], strict=True)):
            x = (self.sd.nn.leakyRelu(x, 0.2) if layer else x) @ weights + bias
        return x


def config(rate: float, steps: int) -> TrainingConfig:
    return TrainingConfig(updater=Adam(PolySchedule("ITERATION", rate, 1, steps), beta1=0.5))


def main(steps: int = 8000) -> None:
    sd = SameDiff.create(seed=0)
    generator = Network(sd, "generator", NOISE, WIDTH, WIDTH, WIDTH, 2)
    critic = Network(sd, "critic", 2, WIDTH, WIDTH, WIDTH, 1)
    real = sd.placeHolder("real", DataType.FLOAT, "batch", 2)
    fake = generator(sd.random.normal(0, 1, DataType.FLOAT, real.getShape()[0], NOISE))
    real_score, fake_score = critic(real), critic(fake)

    # Penalising the critic's slope at real points stops the two networks from circling each other.
    (slope,) = sd.gradients(real_score, real)
    critic_loss = (sd.nn.softplus(-real_score) + sd.nn.softplus(fake_score)).mean() + 0.02 * (slope**2).mean()
    generator_loss = sd.nn.softplus(-fake_score).mean()
    trainers = [
        sd.trainer(config(4e-3, steps), critic_loss, critic.variables, name="critic"),
        sd.trainer(config(1e-3, steps), generator_loss, generator.variables, name="generator"),
    ]

    random = np.random.default_rng(0)

    def batch(size: int) -> dict:
        return {"real": random.normal(random.choice(CENTRES, size), SPREAD)}

    for step in range(1, steps + 1):
        examples = batch(BATCH_SIZE)
        losses = [trainer.fitBatch(examples) for trainer in trainers]
        if step % 2000 == 0:
            print(f"step {step}: critic loss {losses[0]:.3f}, generator loss {losses[1]:.3f}")

    near = np.linalg.norm(fake.eval(batch(4000))[:, None] - CENTRES, axis=2) < 3 * SPREAD
    shares = near.mean(0)
    print(f"share of the samples at each mode: {shares.round(2)}")
    print(f"modes found: {np.sum(shares > 0.04)} of {len(CENTRES)}")
    print(f"samples within three deviations of a mode: {shares.sum():.1%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
