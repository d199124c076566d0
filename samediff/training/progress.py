"""The progress bar."""

from __future__ import annotations

import sys
import time
from typing import Any

_INTERVAL = 0.1  # seconds between redraws


def watched() -> bool:
    """Whether a terminal or a notebook would show a bar."""
    return "ipykernel" in sys.modules or bool(getattr(sys.stderr, "isatty", bool)())


class Progress:
    """One bar over all the steps of a call, with the epoch and its running loss."""

    def __init__(self, epochs: int, steps: int | None) -> None:
        from tqdm import auto

        self._bar: Any = auto.tqdm(total=steps and epochs * steps, unit="step", dynamic_ncols=True, mininterval=0)
        self._epochs, self._steps, self._drawn = epochs, 0, 0.0
        self._last = (0, 0.0)

    def advance(self, steps: int, epoch: int, loss: float) -> None:
        """Note more steps, of the epoch with that number from 0."""
        self._steps += steps
        self._last = epoch, loss
        if time.monotonic() - self._drawn >= _INTERVAL:
            self._draw()

    def _draw(self) -> None:
        self._bar.set_description_str(f"epoch {self._last[0] + 1}/{self._epochs}", refresh=False)
        self._bar.set_postfix_str(f"loss={self._last[1]:.4g}", refresh=False)
        self._bar.update(self._steps - self._bar.n)
        self._drawn = time.monotonic()

    def close(self) -> None:
        """Draw the bar as it ends."""
        if self._steps:
            self._draw()
        self._bar.close()
