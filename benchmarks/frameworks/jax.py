"""Runs a job in JAX, under `jit`."""

import os
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.frameworks import Call, adam
from benchmarks.jobs import Job
from benchmarks.ops import Ops

# Compiles a loop over small arrays into one kernel; by default XLA dispatches each op of each step.
SMALL_LOOPS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=65536"
# XLA's own fused reductions beat its calls to YNNPACK, and it leaves AVX-512 unused unless asked.
COMPILER_OPTIONS = {"xla_cpu_experimental_ynn_fusion_type": "", "xla_cpu_prefer_vector_width": 512}
# YNNPACK's matrix products do help a training step.
STEP_OPTIONS = COMPILER_OPTIONS | {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}
fetch = np.asarray


class JaxOps(Ops):
    exp = staticmethod(jnp.exp)
    softplus = staticmethod(jax.nn.softplus)
    minimum = staticmethod(jnp.minimum)
    sum = staticmethod(jnp.sum)
    logsumexp = staticmethod(jax.nn.logsumexp)
    tanh = staticmethod(jnp.tanh)
    sigmoid = staticmethod(jax.nn.sigmoid)
    relu = staticmethod(jax.nn.relu)
    softmax = staticmethod(jax.nn.softmax)
    mean = staticmethod(jnp.mean)

    def std(self, x, axis):
        return jnp.std(x, axis, ddof=1)

    def stack(self, *values):
        return jnp.stack(values)

    def scan(self, body, carries, sequences, length):
        return jax.lax.scan(partial(body, self), carries, sequences, length)

    def gelu(self, x):
        return jax.nn.gelu(x, approximate=False)

    def split(self, x, pieces):
        return jnp.split(x, pieces, -1)

    def zero_rows(self, like, width):
        return jnp.zeros((len(like), width), like.dtype)

    def convolution(self, images, weights, bias):
        layouts = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(images, weights, (1, 1), "VALID", dimension_numbers=layouts) + bias

    def max_pool(self, images):
        # The gradient of `reduce_window` makes a whole step on the CPU 1.4 times as long.
        return self.pool_windows(images).max((2, 4))

    def second_derivative(self, function, points):
        def derivative(function):
            return lambda x: jax.jvp(function, [x], [jnp.ones_like(x)])[1]

        return derivative(derivative(function))(points)


def prepare(job: Job, device: str, tuned: bool) -> Call:
    jax.config.update("jax_platforms", device)
    jax.config.update("jax_enable_x64", job.parameters[0].dtype == np.float64)
    options = None
    if device == "cuda":
        jax.config.update("jax_default_matmul_precision", "highest")  # no TF32
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The other frameworks need memory too.
    elif tuned:
        # Every call waits for its result, so handing the work to another thread would only add latency.
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        os.environ["XLA_FLAGS"] = SMALL_LOOPS  # read when the first job starts the backend
        options = STEP_OPTIONS if job.trains else COMPILER_OPTIONS
    jit = partial(jax.jit, compiler_options=options)
    # As resident arguments the data are neither copied on each call nor folded at compile time.
    data = jax.device_put(job.data)
    both_passes = jax.value_and_grad(partial(job.loss, JaxOps()), range(len(job.parameters)))
    if job.trains:
        return stepping(job, both_passes, data, jit)
    function = jit(both_passes)
    parameters = job.parameters if device == "cpu" else jax.device_put(job.parameters)

    def call() -> list[np.ndarray]:
        loss, gradients = function(*parameters, *data)
        if device == "cuda":
            return [loss.block_until_ready(), *gradients]  # One executable's results are all ready together.
        return [np.asarray(result) for result in (loss, *gradients)]

    return call


def stepping(job: Job, both_passes: Callable, data: list[jax.Array], jit: Callable) -> Call:
    @partial(jit, donate_argnums=0)
    def step(state: list[jax.Array], *data: jax.Array) -> tuple[list[jax.Array], jax.Array]:
        loss, gradients = both_passes(*state[: len(job.parameters)], *data)
        return adam.next_state(state, gradients, jnp.sqrt), loss

    state = jax.device_put(adam.first_state(job.parameters))

    def call() -> float:
        nonlocal state
        state, loss = step(state, *data)
        return np.asarray(loss).item()

    return call
