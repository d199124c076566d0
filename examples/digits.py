"""Train a classifier on scikit-learn's handwritten digits, and draw its graph with the gradients.

Usage: python examples/digits.py [picture.svg]
"""

import sys
import time
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from samediff import DataType, SameDiff, SDVariable, XavierInitScheme

EPOCHS = 40
BATCH_SIZE = 64


def dense(sd: SameDiff, x: SDVariable, width: int) -> SDVariable:
    weights = sd.var("weights", XavierInitScheme(), DataType.FLOAT, x.getShape()[1], width)
    bias = sd.var("bias", DataType.FLOAT, width)
    return x @ weights + bias


def adam(sd: SameDiff, loss: SDVariable, rate: float = 0.01, beta1: float = 0.9, beta2: float = 0.999) -> dict:
    """One step of Adam, as the new value of each weight and of the optimiser's own state."""
    weights = sd.trainableVariables()
    gradients = sd.gradients(loss, *weights)
    with sd.withNameScope("adam"):
        steps = sd.var("steps", DataType.FLOAT)
        updates = {steps: steps + 1}
        corrected_rate = rate * sd.math.sqrt(1 - beta2 ** updates[steps]) / (1 - beta1 ** updates[steps])
        for weight, gradient in zip(weights, gradients, strict=True):
            mean = sd.var(f"{weight.name()}/mean", DataType.FLOAT, *weight.getShape())
            square = sd.var(f"{weight.name()}/square", DataType.FLOAT, *weight.getShape())
            updates[mean] = beta1 * mean + (1 - beta1) * gradient
            updates[square] = beta2 * square + (1 - beta2) * gradient**2
            updates[weight] = weight - corrected_rate * updates[mean] / (sd.math.sqrt(updates[square]) + 1e-8)
    return updates


def main(picture: Path) -> None:
    pixels, digits = load_digits(return_X_y=True)
    train_pixels, test_pixels, train_digits, test_digits = train_test_split(
        (pixels / 16).astype(np.float32), digits, test_size=0.25, stratify=digits, random_state=0
    )

    sd = SameDiff.create(seed=0)
    images = sd.placeHolder("images", DataType.FLOAT, "batch", 64)
    labels = sd.placeHolder("labels", DataType.LONG, "batch")
    with sd.withNameScope("hidden"):
        hidden = sd.nn.relu(dense(sd, images, 64))
    with sd.withNameScope("output"):
        logits = dense(sd, hidden, 10)
    loss = sd.loss.sparseSoftmaxCrossEntropy(logits, labels).mean(name="loss").markAsLoss()

    picture.parent.mkdir(parents=True, exist_ok=True)
    sd.render(picture, gradients=True)

    start = time.perf_counter()
    step = sd.function([images, labels], loss, updates=adam(sd, loss))
    random = np.random.default_rng(0)
    for epoch in range(1, EPOCHS + 1):
        order = random.permutation(len(train_digits))
        batches = np.split(order, range(BATCH_SIZE, len(order), BATCH_SIZE))
        losses = [step(train_pixels[rows], train_digits[rows]) for rows in batches]
        if epoch % 10 == 0:
            print(f"epoch {epoch}: loss {np.mean(losses):.4f}")
    seconds = time.perf_counter() - start

    accuracy = np.mean(logits.argmax(1).eval({images: test_pixels}) == test_digits)
    print(f"held-out accuracy: {accuracy:.1%} on {len(test_digits)} images")
    print(f"training time: {seconds:.2f} s on the {sd.backend} backend, preparation included")
    print(f"graph with gradients: {picture}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build/digits.svg"))
