"""The frameworks that can be timed.

Each has an adapter module, imported only in its own worker, that implements `Ops` and offers
`gradient(job, **options)`: a function from NumPy parameters to the loss and gradients in NumPy.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

Gradient = Callable[..., Sequence[np.ndarray]]
Call = Callable[[], object]


@dataclass(frozen=True)
class Framework:
    adapter: str
    options: dict[str, object] = field(default_factory=dict)
    skips: tuple[str, ...] = ()
    peer: bool = True


FRAMEWORKS = {
    "samediff": Framework("samediff", {"backend": "cpu"}, peer=False),
    "numpy": Framework("samediff", {"backend": "numpy"}, peer=False),
    "jax": Framework("jax", {"tuned": True}),
    "jax.default": Framework("jax", {"tuned": False}),
    "torch": Framework("torch", {"compiled": False}),
    # It would unroll the loop into a graph of some 50,000 ops.
    "torch.compile": Framework("torch", {"compiled": True}, skips=("ode",)),
    "pytensor": Framework("pytensor"),
}
OURS = "samediff"
PEERS = [name for name, framework in FRAMEWORKS.items() if framework.peer]
