"""Turns LLVM IR into object files, and links those into this process."""

from __future__ import annotations

import ctypes
import hashlib
import itertools
import logging
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from samediff.compiler import cache as disk
from samediff.compiler.cpu.ir import Module
from samediff.compiler.cpu.support import support_module
from samediff.compiler.cpu.target import Target, host
from samediff.core import forks
from samediff.core.threads import all_in_parallel, in_background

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

_PIECE = 20_000  # characters of IR that repay compiling them on another thread
_LIBRARIES = 64  # for each engine
_idle_machines: dict[tuple[str, ...], list[Any]] = {}
# Any thread takes llvmlite's lock when it drops a plan.
forks.LOCKS.append(llvm.ffi.lib._lock._lock)


@cache
def _initialize(foreign: bool = False) -> None:
    (llvm.initialize_all_targets if foreign else llvm.initialize_native_target)()
    (llvm.initialize_all_asmprinters if foreign else llvm.initialize_native_asmprinter)()


def _emit(text: str, target: Target, as_object: bool) -> bytes:
    """Machine code, generated without llvmlite's global lock: this call has a context and a machine to itself."""
    _initialize(foreign=target.triple != host().triple)
    idle = _idle_machines.setdefault(target[:3], [])
    try:
        machine = idle.pop()
    except IndexError:
        settings = {"opt": 2, "reloc": "pic", "codemodel": "small"}
        machine = llvm.Target.from_triple(target.triple).create_target_machine(target.cpu, target.features, **settings)
    library = llvm.ffi.lib
    # Left to the cycle collector, the context might be freed before its module.
    with (
        llvm.create_context() as context,
        llvm.parse_assembly(text, context) as module,
        llvm.ffi.OutputString() as problem,
    ):
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        memory = library.LLVMPY_TargetMachineEmitToMemory._cfn(machine, module, as_object, problem)
        if not memory:
            raise RuntimeError(str(problem))
    code = ctypes.string_at(library.LLVMPY_GetBufferStart(memory), library.LLVMPY_GetBufferSize(memory))
    library.LLVMPY_DisposeMemoryBuffer(memory)
    idle.append(machine)
    return code


def assembly(text: str, target: Target) -> str:
    """The machine code for a module, as text."""
    with forks.COMPILING:
        return _emit(text, target, as_object=False).decode()


def object_files(module: Module, what: str) -> list[bytes]:
    """The machine code for a module. A large one is compiled in pieces, on as many threads as its target has."""
    start, pieces = time.perf_counter(), module.pieces(max(1, min(module.target.threads, module.size() // _PIECE)))
    code = dict.fromkeys(pieces, b"")

    def task(piece: str) -> bool:
        code[piece] = _emit(piece, module.target, as_object=True)
        return True

    all_in_parallel(task, pieces)
    _log.info("compiled %s in %.0f ms", what, 1000 * (time.perf_counter() - start))
    return list(code.values())


def key(subject: bytes) -> str:
    """The name in the cache for the code that is made from `subject` with these versions of everything."""
    # The code knows how Python and NumPy lay out their objects.
    versions = llvm.llvm_version_info, sys.version, np.__version__
    return hashlib.sha256(subject + disk.own_version() + repr(versions).encode()).hexdigest()


def immortal(value: Any) -> Any:
    """Keep `value` even while Python shuts down, when the pool's threads may still be using it."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


@lru_cache(maxsize=1)
def _engine(generation: int) -> Any:
    """An engine keeps some kilobytes of every library that it has linked, and lives as long as any of them does."""
    _initialize()
    return llvm.create_lljit_compiler(use_jit_link=sys.platform != "win32")


def _link(code: Iterable[bytes], imports: Mapping[str, int], exports: Iterable[str]) -> Any:
    builder = llvm.JITLibraryBuilder().add_current_process()
    for each in code:
        builder.add_object_img(each)
    for name, address in imports.items():
        builder.import_symbol(name, address)
    for name in exports:
        builder.export_symbol(name)
    number = next(_numbers)
    return builder.link(_engine(number // _LIBRARIES), f"library{number}")


@cache
def support() -> dict[str, int]:
    """The addresses of the functions that every plan shares."""
    functions = {name: getattr(ctypes.pythonapi, name) for name in _FROM_PYTHON}
    if sys.platform == "win32":
        functions["samediff_yield"] = ctypes.windll.kernel32.SwitchToThread
    else:
        functions["samediff_yield"] = ctypes.CDLL(None).sched_yield
    imports = {name: ctypes.cast(function, ctypes.c_void_p).value or 0 for name, function in functions.items()}
    name = _support_key()
    code = disk.read(name)
    if code is None:
        (code,) = object_files(support_module(host()), "the runtime")
        disk.write(name, code)
    library = immortal(_link([code], imports, _SUPPORT))
    return {name: library[name] for name in _SUPPORT}


@contextmanager
def preparing_support() -> Iterator[None]:
    """While the block runs, have another thread compile the shared functions if no process has yet."""
    missing = not support.cache_info().currsize and disk.read(_support_key()) is None
    helper = in_background(support) if missing else None
    yield
    if helper:
        helper()


def _support_key() -> str:
    return key(repr(host()).encode())


def load(code: Iterable[bytes]) -> Any:
    """A plan's library. `library["main"]` is the address of its function, valid while the library is held."""
    return _link(code, support(), ["main"])
