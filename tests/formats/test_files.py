"""The file itself: its layout, how it is written, and what is refused."""

import errno
import gzip
import io
import os
import pickle
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy

from samediff import ArgumentError, DataType, FileError, FormatError, GraphError, SameDiff, SameDiffError
from samediff.formats.saved import container
from tests.formats import everything
from tests.formats.helpers import loaded, round_trip, saved

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.fixture
def model():
    sd = SameDiff.create("numpy", seed=0)
    sd.var("w", np.arange(6.0).reshape(2, 3)).sum().rename("y")
    return sd


def test_safetensors_reads_each_weight_by_its_name(tmp_path):
    sd, names = SameDiff.create("numpy"), ["a/b", "x<y", '"\\\n\0', "权重🙂"]
    for dtype in set(DataType) - {DataType.UTF8}:
        sd.constant(dtype.name, np.arange(3).astype(dtype.numpy))
    for name, shape in zip(names, [(), (0, 2), (2, 1), (5000,)], strict=True):
        sd.var(name, np.ones(shape))
    sd.save(tmp_path / "model")
    with safetensors.safe_open(tmp_path / "model", "np") as file:
        assert file.metadata()["samediff_format"] == "1"
        for variable in sd.variables():
            np.testing.assert_array_equal(file.get_tensor(variable.name()), variable.getArr(), strict=True)
    for copy, variable in zip(round_trip(sd).variables(), sd.variables(), strict=True):
        np.testing.assert_array_equal(copy.getArr(), variable.getArr(), strict=True)


def test_names_that_the_layout_cannot_take():
    sd, names = SameDiff.create("numpy"), ["__metadata__", "__samediff__/graph", "__samediff__/0", "\udc80"]
    for number, name in enumerate(names):
        sd.constant(name, number)
    assert [int(round_trip(sd).getArrForVarName(name)) for name in names] == [0, 1, 2, 3]
    safetensors.numpy.load(saved(sd))


def test_an_empty_graph():
    assert round_trip(SameDiff.create("numpy")).variables() == []


def test_the_file_holds_no_path():
    data = saved(everything.build())
    assert b"everything.py" in data
    assert Path(__file__).parent.name.encode() + b"/" not in data


def test_paths_streams_and_backends(model, tmp_path):
    model.save(str(tmp_path / "a"))
    assert SameDiff.load(tmp_path / "a", backend="cpu").backend == "cpu"
    with gzip.open(tmp_path / "b", "wb") as stream:
        model.save(stream)
        model.save(stream)
    with gzip.open(tmp_path / "b") as stream:
        assert [SameDiff.load(stream, backend="numpy").outputSingle({}, "y") for _ in range(2)] == [15, 15]
    with pytest.raises(GraphError, match="no backend"):
        SameDiff.load(tmp_path / "a", backend="abacus")
    for wrong in (io.StringIO(), 3, None, stream):
        for call in (model.save, SameDiff.load):
            with pytest.raises(ArgumentError):
                call(wrong)


def test_streams_that_move_a_few_bytes_at_a_time(model):
    class Trickle(io.BytesIO):
        def write(self, data):
            return super().write(data[:5])

        def read(self, count):
            return super().read(min(count, 5))

    stream = Trickle()
    model.save(stream)
    assert saved(SameDiff.load(Trickle(stream.getvalue()))) == saved(model)


def test_every_truncation_and_every_changed_byte_is_refused(model):
    data = saved(model)
    for place in range(len(data)):
        with pytest.raises(FormatError, match="truncated" if place > 8 else "empty|not a file"):
            loaded(data[:place])
        with pytest.raises(FormatError):
            loaded(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:-1], "truncated"),
        (lambda data: data + b"\0", "damaged: 1 bytes follow"),
        (lambda data: data[:-40] + b"?" + data[-39:], "damaged: its checksum"),
        (lambda data: data.replace(b'format":"1"', b'format":"2"'), "format 2.*upgrade"),
        (lambda data: pickle.dumps([1, 2, 3]), "not a file that SameDiff.save wrote"),
        (lambda data: safetensors.numpy.save({"w": np.ones(2)}), "safetensors file that holds no graph"),
    ],
)
def test_the_error_says_what_is_wrong_with_which_file(model, tmp_path, change, message):
    (tmp_path / "bad").write_bytes(change(saved(model)))
    with pytest.raises(FormatError, match=f"cannot load '.*bad': .*{message}"):
        SameDiff.load(tmp_path / "bad")


def test_errors_of_the_file_system_are_both_kinds(model, tmp_path):
    missing = tmp_path / "missing" / "model.dot"
    for call in (model.save, model.render, SameDiff.load):
        with pytest.raises(FileNotFoundError, match=r"model\.dot") as caught:
            call(missing)
        for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
            assert isinstance(error, FileError) and isinstance(error, SameDiffError)
            assert (error.errno, error.filename) == (errno.ENOENT, str(missing))
    with pytest.raises(FileError):
        model.save(tmp_path)


def test_a_full_disk_leaves_the_previous_file(model, tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "model").write_bytes(b"before")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(FileError, match="No space"):
        model.save(tmp_path / "model")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"before"]


_STALLING_WRITER = """
import sys, numpy as np
from samediff import SameDiff
from samediff.formats.saved import container

def stall(array, chunks=container._chunks):
    yield next(chunks(array))
    print("writing", flush=True)
    sys.stdin.read()

container._chunks = stall
sd = SameDiff.create("numpy")
sd.var("w", np.ones(1 << 20))
sd.save(sys.argv[1])
"""


def test_a_killed_writer_leaves_the_previous_file(model, tmp_path):
    model.save(tmp_path / "model")
    command = [sys.executable, "-c", _STALLING_WRITER, tmp_path / "model"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as writer:
        assert writer.stdout.readline() == "writing\n"
        writer.kill()
    assert max(each.stat().st_size for each in tmp_path.iterdir()) > 1 << 20
    assert (tmp_path / "model").read_bytes() == saved(model)


@posix
def test_permissions_and_links_are_kept(model, tmp_path):
    path, link, plain = tmp_path / "model", tmp_path / "link", tmp_path / "plain"
    plain.touch()
    model.save(path)
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    link.symlink_to(path)
    model.save(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640


def test_the_file_is_of_one_moment(model):
    class Meddling(io.BytesIO):
        def write(self, data):
            update()
            return super().write(data)

    weights, before, stream = model.getVariable("w"), model.getArrForVarName("w").copy(), Meddling()
    update = model.function([], [], updates={weights: weights + 1})
    model.save(stream)
    np.testing.assert_equal(loaded(stream.getvalue()).getArrForVarName("w"), before)


def _peak(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


slow = pytest.mark.skipif(os.environ.get("SAMEDIFF_SLOW_TESTS") != "1", reason="set SAMEDIFF_SLOW_TESTS=1")


@pytest.mark.parametrize("size", [1 << 26, pytest.param((1 << 31) + (1 << 20), marks=slow)])
def test_large_arrays_are_not_copied(tmp_path, size):
    sd, path = SameDiff.create("numpy"), tmp_path / "model"
    array = np.zeros(size, np.uint8)
    array[-3:] = 1, 2, 3
    sd.constant("large", array)
    sd.constant("after", np.uint8(9))
    assert _peak(lambda: sd.save(path))[1] < container._CHUNK * 4
    twin, peak = _peak(lambda: SameDiff.load(path))
    assert peak < size + container._CHUNK * 4
    assert twin.getArrForVarName("large")[-4:].tolist() == [0, 1, 2, 3]
    with safetensors.safe_open(path, "np") as file:
        assert file.get_tensor("after") == 9
    path.unlink()
