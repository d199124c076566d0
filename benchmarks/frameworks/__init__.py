"""The frameworks that can be timed.

Each has an adapter module, imported only in its own process, that implements `Ops` and offers
`prepare(job, device, **options)`. That gives the call to time, which takes no arguments and waits for its result:
the loss and the gradients or, if the job trains, the loss as a float. On the CPU the parameters and results of a
gradient job are NumPy arrays. On a GPU all arrays stay there, and the adapter's `fetch` brings one back.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from benchmarks.jobs import GRADIENT_JOBS

Call = Callable[[], Any]
DEVICES = ("cpu", "cuda")


@dataclass(frozen=True)
class Framework:
    adapter: str
    options: dict[str, object] = field(default_factory=dict)
    skips: tuple[str, ...] = ()
    peer: bool = True
    devices: tuple[str, ...] = DEVICES


OURS, UNKNOWN_BATCH = "samediff", "samediff.unknown"
FRAMEWORKS = {
    OURS: Framework("samediff", peer=False),
    UNKNOWN_BATCH: Framework("samediff", {"unknown_batch": True}, skips=tuple(GRADIENT_JOBS), peer=False),
    "jax": Framework("jax", {"tuned": True}),
    "jax.default": Framework("jax", {"tuned": False}, devices=("cpu",)),
    "torch": Framework("torch", {"compiled": False}),
    # It would unroll the first into some 50,000 ops, and it hands PyTorch's own LSTM back to eager mode.
    "torch.compile": Framework("torch", {"compiled": True}, skips=("ode", "lstm")),
    # It has no pooling, and Numba compiles no convolution of its.
    "pytensor": Framework("pytensor", skips=("lenet",), devices=("cpu",)),
    "numpy": Framework("samediff", {"backend": "numpy"}, peer=False, devices=("cpu",)),
    "autograd": Framework("autograd", peer=False, devices=("cpu",)),
}
PEERS = [name for name, framework in FRAMEWORKS.items() if framework.peer]
