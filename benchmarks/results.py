"""What a run measured, and its JSON file."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from benchmarks.frameworks import OURS, PEERS

WARM = f"{OURS}, warm"


@dataclass
class Result:
    """One job at one size. Times are in seconds and memory is in bytes, by framework."""

    job: str
    sizes: str  # "listed" or "drawn"
    size: str
    best: dict[str, float] = field(default_factory=dict)
    preparation: dict[str, float] = field(default_factory=dict)  # the first call, in the process that is timed
    first_call: dict[str, float] = field(default_factory=dict)  # in a new process, as are the next two
    peak: dict[str, int] = field(default_factory=dict)
    growth: dict[str, int] = field(default_factory=dict)
    overhead: dict[str, float] = field(default_factory=dict)  # by our method

    def fastest_peer(self) -> str | None:
        return min((name for name in PEERS if name in self.best), key=self.best.get, default=None)

    def speedup(self) -> float | None:
        """The fastest peer's time over ours, where both ran."""
        return self.ratio("best", self.fastest_peer(), OURS)

    def ratio(self, measure: str, above: str | None, below: str) -> float | None:
        values = getattr(self, measure)
        return values[above] / values[below] if above in values and below in values else None


@dataclass
class Run:
    machine: str
    versions: str
    device: str
    seed: int
    rounds: int
    results: list[Result] = field(default_factory=list)

    def by_sizes(self) -> dict[str, list[Result]]:
        groups: dict[str, list[Result]] = {}
        for result in self.results:
            groups.setdefault(result.sizes, []).append(result)
        return groups

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(msgspec.json.format(msgspec.json.encode(self)))

    @classmethod
    def load(cls, path: Path) -> "Run":
        return msgspec.json.decode(path.read_bytes(), type=cls)
