"""The processor time that Linux's control groups allow this process, as in a container or a systemd slice."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

PROCESS = Path("/proc/self")
# By the type of the file system: the controller that `cgroup` lists, and the files that hold the quota and its period.
_VERSIONS = {"cgroup": ("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]), "cgroup2": ("", ["cpu.max"])}


@functools.cache
def quota_cores() -> int | None:
    """The tightest quota of the process's group and of those above it, in whole cores. None if there is none."""
    found = []
    with contextlib.suppress(OSError, ValueError):
        for folder, names in _groups():
            # A group without a quota has no such file, or says "max" or -1.
            with contextlib.suppress(OSError, ValueError):
                quota, period = (int(word) for name in names for word in (folder / name).read_text().split())
                found += [math.ceil(quota / period)] if quota > 0 else []
    return min(found, default=None)


def _groups() -> Iterator[tuple[Path, list[str]]]:
    """The folder of each of those groups that is mounted, with the names of its files."""
    entries = [line.split(":", 2) for line in _lines("cgroup")]
    paths = {name: PurePosixPath(path) for _, controllers, path in entries for name in controllers.split(",")}
    for line in _lines("mountinfo"):
        mount, _, system = line.partition(" - ")
        controller, names = _VERSIONS.get(system.partition(" ")[0], (None, []))
        if controller not in paths or (controller and controller not in system.split()[-1].split(",")):
            continue
        # A container may have only its own part of the tree mounted.
        root, point = mount.split()[3:5]
        path = paths[controller]
        below = path.relative_to(root) if path.is_relative_to(root) else PurePosixPath()
        yield from ((Path(point, each), names) for each in (below, *below.parents))


def _lines(name: str) -> list[str]:
    return os.fsdecode((PROCESS / name).read_bytes()).splitlines()
