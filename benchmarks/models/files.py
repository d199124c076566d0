"""Where each model's ONNX file comes from, and inputs for it."""

import subprocess
import sys
from pathlib import Path

import numpy as np

EXPORTS = Path("build/models")
# PyTorch has two exporters, whose files have little in common.
FILES = ("minilm", "resnet18", "resnet18-traced", "distilgpt2", "distilgpt2-traced")


def model_of(file: str) -> str:
    return file.removesuffix("-traced")


def path_of(file: str) -> Path:
    """The file, which is downloaded or exported the first time."""
    if file == "minilm":
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    path = EXPORTS / f"{file}.onnx"
    if not path.exists():
        # In a process of its own, so that PyTorch's threads are gone before anything is timed.
        subprocess.run([sys.executable, "-m", "benchmarks.models.twins", file, path], check=True)
    return path


def feed_for(file: str, size: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Random inputs: (batch, height, width) images, or (batch, length) tokens whose later rows end in padding."""
    random = np.random.default_rng(size)
    if model_of(file) == "resnet18":
        return {"images": random.standard_normal((size[0], 3, *size[1:]), np.float32)}
    lengths = np.linspace(size[1], (size[1] + 1) // 2, size[0])
    feed = {
        "input_ids": random.integers(1000, 30000, size),
        "attention_mask": (np.arange(size[1]) < lengths[:, None]).astype(np.int64),
    }
    return feed | ({"token_type_ids": random.integers(0, 2, size)} if file == "minilm" else {})


def label(size: tuple[int, ...]) -> str:
    return " x ".join(map(str, size))


def distance(actual: np.ndarray, expected: np.ndarray) -> float:
    """The largest error, as a share of the largest element. Infinite if the shapes or dtypes differ."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return np.inf
    return float(np.abs(actual - expected).max() / np.abs(expected).max())
