"""How the arrays of a call reach the device, and how its results come back."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from samediff.compiler.cuda.compile import Compiled
from samediff.compiler.cuda.running import Copy, Runner
from samediff.compiler.cuda.workspace import Workspace, download
from samediff.compiler.expressions import Buffer
from samediff.compiler.program import Node
from samediff.core.dtypes import Array
from samediff.core.sizes import Atom

_ALIGNMENT = 256
_PLACES = 16  # sets of addresses at which a frame reads and writes the caller's arrays, each by a graph of its own


class Frame:
    """Runs a plan on arrays like those of its first call.

    Each input is a fixed address on the device, or else comes with each call. Those from the host share one block
    of pinned memory and one copy. Those on the device are read where they lie, unless the frame is `staged`.
    """

    def __init__(
        self,
        compiled: Compiled,
        workspace: Workspace,
        inputs: Sequence[Any],
        sizes: Mapping[Atom, int],
        on_device: bool,
        staged: bool = False,
    ) -> None:
        """With `on_device`, the results stay there."""
        self._compiled, self._workspace, self._device = compiled, workspace, workspace.device
        self._on_device, self._staged = on_device, staged
        self._places: set[tuple[int, ...]] = set()
        self._runner = runner = Runner(compiled, workspace, sizes)
        given = list(zip(compiled.inputs, inputs, strict=True))
        runner.addresses.update((buffer, each) for buffer, each in given if isinstance(each, int))
        given = [(buffer, each) for buffer, each in given if not isinstance(each, int)]
        self._lying = [(n, buffer) for n, (buffer, each) in enumerate(given) if not isinstance(each, np.ndarray)]
        hosted = {n: (buffer, each.shape) for n, (buffer, each) in enumerate(given) if isinstance(each, np.ndarray)}
        views, upward = self._block("inputs", list(hosted.values()))
        self._staging = list(zip(hosted, views, strict=True))
        state = set(compiled.inputs[: compiled.state])
        self._written = [(n, view) for n, view in self._staging if hosted[n][0] in state and view.size]
        last = [Copy(view.ctypes.data, runner.addresses[hosted[n][0]], view.nbytes) for n, view in self._written]
        outputs = zip(compiled.outputs, compiled.results, strict=True)
        self._early = [(buffer, self._shape(node)) for buffer, node in outputs if buffer not in compiled.late]
        self._views: dict[Buffer, Array] = {}
        for direct in () if on_device else (True, False):
            part = [each for each in self._early if (each[0] in compiled.direct) == direct]
            views, copies = self._block(("outputs", direct), part, direct)
            self._views.update(zip((buffer for buffer, _ in part), views, strict=True))
            last += [Copy(source, target, size) for target, source, size in copies]
        if staged:
            lying = [(buffer, given[n][1].shape) for n, buffer in self._lying]
            self._block("staged", lying + self._early * on_device, pinned=False)
        runner.start(upward, last)

    def _shape(self, node: Node) -> tuple[int, ...]:
        return tuple(map(self._runner.value, node.shape))

    def _block(
        self, key: object, arrays: Sequence[tuple[Buffer, tuple[int, ...]]], direct: bool = False, pinned: bool = True
    ) -> tuple[list[Array], list[Copy]]:
        """Give buffers one block of memory. Returns their twins on the host, and the copy from those.

        Kernels reach `direct` ones on the host.
        """
        starts = [0]
        for buffer, shape in arrays:
            starts.append(starts[-1] + -(-math.prod(shape) * buffer.dtype.width() // _ALIGNMENT) * _ALIGNMENT)
        if not arrays:
            return [], []
        host = self._workspace.pinned(key, starts[-1] * pinned)
        base = host.ctypes.data if direct else self._workspace.memory(key, starts[-1])
        placed = list(zip(arrays, starts, strict=False))
        self._runner.addresses.update((buffer, base + start) for (buffer, _), start in placed)
        views = [np.ndarray(shape, buffer.dtype.numpy, host, start) for (buffer, shape), start in placed if pinned]
        return views, [Copy(base, host.ctypes.data, starts[-1])] if starts[-1] and not direct else []

    @property
    def restless(self) -> bool:
        """Whether the caller's arrays move so often that copying them beats making a graph for each place."""
        return len(self._places) > _PLACES

    def __call__(self, arrays: Sequence[Any]) -> list[Any]:
        """The results for the inputs that have no fixed address."""
        for number, view in self._staging:
            view[...] = arrays[number]
        made = self._point_at(arrays) if self._lying or self._on_device else {}
        try:
            self._runner.run()
            self._write_back(arrays)
        except BaseException:
            # Ctrl-C may come after the updates. If the run made none, this writes what was there.
            self._write_back(arrays)
            raise
        if not self._on_device and not self._compiled.late:
            return [self._views[buffer].copy() for buffer in self._compiled.outputs]
        if not self._staged and not self._compiled.late:
            return list(made.values())
        with self._device.lock:
            outputs = zip(self._compiled.outputs, self._compiled.results, strict=True)
            return [made[buffer] if buffer in made else self._result(buffer, node) for buffer, node in outputs]

    def _write_back(self, arrays: Sequence[Any]) -> None:
        """Update the stored values that live on the host, such as the random key."""
        for number, view in self._written:
            arrays[number][...] = view

    def _point_at(self, arrays: Sequence[Any]) -> dict[Buffer, Any]:
        """Make the plan read the caller's arrays on the device. Returns any new ones that it is to fill."""
        device, addresses = self._device, self._runner.addresses
        with device.lock:
            if self._staged:
                for number, buffer in self._lying:
                    if arrays[number].size:
                        device.copy(addresses[buffer], device.address(arrays[number]), arrays[number].nbytes)
                return {}
            made = {buffer: device.empty(shape, buffer.dtype.numpy) for buffer, shape in self._early if self._on_device}
            found = {buffer: device.address(arrays[number]) for number, buffer in self._lying}
            found.update(zip(made, map(device.address, made.values()), strict=True))
        addresses.update(found)
        self._places.add(tuple(found.values()))
        return made

    def _result(self, buffer: Buffer, node: Node) -> Any:
        device, address, shape = self._device, self._runner.addresses[buffer], self._shape(node)
        if buffer in self._views:
            return self._views[buffer].copy()
        if not self._on_device:
            return download(device, address, np.empty(shape, buffer.dtype.numpy))
        array = device.empty(shape, buffer.dtype.numpy)
        if array.size:
            device.copy(device.address(array), address, array.nbytes)
            device.wait()
        return array
