"""Turns CUDA source into machine code by way of the disk cache. This needs no GPU."""

from __future__ import annotations

import hashlib
import importlib
import logging
import time
from typing import Any

from samediff.compiler import cache as disk
from samediff.compiler.cuda.errors import DeviceError

_log = logging.getLogger("samediff.compiler")
# Without contraction, a value that two kernels both work out has the same bits in each. Products ask for `fma`.
_OPTIONS = ("--std=c++17", "--fmad=false", "--disable-warnings")


def _bindings() -> Any:
    return importlib.import_module("cuda.bindings.nvrtc")


def _result(answer: tuple[Any, ...]) -> Any:
    if answer[0] != _bindings().nvrtcResult.NVRTC_SUCCESS:
        raise DeviceError(f"NVRTC failed with {answer[0].name}")
    return answer[1:]


def version() -> tuple[int, int]:
    """NVRTC's version."""
    major, minor = _result(_bindings().nvrtcVersion())
    return major, minor


def machine_code(source: str, architecture: int) -> bytes:
    """A cubin for a compute capability such as 90. Unlike PTX, it runs on any driver of the same major version."""
    options = [each.encode() for each in (f"--gpu-architecture=sm_{architecture}", *_OPTIONS)]
    key = hashlib.sha256(f"{version()} {options}\n{source}".encode()).hexdigest()
    code = disk.read(key)
    if code is None:
        start = time.perf_counter()
        code = _compiled(source, options)
        disk.write(key, code)
        _log.info("compiled a plan in %.0f ms", 1000 * (time.perf_counter() - start))
    return code


def _compiled(source: str, options: list[bytes]) -> bytes:
    nvrtc = _bindings()
    (program,) = _result(nvrtc.nvrtcCreateProgram(source.encode(), b"plan.cu", 0, [], []))
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = bytearray(*_result(nvrtc.nvrtcGetProgramLogSize(program)))
            _result(nvrtc.nvrtcGetProgramLog(program, log))
            raise DeviceError(f"NVRTC failed with {status.name}: {log[:-1].decode()}")
        code = bytearray(*_result(nvrtc.nvrtcGetCUBINSize(program)))
        _result(nvrtc.nvrtcGetCUBIN(program, code))
        return bytes(code)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
