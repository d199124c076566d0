"""One function for each subcommand. Its docstring is its help."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from samediff.command.files import open_model, read_arrays, write_arrays
from samediff.core.dtypes import Array
from samediff.core.errors import ArgumentError, UnknownNameError
from samediff.core.shapes import shape_text, substitute_shape
from samediff.core.sizes import unknowns
from samediff.drawing.text import visible
from samediff.samediff import SameDiff


def summary(options: Namespace) -> None:
    """Print the model's variables and ops."""
    print(open_model(options.model).summary())


def render(options: Namespace) -> None:
    """Draw the model."""
    view = {"depth": options.depth, "around": options.around, "radius": options.radius, "fold": not options.no_fold}
    open_model(options.model).render(options.output, options.gradients, **view)


def run(options: Namespace) -> None:
    """Compute the model's outputs from arrays in a file."""
    if options.output:
        _refuse_overwriting(options.output, options.model)
    sd = open_model(options.model, options.backend)
    feed = read_arrays(options.inputs, sd) if options.inputs else {}
    if options.seed is not None:
        sd.setSeed(options.seed)
    outputs, wanted = sd.graph.chosen_outputs(options.select), () if options.gradients else None
    results, gradients = sd.calculateGradientsAndOutputs(feed, outputs, wanted, options.training)
    results |= {f"{name}-grad": array for name, array in gradients.items()}
    if options.output:
        write_arrays(options.output, results)
        return
    for name, array in results.items():
        print(f"{visible(name)}: {array.dtype} {shape_text(array.shape)}\n{array}")


def convert(options: Namespace) -> None:
    """Write the model in another format."""
    suffix = Path(options.output).suffix.lower()
    if suffix not in (".samediff", ".onnx"):
        raise ArgumentError(f"cannot tell the format of {options.output!r}; end it with .samediff or .onnx")
    sd = open_model(options.model)
    if suffix == ".onnx":
        sd.exportOnnx(options.output, *options.select)
        return
    if options.select:
        sd.setOutputs(options.select)
    sd.save(options.output)


def profile(options: Namespace) -> None:
    """Print the time and memory of each op."""
    if options.inputs and options.size:
        raise ArgumentError("--size is for inputs that are made up; those of -i have their own")
    sd = open_model(options.model, options.backend)
    feed = read_arrays(options.inputs, sd) if options.inputs else _made_up(sd, dict(options.size))
    request = {name: getattr(options, name) for name in ("gradients", "step", "training", "runs")}
    found = sd.profile(feed, *options.select, **request)
    if feed and not options.inputs:
        print("Made-up inputs:", visible(", ".join(_with_size_names(sd, *each) for each in feed.items())))
    print(found.table(options.by, options.limit))
    if options.kernels:
        print(f"\n{found.kernels()}")
    if options.picture:
        found.render(options.picture)
    if options.trace:
        _refuse_overwriting(options.trace, options.model)
        found.saveTrace(options.trace)


def _refuse_overwriting(target: str, model: str) -> None:
    if Path(target).resolve() == Path(model).resolve():
        raise ArgumentError(f"writing {target!r} would destroy the model")


def _with_size_names(sd: SameDiff, name: str, array: Array) -> str:
    """Such as `x (batch=1, 4)`, which shows what `--size` can set."""
    pairs = zip(sd.graph.find(name).getShape(), array.shape, strict=True)
    return f"{name} ({', '.join(f'{size}' if declared == size else f'{declared}={size}' for declared, size in pairs)})"


def _made_up(sd: SameDiff, given: Mapping[str, int]) -> dict[str, Array]:
    """Arrays for the placeholders that have none: floats between 0 and 1, and zeros, which are sure to be indices."""
    needed, generator = [each for each in sd.placeHolders() if not each.cell], np.random.default_rng(0)
    atoms = {str(atom): atom for each in needed for size in each.getShape() for atom in unknowns(size)}
    for name in given.keys() - atoms.keys():
        raise UnknownNameError.among("unknown size", name, atoms)
    sizes = {atom: given.get(name, 1) for name, atom in atoms.items()}
    feed = {}
    for each in needed:
        shape, dtype = tuple(map(int, substitute_shape(each.getShape(), sizes))), each.dataType()
        feed[each.label] = (generator.random(shape) if dtype.is_float else np.zeros(shape)).astype(dtype.numpy)
    return feed
