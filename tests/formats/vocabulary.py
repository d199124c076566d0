"""Every name that a file can hold, with the names inside it."""

import dataclasses
import inspect

import samediff
from samediff.formats.saved import names
from samediff.ops.primitives.elementwise import BY_NAME

_SETTINGS = ("Condition", "Geometry")  # not exported, but among the settings of ops


def _fields(kind):
    return list(getattr(kind, "_fields", None) or [field.name for field in dataclasses.fields(kind)])


def vocabulary():
    """For `"method math.add"` its parameters, for a primitive or config its fields, for an enumeration its members."""
    methods, found = names.Methods(), {}
    for name, (namespace, definition) in methods.table.items():
        # An op that has a public method is written under that.
        if names.in_library(namespace) and (":" not in name or definition.formula.__name__.startswith("_")):
            found[f"method {name}"] = list(inspect.signature(definition.formula).parameters)[1:]
    found |= {f"class {name}": [] for name in names.op_classes()}
    found |= {f"primitive {name}": [] for name in BY_NAME}
    found |= {f"primitive {name}": _fields(kind) for name, kind in names.primitives().items()}
    found |= {f"error {name}": [] for name in names.error_types()}
    found |= {f"enum {name}": list(kind.__members__) for name, kind in names.enumerations().items()}
    records = {name: kind for name, kind in names.records().items() if name in _SETTINGS or hasattr(samediff, name)}
    return found | {f"record {name}": _fields(kind) for name, kind in records.items()}
