"""Damages a file: in its bytes, or in a few of its fields, which gets past the parser and the checksum."""

import collections
import contextlib
import copy
import math
import random

import numpy as np

from tests.formats.mutation.formats import FORMATS

INTEGERS = [0, 1, -1, 2, -2, 3, 7, 64, 127, 1000, 10**6, 2**31 - 1, -(2**31), 2**40, 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, 1e-40, 1e9, 1e30, math.inf, -math.inf, math.nan]


def mutant(name, seed):
    """A damaged file of a format. The same seed gives the same file."""
    kind, generator = FORMATS[name], random.Random(seed)
    while True:
        data, donor = (generator.choice(generator.choice(kind.samples()))() for _ in range(2))
        if not data or not donor:
            continue
        if seed % 8 == 0:
            return _with_other_bytes(data, generator)
        tree, grafts = kind.to_tree(data), _places(kind.to_tree(donor))
        for _ in range(generator.choice([1, 1, 1, 2, 3])):
            _change(_places(tree), grafts, generator)
        # Not every tree can be written: a field may be of the wrong type, or too large.
        with contextlib.suppress(TypeError, ValueError, LookupError, AttributeError, OverflowError):
            return kind.from_tree(tree)


def _with_other_bytes(data, generator):
    changed = bytearray(data)
    for _ in range(generator.randint(1, 3)):
        at = generator.randrange(len(changed) or 1)
        byte = bytes([generator.choice([0, 1, 2, 127, 128, 255, generator.randrange(256)])])
        changed[at : at + generator.choice([1] * 8 + [0, len(data)])] = byte
    return bytes(changed)


def _places(tree):
    """Each (container, key), by the last two names on its path, so that rare fields are hit as often as common."""
    found, stack = collections.defaultdict(list), [(tree, ())]
    while stack:
        holder, path = stack.pop()
        for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
            own = (*path, key if isinstance(holder, dict) else None)[-3:]
            found[own].append((holder, key))
            if isinstance(value, (dict, list)):
                stack.append((value, own))
    return found


def _change(places, grafts, generator):
    if not places:
        return
    (path,) = generator.choices(list(places), [math.sqrt(len(each)) for each in places.values()])
    holder, key = generator.choice(places[path])
    old, roll = holder[key], generator.random()
    if roll < 0.08:
        del holder[key]
    elif roll < 0.14 and isinstance(holder, list):
        holder.insert(key, copy.deepcopy(old))
    elif roll < 0.3 or isinstance(old, (dict, list, str)) or old is None:
        others, other = generator.choice(generator.choice([places, grafts]).get(path) or places[path])
        holder[key] = copy.deepcopy(others[other])
    else:
        holder[key] = _other_value(old, generator)


def _other_value(old, generator):
    if isinstance(old, bytes):
        # Often the integers of a tensor that gives axes or sizes.
        width = generator.choice([each for each in (1, 4, 8, 8) if len(old) % each == 0])
        return _other_value(np.frombuffer(old, f"i{width}"), generator).tobytes()
    if isinstance(old, np.ndarray):
        if not old.size or generator.random() < 0.2:
            return np.resize(old, generator.choice([0, 1, 2, old.size + 1, max(old.size - 1, 0)]))
        new, at = old.copy(), generator.randrange(old.size)
        new.flat[at] = _other_value(old.flat[at], generator)
        return new
    if isinstance(old, np.generic):
        with np.errstate(all="ignore"):
            return np.array(_other_value(old.item(), generator)).astype(old.dtype)[()]
    if isinstance(old, bool):
        return not old
    if isinstance(old, int):
        return generator.choice([generator.choice(INTEGERS), min(old + generator.choice([-2, -1, 1, 2]), 2**63 - 1)])
    return generator.choice(FLOATS)
