"""What is timed. Each method prepares an operation on one graph and returns it, or None if it does not apply."""

import contextlib
import io

import numpy as np

from benchmarks.scaling import graphs
from benchmarks.scaling.writers import Java, Native, TensorFlow
from samediff import Adam, DataType, SameDiff, TrainingConfig
from samediff.__main__ import main as command


class Operations:
    """They run in the order written here, and share only the files in `folder`."""

    def __init__(self, family, count, folder):
        self._family, self._count, self._saved, self._onnx = family, count, folder / "a.samediff", folder / "a.onnx"
        self._feed = {"x": np.ones((4, 32, 32, 8) if family is graphs.convolutions else (4, 8), np.float32)}

    def _graph(self, backend="cpu"):
        out = Native()
        results = self._family(out, self._count)
        out.sd.setOutputs(*results)
        out.sd.setLossVariables(*(each.sum() for each in results))
        out.sd.backend = backend
        return out.sd

    def _foreign(self, out, read):
        if self._family in graphs.NATIVE_ONLY:
            return None
        self._family(out, self._count)
        data = out.data()
        return lambda: read(data)

    def build(self):
        return self._graph

    def output(self):
        sd = self._graph()
        return lambda: sd.output(self._feed, sd.outputs())

    def gradients(self):
        sd = self._graph()
        return lambda: sd.calculateGradients(self._feed)

    def gradients_on_numpy(self):
        sd = self._graph("numpy")
        return lambda: sd.calculateGradients(self._feed)

    def fit(self):
        sd = self._graph()
        sd.setTrainingConfig(TrainingConfig(Adam(1e-3)))
        return lambda: sd.fit(self._feed, epochs=3)

    def save(self):
        sd = self._graph()
        return lambda: sd.save(self._saved)

    def load(self):
        return lambda: SameDiff.load(self._saved)

    def export(self):
        sd = self._graph()
        return lambda: sd.exportOnnx(self._onnx)

    def import_onnx(self):
        return lambda: SameDiff.importOnnx(self._onnx)

    def import_flatbuffers(self):
        return self._foreign(Java(), SameDiff.fromFlatBuffers)

    def import_tensorflow(self):
        return self._foreign(TensorFlow(), SameDiff.importFrozenTF)

    def edit(self):
        sd = self._graph()

        def edits():
            copy = sd.cut(outputs=sd.outputs())
            copy.freeze(inPlace=True)
            copy.convertConstantsToVariables()
            copy.convertDataTypes(DataType.DOUBLE)
            copy.replaceVariable("x", copy.getVariable("x") * 2)

        return edits

    def draw(self):
        return self._graph().toSvg

    def command(self):
        inputs = self._saved.with_name("inputs.npz")
        np.savez(inputs, **self._feed)

        def commands():
            with contextlib.redirect_stdout(io.StringIO()):
                if command(["summary", str(self._saved)]) or command(
                    ["run", str(self._saved), "-i", str(inputs), "--backend", "numpy"]
                ):
                    raise RuntimeError("the command failed")

        return commands


NAMES = [name for name in vars(Operations) if not name.startswith("_")]
