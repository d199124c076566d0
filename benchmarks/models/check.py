"""Checks imported models: their outputs against ONNX Runtime's, and their gradients against PyTorch's.

Usage: python -m benchmarks.models.check [file ...]
"""

import argparse
import sys
from collections.abc import Iterator

import numpy as np
import onnxruntime
import torch

from benchmarks.models.files import FILES, distance, feed_for, label, model_of, path_of
from benchmarks.models.twins import ResNet18, twin
from samediff import DataType, SameDiff

# Gradients are checked at the second size of each model.
SIZES = {
    "minilm": [(1, 1), (3, 21), (1, 16), (16, 128), (2, 512)],
    "resnet18": [(1, 224, 224), (2, 65, 97), (5, 32, 32), (1, 1, 1)],
    "distilgpt2": [(1, 1), (3, 21), (1, 16), (2, 130)],
}
OUTPUT_TOLERANCE, GRADIENT_TOLERANCE = 1e-4, 1e-3


def parameter_for(array: np.ndarray, parameters: dict[str, np.ndarray]) -> tuple[str, bool]:
    """The parameter that holds the same numbers, and whether the exporter has transposed it."""
    for name, parameter in parameters.items():
        for transposed, value in enumerate([array, array.T]):
            if value.shape == parameter.shape and np.allclose(value, parameter, rtol=1e-4, atol=1e-5):
                return name, bool(transposed)
    raise LookupError("it is no parameter of the PyTorch model")


def gradient_error(sd: SameDiff, output: str, file: str, feed: dict[str, np.ndarray]) -> tuple[int, float]:
    """The number of PyTorch's parameters, and the worst error in the gradient of one, as a share of its norm."""
    model = twin(model_of(file))
    if isinstance(model, ResNet18):
        model.fold()
    parameters = {name: parameter.detach().numpy() for name, parameter in model.named_parameters()}
    matches = {w.name(): parameter_for(w.getArr(), parameters) for w in sd.convertConstantsToVariables()}
    if missing := parameters.keys() - {name for name, _ in matches.values()}:
        raise LookupError(f"{', '.join(sorted(missing))} did not become trainable")

    # In float64, so that the error is all on our side.
    inputs = {name: torch.from_numpy(x.astype(float) if x.dtype.kind == "f" else x) for name, x in feed.items()}
    result = model.double().requires_grad_()(**inputs)
    direction = np.random.default_rng(0).standard_normal(result.shape, np.float32)
    result.backward(torch.from_numpy(direction).double())
    expected = {name: parameter.grad.numpy() for name, parameter in model.named_parameters()}

    weights = sd.placeHolder("direction", DataType.FLOAT, *[None] * direction.ndim)
    sd.setLossVariables((sd.getVariable(output) * weights).sum())
    found = dict.fromkeys(parameters, 0)
    for weight, gradient in sd.calculateGradients({**feed, "direction": direction}).items():
        name, transposed = matches[weight]
        found[name] = found[name] + (gradient.T if transposed else gradient)  # a file may hold a tied weight twice
    norms = {name: np.linalg.norm(gradient) for name, gradient in expected.items()}
    # Softmax ignores the bias of the keys, so that gradient is nothing but rounding.
    floor = 1e-2 * np.median([*norms.values()])
    return len(norms), np.max(
        [np.linalg.norm(found[name] - expected[name]) / max(norms[name], floor) for name in norms]
    )


def checks(file: str) -> Iterator[tuple[str, float, float]]:
    """What is checked, its error, and the error allowed."""
    path, sizes = path_of(file), SIZES[model_of(file)]
    sd, session = SameDiff.importOnnx(path), onnxruntime.InferenceSession(path)
    (output,) = sd.outputs()
    for size in sizes:
        feed = feed_for(file, size)
        yield (
            f"output at {label(size)}",
            distance(sd.outputSingle(feed, output), *session.run(None, feed)),
            OUTPUT_TOLERANCE,
        )
    count, error = gradient_error(sd, output, file, feed_for(file, sizes[1]))
    yield f"{count} gradients at {label(sizes[1])}", error, GRADIENT_TOLERANCE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", default=FILES, help=f"any of {', '.join(FILES)}")
    files, failures = parser.parse_args().files, 0
    if unknown := set(files) - set(FILES):
        parser.error(f"no file is named {', '.join(unknown)}")
    for file in files:
        for what, error, allowed in checks(file):
            failures += not error <= allowed
            print(f"{file:18} {what:32} {error:8.1e}  {'ok' if error <= allowed else 'WRONG'}", flush=True)
    sys.exit(f"{failures} checks failed" if failures else 0)


if __name__ == "__main__":
    main()
