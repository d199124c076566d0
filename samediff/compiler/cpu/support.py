"""Generates the native code that every plan shares: entry from Python, calls back into it, and the thread pool."""

from __future__ import annotations

import ctypes
from enum import IntEnum, auto

from samediff.compiler.cpu.ir import NULL, Function, Integer, Module, Value, as_value, literal
from samediff.compiler.cpu.layout import Word
from samediff.compiler.cpu.target import Target

LINE = 16  # words that keep what two threads write apart
_SPINS = 256  # between offers of the core to other threads
_ROUNDS = 64  # of spinning before an idle worker sleeps: a few tenths of a millisecond

# NumPy's PyArrayObject, in words after Python's own header.
_HEADER = object.__basicsize__ // ctypes.sizeof(ctypes.c_void_p)
_TYPE, _DATA, _RANK, _SIZES, _DTYPE, _FLAGS = (_HEADER + offset for offset in (-1, 0, 1, 2, 5, 6))
_LENGTH, _ITEMS = _HEADER, _HEADER + 1  # of a list
_CONTIGUOUS_AND_ALIGNED = 0x101


class Seat(IntEnum):
    """The words of a worker's line in the pool. Line 0 has one word: whether some call is using the pool."""

    JOB = 0  # posted by the caller, and taken by whoever runs that share
    ASLEEP = auto()
    LOCK = auto()  # held; releasing it wakes the worker
    SHARE = auto()


class _Job(IntEnum):
    FRAME = 0
    TABLE = auto()
    COUNT = auto()
    ROWS = auto()
    BLOCK = auto()
    GRAIN = auto()
    SHARES = auto()
    PENDING = LINE


def support_module(target: Target) -> Module:
    """The module, which exports `samediff_` followed by `enter`, `python`, `nests`, `blocks` and `worker`."""
    module = Module(target)
    nests = module.define(_nests(module), "samediff_nests")
    share = module.define(_share(module, nests))
    module.define(_blocks(module, share, target), "samediff_blocks")
    module.define(_worker(module, share, target), "samediff_worker")
    module.define(_python(module), "samediff_python")
    module.define(_enter(module), "samediff_enter")
    return module


def _word(function: Function, pointer: Value, index: Integer, kind: str = "i64") -> Value:
    return function.load(function.at(pointer, index), kind)


def _atomic(function: Function, operation: str, pointer: Value, value: Integer) -> Value:
    return function.effect(f"atomicrmw {operation} {pointer}, {as_value(value)} seq_cst", as_value(value).kind)


def _peek(function: Function, pointer: Value, kind: str = "i64") -> Value:
    return function.effect(f"load atomic {kind}, {pointer} seq_cst, align 8", kind)


def _nests(module: Module) -> Function:
    """`(frame, table, count, begin, end, share, later)`: run the nests of a table on one block."""
    function = Function(module, "void", "ptr", "ptr", *["i64"] * 5)
    frame, table, count, *block = function.parameters

    def run(number: Integer, _: object) -> None:
        entry = function.at(table, function.multiply(number, 2))
        function.invoke(function.load(entry, "ptr"), "void", frame, _word(function, entry, 1, "ptr"), *block)

    function.loop(0, count, 1, run)
    return function


def _share(module: Module, nests: Value) -> Function:
    """`(job, share)`: run the blocks of one share. An empty share has one empty block, to start its totals."""
    function = Function(module, "void", "ptr", "i64")
    job, share = function.parameters
    frame, table = (_word(function, job, word, "ptr") for word in (_Job.FRAME, _Job.TABLE))
    count, rows, block, grain, shares = (_word(function, job, word) for word in range(_Job.COUNT, _Job.SHARES + 1))
    grains = function.binary("udiv", function.add(rows, function.add(grain, -1)), grain)

    def boundary(number: Integer) -> Value:
        whole = function.binary("udiv", function.multiply(grains, number), shares)
        return as_value(function.extreme("min", function.multiply(whole, grain), rows))

    stop = boundary(function.add(share, 1))

    def run(carried: list[Value]) -> tuple[list[Value], Value]:
        begin, later = carried
        end = as_value(function.extreme("min", function.add(begin, block), stop))
        function.invoke(nests, "void", frame, table, count, begin, end, share, later)
        return [end, literal(1)], function.compare("slt", end, stop)

    function.repeat([boundary(share), literal(0)], run)
    return function


def _spin(function: Function, pointer: Value, relation: str, rounds: int, target: Target) -> None:
    """Wait while the word at `pointer` is `relation` 0, for at most `rounds`."""

    def spin(carried: list[Value]) -> tuple[list[Value], Value]:
        count = function.binary("add", carried[0], 1)
        if target.is_x86:
            function.call("llvm.x86.sse2.pause", "void", 1)
        with function.when(function.compare("eq", function.binary("and", count, _SPINS - 1), 0)):
            function.call("samediff_yield", "i32", 1)
        waiting = function.compare(relation, _peek(function, pointer), 0)
        return [count], function.binary("and", waiting, function.compare("slt", count, rounds * _SPINS))

    function.repeat([literal(0)], spin, function.compare(relation, _peek(function, pointer), 0))


def _take(function: Function, seat: Value, share: Value) -> None:
    """Run the share that is posted at a seat, unless another thread has taken it."""
    with function.when(function.compare("ne", _peek(function, seat, "ptr"), NULL)):
        job = _atomic(function, "xchg", seat, NULL)
        with function.when(function.compare("ne", job, NULL)):
            function.invoke(share, "void", job, _word(function, seat, Seat.SHARE))
            _atomic(function, "sub", function.at(job, _Job.PENDING), 1)


def _blocks(module: Module, share: Value, target: Target) -> Function:
    """`(frame, table, count, rows, block, grain, shares)`: run a blocked kernel.

    The shares are the same whichever threads run them, so results repeat. The caller takes any share that
    its worker has not begun, so a worker that is asleep, preempted or lost in a fork holds up nothing.
    """
    function = Function(module, "void", "ptr", "ptr", *["i64"] * 5)
    job = function.effect(f"alloca i64, i64 {2 * LINE}, align 64", "ptr")
    for word, value in enumerate(function.parameters):
        function.store(function.at(job, word), value)
    shares, pool = function.parameters[_Job.SHARES], _word(function, function.parameters[0], Word.POOL, "ptr")
    pending = function.at(job, _Job.PENDING)

    def seat(number: Integer) -> Value:
        return function.at(pool, function.multiply(number, LINE))

    def post(number: Integer, _: object) -> None:
        _atomic(function, "xchg", seat(number), job)
        asleep = function.at(seat(number), Seat.ASLEEP)
        with function.when(function.compare("ne", _peek(function, asleep), 0)):  # noqa: SIM117
            with function.when(function.compare("ne", _atomic(function, "xchg", asleep, 0), 0)):
                function.call("PyThread_release_lock", "void", 1, _word(function, seat(number), Seat.LOCK, "ptr"))

    with function.when(function.compare("sgt", shares, 1)):  # noqa: SIM117
        with function.when(function.compare("eq", _atomic(function, "xchg", pool, 1), 0)):
            function.store(pending, function.add(shares, -1))
            function.loop(1, shares, 1, post)
            function.invoke(share, "void", job, 0)
            function.loop(1, shares, 1, lambda number, _: _take(function, seat(number), share))
            _spin(function, pending, "ne", 1 << 50, target)
            _atomic(function, "xchg", pool, 0)
            function.leave()

    def alone(number: Integer, _: object) -> None:
        function.invoke(share, "void", job, number)

    function.loop(0, shares, 1, alone)
    return function


def _worker(module: Module, share: Value, target: Target) -> Function:
    """`(seat)`: a thread of the pool. It never touches Python."""
    function = Function(module, "void", "ptr")
    (seat,) = function.parameters
    asleep = function.at(seat, Seat.ASLEEP)

    def serve(_: list[Value]) -> tuple[list[Value], Value]:
        _spin(function, seat, "eq", _ROUNDS, target)
        with function.when(function.compare("eq", _peek(function, seat), 0)):
            _atomic(function, "xchg", asleep, 1)
            # If a job came meanwhile, stay awake, unless its caller is already releasing the lock.
            stays = function.repeat(
                [literal(0)],
                lambda _: ([_atomic(function, "xchg", asleep, 0)], literal(0, "i1")),
                function.compare("ne", _peek(function, seat), 0),
            )
            with function.when(function.compare("eq", stays[0], 0)):
                lock = _word(function, seat, Seat.LOCK, "ptr")
                function.call("PyThread_acquire_lock", "i32", 1, lock, literal(1, "i32"))
        _take(function, seat, share)
        return [], literal(1, "i1")

    function.repeat([], serve)
    return function


def _release_gil(function: Function, frame: Value) -> None:
    with function.when(function.compare("ne", _word(function, frame, Word.RELEASE), 0)):
        function.store(function.at(frame, Word.THREAD), function.call("PyEval_SaveThread", "ptr", 1))


def _take_gil(function: Function, frame: Value) -> None:
    with function.when(function.compare("ne", _word(function, frame, Word.RELEASE), 0)):
        function.call("PyEval_RestoreThread", "void", 1, _word(function, frame, Word.THREAD, "ptr"))


def _python(module: Module) -> Function:
    """`(frame, number)`: call the frame's callback. Returns 1 if that raised."""
    function = Function(module, "i64", "ptr", "i64")
    frame, number = function.parameters
    _take_gil(function, frame)
    argument = function.call("PyLong_FromLongLong", "ptr", 1, number)
    result = function.call("PyObject_CallOneArg", "ptr", 1, _word(function, frame, Word.CALLBACK, "ptr"), argument)
    for value in (argument, result):
        function.call("Py_DecRef", "void", 1, value)
    _release_gil(function, frame)
    function.leave(function.convert("zext", function.compare("eq", result, NULL), "i64"))
    return function


def _enter(module: Module) -> Function:
    """A built-in function of Python, bound to a frame, whose argument is the list of the inputs.

    It returns the list of the outputs, or None at once if an input is not just as the frame expects.
    """
    function = Function(module, "ptr", "ptr", "ptr")
    holder, inputs = function.parameters
    frame = _word(function, holder, _DATA, "ptr")
    count, arrays = _word(function, inputs, _LENGTH), _word(function, inputs, _ITEMS, "ptr")

    def refuse_if(relation: str, first: Value, second: Integer) -> None:
        with function.when(function.compare(relation, first, second)):
            function.leave(function.call("Py_NewRef", "ptr", 1, _word(function, frame, Word.NONE, "ptr")))

    def fail_if(condition: Value) -> None:
        with function.when(condition):
            function.call("Py_DecRef", "void", 1, results)
            function.leave(NULL)

    def check(number: Integer, carried: list[Value]) -> list[Value]:
        array, (expected,) = _word(function, arrays, number, "ptr"), carried
        refuse_if("ne", _word(function, array, _TYPE), _word(function, holder, _TYPE))
        refuse_if("ne", _word(function, array, _DTYPE), function.load(expected))
        flags = function.binary("and", _word(function, array, _FLAGS, "i32"), _CONTIGUOUS_AND_ALIGNED)
        refuse_if("ne", flags, _CONTIGUOUS_AND_ALIGNED)
        rank = function.convert("sext", _word(function, array, _RANK, "i32"), "i64")
        refuse_if("ne", rank, _word(function, expected, 1))
        sizes, wanted = _word(function, array, _SIZES, "ptr"), function.at(expected, 2)
        function.loop(
            0, rank, 1, lambda at, _: refuse_if("ne", _word(function, sizes, at), _word(function, wanted, at))
        )
        return [function.at(wanted, rank)]

    def point(number: Integer, array: Value) -> None:
        function.store(function.at(frame, function.add(number, Word.FIRST_ARRAY)), _word(function, array, _DATA))

    def make(number: Integer, _: object) -> None:
        maker = _word(function, _word(function, frame, Word.MAKERS, "ptr"), number, "ptr")
        array = function.call("PyObject_CallNoArgs", "ptr", 1, maker)
        fail_if(function.compare("eq", array, NULL))
        function.store(function.at(_word(function, results, _ITEMS, "ptr"), number), array)
        point(function.add(number, count), array)

    refuse_if("ne", count, _word(function, frame, Word.CHECKED))
    function.loop(0, count, 1, check, [_word(function, frame, Word.EXPECTED, "ptr")])
    function.loop(0, count, 1, lambda number, _: point(number, _word(function, arrays, number, "ptr")))
    made = function.binary("sub", _word(function, frame, Word.ARRAYS), count)
    results = function.call("PyList_New", "ptr", 1, made)
    fail_if(function.compare("eq", results, NULL))
    function.loop(0, made, 1, make)
    _release_gil(function, frame)
    status = function.invoke(_word(function, frame, Word.MAIN, "ptr"), "i64", frame)
    _take_gil(function, frame)
    fail_if(function.compare("ne", status, 0))
    function.leave(results)
    return function
