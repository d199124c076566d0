"""Runs a job in JAX, under `jit`."""

import os
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.frameworks import Gradient
from benchmarks.jobs import Job
from benchmarks.ops import Ops

jax.config.update("jax_platforms", "cpu")
# Compiles a loop over small arrays into one kernel; by default XLA dispatches each op of each step.
SMALL_LOOPS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=65536"
# XLA's own fused reductions beat its calls to YNNPACK, and it leaves AVX-512 unused unless asked.
COMPILER_OPTIONS = {"xla_cpu_experimental_ynn_fusion_type": "", "xla_cpu_prefer_vector_width": 512}


class JaxOps(Ops):
    exp = staticmethod(jnp.exp)
    softplus = staticmethod(jax.nn.softplus)
    minimum = staticmethod(jnp.minimum)
    sum = staticmethod(jnp.sum)
    logsumexp = staticmethod(jax.nn.logsumexp)

    def std(self, x, axis):
        return jnp.std(x, axis, ddof=1)

    def squared_norm(self, x, axis):
        return jnp.sum(x**2, axis)

    def dot(self, x, y, axis):
        return jnp.sum(x * y, axis)

    def stack(self, *values):
        return jnp.stack(values)

    def scan(self, body, carries, sequences, length):
        return jax.lax.scan(partial(body, self), carries, sequences, length)


def gradient(job: Job, tuned: bool) -> Gradient:
    if tuned:
        # Every call waits for its result, so handing the work to another thread would only add latency.
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        os.environ["XLA_FLAGS"] = SMALL_LOOPS  # read when the first job starts the backend
    jax.config.update("jax_enable_x64", job.parameters[0].dtype == np.float64)
    # As resident arguments the data are neither copied on each call nor folded at compile time.
    data = jax.device_put(job.data)
    both_passes = jax.value_and_grad(partial(job.loss, JaxOps()), range(len(job.parameters)))
    function = jax.jit(both_passes, compiler_options=COMPILER_OPTIONS if tuned else None)

    def call(*parameters: np.ndarray) -> list[np.ndarray]:
        loss, gradients = function(*parameters, *data)
        return [np.asarray(result) for result in (loss, *gradients)]

    return call
