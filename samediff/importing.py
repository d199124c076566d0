"""The part of `SameDiff` that opens other formats. Each method imports what it needs, when it is called."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self, cast

from samediff.core.extras import imported
from samediff.ops.namespace import Namespace


class Importing(Namespace):
    """Models from elsewhere become ordinary graphs, which run, differentiate, train, draw and save."""

    @classmethod
    def importOnnx(
        cls,
        pathOrModel: Any,
        constants: Mapping[str, Any] | None = None,
        *,
        shapes: Mapping[str, Sequence[int | str | None]] | None = None,
        backend: str | None = None,
    ) -> Self:
        """The graph of an ONNX model: a path, an `onnx.ModelProto`, bytes or a binary stream.

        Names are kept, and weights are constants. `constants` fixes named inputs to arrays, and `shapes` gives
        inputs other sizes than the file declares: numbers, names or None.
        """
        imported("onnx", "onnx")
        from samediff.formats.onnx.importing import import_model

        sd = cast(Any, cls).create(backend)
        import_model(sd, pathOrModel, constants, shapes)
        return cast(Self, sd)

    @classmethod
    def importFrozenTF(
        cls,
        pathOrGraph: Any,
        constants: Mapping[str, Any] | None = None,
        *,
        shapes: Mapping[str, Sequence[int | str | None]] | None = None,
        outputs: str | Sequence[str] | None = None,
        backend: str | None = None,
    ) -> Self:
        """The graph of a frozen TensorFlow model, binary or text: a path, a `GraphDef`, bytes or a stream.

        Names are kept, and weights are constants. `constants` fixes named tensors to arrays, and `shapes` makes them
        inputs of those sizes. Only what the `outputs` need is imported; by default they are what nothing reads.
        """
        imported("tensorboard.compat.proto.graph_pb2", "tensorflow")
        from samediff.formats.tensorflow.importing import import_graph

        sd = cast(Any, cls).create(backend)
        import_graph(sd, pathOrGraph, constants, shapes, outputs)
        return cast(Self, sd)
