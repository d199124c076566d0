"""Turns LLVM IR into code in this process, by way of the disk cache."""

from __future__ import annotations

import ctypes
import hashlib
import itertools
import logging
import sys
import time
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from samediff.compiler import cache as disk
from samediff.compiler.cpu.support import support_module
from samediff.compiler.cpu.target import Target, host

_log = logging.getLogger("samediff.compiler")
_numbers = itertools.count()
_SUPPORT = [f"samediff_{name}" for name in ("enter", "python", "nests", "blocks", "worker")]
_FROM_PYTHON = (
    "Py_DecRef",
    "Py_NewRef",
    "PyList_New",
    "PyObject_CallNoArgs",
    "PyEval_RestoreThread",
    "PyEval_SaveThread",
    "PyLong_FromLongLong",
    "PyObject_CallOneArg",
    "PyThread_acquire_lock",
    "PyThread_release_lock",
)


@cache
def _machine(target: Target) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=2, reloc="pic", codemodel="small"
    )


def _parsed(text: str, target: Target) -> Any:
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = target.triple, str(_machine(target).target_data)
    return module


def assembly(text: str, target: Target) -> str:
    """The machine code for a module, as text."""
    return str(_machine(target).emit_assembly(_parsed(text, target)))


def _object_code(text: str, target: Target, what: str) -> bytes:
    key = hashlib.sha256(f"{llvm.llvm_version_info} {target}\n{text}".encode()).hexdigest()
    code = disk.read(key)
    if code is None:
        start = time.perf_counter()
        code = bytes(_machine(target).emit_object(_parsed(text, target)))
        disk.write(key, code)
        _log.info("compiled %s in %.0f ms", what, 1000 * (time.perf_counter() - start))
    return code


def immortal(value: Any) -> Any:
    """Keep `value` even while Python shuts down, when the pool's threads may still be using it."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


@cache
def _engine() -> Any:
    _machine(host())
    engine = llvm.create_lljit_compiler(use_jit_link=sys.platform != "win32")
    return immortal(engine)


def _link(code: bytes, imports: Mapping[str, int], exports: Iterable[str]) -> Any:
    builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name, address in imports.items():
        builder.import_symbol(name, address)
    for name in exports:
        builder.export_symbol(name)
    return builder.link(_engine(), f"library{next(_numbers)}")


@cache
def support() -> dict[str, int]:
    """The addresses of the functions that every plan shares."""
    functions = {name: getattr(ctypes.pythonapi, name) for name in _FROM_PYTHON}
    if sys.platform == "win32":
        functions["samediff_yield"] = ctypes.windll.kernel32.SwitchToThread
    else:
        functions["samediff_yield"] = ctypes.CDLL(None).sched_yield
    imports = {name: ctypes.cast(function, ctypes.c_void_p).value or 0 for name, function in functions.items()}
    library = immortal(_link(_object_code(support_module(host()).text(), host(), "the runtime"), imports, _SUPPORT))
    return {name: library[name] for name in _SUPPORT}


def load(text: str, target: Target) -> Any:
    """A plan's library. `library["main"]` is the address of its function, valid while the library is held."""
    return _link(_object_code(text, target, "a plan"), support(), ["main"])
