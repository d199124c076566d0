"""The table: a module for each namespace, with a row for each of its ops."""

import inspect
from importlib import import_module

from benchmarks.catalogue.table import Row
from samediff import SameDiff
from samediff.ops.base import SDBaseOps
from samediff.ops.namespace import Namespace

_graph = SameDiff.create()
NAMESPACES = {"sd": SDBaseOps} | {
    name: type(value) for name, value in inspect.getmembers(_graph) if isinstance(value, Namespace) and name != "sd"
}
ROWS: dict[str, Row] = {}
for _namespace in NAMESPACES:
    for _row in import_module(f"{__name__}.{_namespace}").ROWS:
        if ROWS.setdefault(_row.name, _row) is not _row:
            raise ValueError(f"two rows are named {_row.name}; give one a variant")


def uncovered() -> list[str]:
    """The ops that have no row, under any of their names. `print` only writes text, so it needs none."""
    methods = {
        f"{prefix}.{name}": method
        for prefix, namespace in NAMESPACES.items()
        for name, method in inspect.getmembers(namespace, inspect.isfunction)
        if not name.startswith("_") and name != "print"
    }
    covered = {methods.get(row.op) for row in ROWS.values()}
    return [name for name, method in methods.items() if method not in covered]
