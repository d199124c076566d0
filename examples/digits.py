"""Train a classifier on scikit-learn's handwritten digits, and draw its graph with the gradients.

Usage: python examples/digits.py [picture.svg]
"""

import sys
import time
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from samediff import Adam, DataType, SameDiff, SDVariable, TrainingConfig, XavierInitScheme

EPOCHS = 40
BATCH_SIZE = 64


def dense(sd: SameDiff, x: SDVariable, width: int) -> SDVariable:
    weights = sd.var("weights", XavierInitScheme(), DataType.FLOAT, x.getShape()[1], width)
    bias = sd.var("bias", DataType.FLOAT, width)
    return x @ weights + bias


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
    sd.setTrainingConfig(TrainingConfig(updater=Adam(0.01)))
    history = sd.fit({images: train_pixels, labels: train_digits}, epochs=EPOCHS, batchSize=BATCH_SIZE)
    seconds = time.perf_counter() - start

    for epoch in range(10, EPOCHS + 1, 10):
        print(f"epoch {epoch}: loss {history.lossCurve().meanLoss(loss, epoch - 1):.4f}")
    accuracy = np.mean(logits.argmax(1).eval({images: test_pixels}) == test_digits)
    print(f"held-out accuracy: {accuracy:.1%} on {len(test_digits)} images")
    print(f"training time: {seconds:.2f} s on the {sd.backend} backend, preparation included")
    print(f"graph with gradients: {picture}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build/digits.svg"))
