"""Files that are unusual, incomplete, damaged or absurd."""

import io
import tracemalloc

import numpy as np
import pytest

from samediff import SameDiff, SameDiffError
from tests.formats.helpers import saved
from tests.formats.java.recordings import EVERYTHING, FILES, assert_matches, recorded
from tests.formats.java.writer import CONSTANT, LOGIC, SEQUENCE, File, flat_array

MLP = FILES["models/mlp.fb"]


def refusal(data):
    """The message with which a file is refused, which must take little memory."""
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"^cannot load") as caught:
            SameDiff.fromFlatBuffers(data)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
    assert isinstance(caught.value, SameDiffError)
    return str(caught.value)


def test_a_stream_that_gives_a_little_at_a_time():
    class Trickle(io.RawIOBase):
        source = io.BytesIO(MLP)

        def read(self, count):
            return self.source.read(min(count, 5))

    outputs = recorded("mlp", "output")
    assert_matches(SameDiff.load(Trickle(), backend="numpy").output(recorded("mlp", "feed"), list(outputs)), outputs)


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float64"])
def test_fortran_order_small_and_large(dtype):
    file, arrays = File(), [np.arange(6 * size).reshape(2, 3, size).astype(dtype) for size in (1, 4000)]
    for array in arrays:
        file.variables[file.stored(array)][4] = flat_array(array, "F")
    for variable, array in zip(file.load().variables(), arrays, strict=True):
        np.testing.assert_array_equal(variable.getArr(), array, strict=True)


def test_placeholders_without_a_shape_or_with_a_value():
    file = File()
    file.node("matmul", file.placeholder("x", None), file.placeholder("w", None, value=np.eye(2) * 2), out="y")
    with pytest.raises(ValueError, match=r"rank of the input 'x'.*fromFlatFile"):
        file.load()
    sd = SameDiff.fromFlatFile(io.BytesIO(file.data()), backend="numpy", shapes={"x": ["batch", 2]})
    np.testing.assert_array_equal(sd.outputSingle({"x": [[1, 2]]}, "y"), [[2, 4]])
    with pytest.raises(KeyError, match="no input named 'z'"):
        SameDiff.fromFlatFile(io.BytesIO(file.data()), shapes={"z": []})
    with pytest.raises(TypeError, match="only for the files of Java"):
        SameDiff.fromFlatFile(io.BytesIO(saved(sd)), shapes={"x": [1, 2]})


def test_a_batch_fed_to_a_placeholder_that_java_declared_a_scalar():
    file = File()
    file.node("matmul", file.placeholder("x", []), np.eye(2))
    assert "shapes=" in refusal(file.data())


def test_the_items_of_a_sequence_become_constants():
    file = File()
    file.variables[file.stored(0.0, "items", SEQUENCE)][4] = None
    file.root[9] = [{0: "items", 1: [flat_array([1.0]), flat_array([2.0, 3.0])]}]
    assert {each.name(): each.getArr().tolist() for each in file.load().variables()} == {
        "items[0]": [1],
        "items[1]": [2, 3],
    }


def test_outdated_losses_and_values_that_only_give_sizes():
    file = File()
    shape = file.node("shape_of", file.placeholder("x", [-1, 2]), out="shape", dtype="int64")
    file.node("fill", shape, t=[2], out="twos")
    file.root[6] = ["gone", "twos"]
    sd = file.load()
    assert sd.getLossVariables() == ["twos"]
    assert_matches(
        sd.output({"x": np.ones((3, 2))}, "shape", "twos"), {"shape": np.array([3, 2]), "twos": np.full((3, 2), 2.0)}
    )


def test_a_long_chain_in_reverse_order():
    file, count = File(), 3000
    file.placeholder("x0", [])
    for number in reversed(range(count)):
        file.node("add_scalar", f"x{number}", out=f"x{number + 1}", family=10, scalar=1.0)
    assert file.load().outputSingle({"x0": 0}, f"x{count}") == count


def test_a_truncated_file_is_refused():
    for length in range(0, len(MLP) - 8, 1 if EVERYTHING else 37):
        with pytest.raises(ValueError, match=r"truncated|is empty|not a file that"):
            SameDiff.fromFlatBuffers(MLP[:length])


@pytest.mark.parametrize(
    "data", [bytes(100), b"\x08\0\0\0" + bytes(100), b"\x10\0\0\0" + b"\xff" * 100, b"PK\x03\x04" * 9]
)
def test_a_foreign_file_is_refused(data):
    assert "not a file that SameDiff.save wrote" in refusal(data)


@pytest.mark.parametrize(
    ("layout", "dtype", "message"),
    [
        ([2, 10**6, 10**6, 1, 1, 0, 1, 99], 6, "has 16 bytes, not 8000000000000"),
        ([2, 2**40, 2**40, 1, 1, 0, 1, 99], 6, "absurd shape"),
        ([3, 0, 2**40, 2**40, 1, 1, 1, 8, 1, 99], 6, "absurd shape"),
        ([1, -2, 1, 0, 1, 99], 6, "absurd shape"),
        ([10**9, 1, 1, 0, 1, 99], 6, "malformed"),
        ([], 6, "malformed"),
        ([1, 10**12, 1, 0, 1, 99], 50, "strings of an array lie outside"),
        ([1, 1, 1, 0, 1, 99], 50, "strings of an array lie outside"),
        ([1, 2, 1, 0, 1, 99], 15, "dtype with the code 15"),
    ],
)
def test_an_absurd_array_is_refused(layout, dtype, message):
    file = File()
    file.variables[file.stored(np.ones(2), "w")][4] |= {0: np.array(layout, np.int64), 2: np.int8(dtype)}
    assert "the variable 'w'" in refusal(file.data())
    assert message in refusal(file.data())


def test_one_array_declared_many_times_is_refused():
    file, shared = File(), flat_array(np.zeros(50_000))
    for _ in range(1000):
        file.variables[file.stored(0.0)][4] = shared
    assert "declares more contents than it holds" in refusal(file.data())


@pytest.mark.parametrize(
    ("kind", "numbers"),
    [("tile", [2**62, 2**62]), ("reshape", [-99, 2**62, 4]), ("eye", [2**40, 2**40]), ("onehot", [-1, 2**62])],
)
def test_absurd_settings_are_refused(kind, numbers):
    file = File()
    file.node(kind, *[np.ones((2, 2), np.int32)] * (kind != "eye"), i=numbers)
    assert f"{kind} node" in refusal(file.data())


def test_what_a_file_lacks_is_named():
    def lacking(change):
        file = File()
        file.node("neg", file.node("neg", file.stored(1.0, "w"), out="a"), out="b")
        change(file)
        return refusal(file.data())

    assert "'w': the file lacks its value" in lacking(lambda file: file.variables["w"].pop(4))
    assert "nothing defines the value 'a'" in lacking(lambda file: file.nodes[0].update({15: []}))
    assert "not among its variables" in lacking(lambda file: file.nodes[0].update({6: [{0: np.int32(77)}]}))
    assert "its own result" in lacking(lambda file: file.nodes[0].update({6: [file.variables["b"][0]]}))
    assert "no name or number of its own" in lacking(lambda file: file.variables["a"].update({1: "b"}))
    assert "absurd shape" in lacking(lambda file: file.placeholder("x", [-5]))
    assert "belongs to no loop" in lacking(lambda file: file.node("neg", file.node("exit", "b", family=LOGIC)))


def test_no_op_takes_strings():
    file = File()
    text = file.variables[file.stored(np.zeros(1), "text", CONSTANT)]
    text[4] |= {1: np.frombuffer(np.array([0, 2], "<i8").tobytes() + b"hi", np.uint8), 2: np.int8(50)}
    assert file.load().outputSingle({}, "text").tolist() == ["hi"]
    file.node("cast", "text", i=[6])
    assert "'text' holds strings" in refusal(file.data())
