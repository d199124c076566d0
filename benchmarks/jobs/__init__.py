"""The jobs: each one's arrays and its loss, written once for all frameworks."""

from dataclasses import replace

import numpy as np

from benchmarks.jobs import gradients, steps
from benchmarks.jobs.job import Job

GRADIENT_JOBS = {
    "rosenbrock": gradients.rosenbrock,
    "logreg": gradients.logreg,
    "gmm": gradients.gmm,
    "reductions": gradients.reductions,
    "ode": gradients.ode,
}
STEP_JOBS = {
    "pinn": steps.pinn,
    "mlp-small": steps.mlp(32, 64, 64, 64),
    "mlp-mnist": steps.mlp(128, 784, 256),
    "mlp-wide": steps.mlp(512, 1024, 1024, 1024),
    "lenet": steps.lenet,
    "lstm": steps.lstm,
    "transformer": steps.transformer,
}
JOBS = GRADIENT_JOBS | STEP_JOBS


def make_job(name: str, seed: int | None = None, largest: int = 1 << 30) -> Job:
    """The job at its listed sizes or, given a seed, at 0.5 to 1.5 times each. No size is drawn above `largest`."""
    random = np.random.default_rng([seed or 0, *name.encode()])

    def resize(listed: int) -> int:
        if seed is None:
            return min(listed, largest)
        # Three sizes in four are odd.
        return min(int(listed * random.uniform(0.5, 1.5)) | int(random.integers(2)), largest)

    job = JOBS[name](random, resize)
    return replace(job, parameters=list(map(aligned, job.parameters)), data=list(map(aligned, job.data)))


def aligned(array: np.ndarray, boundary: int = 64) -> np.ndarray:
    """A copy that starts on a cache line. JAX would copy any other array on every call."""
    buffer = np.empty(array.nbytes + boundary, np.uint8)
    start = -buffer.ctypes.data % boundary
    copy = buffer[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
