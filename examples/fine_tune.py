"""Download MiniLM as an ONNX file, give it a head, fine-tune it, export it, and run the result in ONNX Runtime.

The task is to tell what kind of message a customer has sent. `messages.csv` holds 200 made-up ones, written and
labelled by a language model. It needs the network, and `pip install huggingface_hub onnx onnxruntime "tokenizers>=1"`.

Usage: python examples/fine_tune.py [tuned.onnx]
"""

import csv
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer

from samediff import Adam, DataType, Evaluation, SameDiff, TrainingConfig, VariableGroup, XavierInitScheme

MODEL = "Xenova/all-MiniLM-L6-v2"
HELD_OUT = 60


def read_messages() -> tuple[list[str], dict[str, np.ndarray]]:
    """The kinds of message, and the tokens and label of each message."""
    with open(Path(__file__).with_name("messages.csv"), encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    tokenizer = Tokenizer.from_pretrained(MODEL).compile()
    encoded = tokenizer.encode_batch([row["message"] for row in rows], padding=Padding())  # to the longest
    kinds, labels = np.unique([row["kind"] for row in rows], return_inverse=True)
    return kinds.tolist(), {
        "input_ids": np.array([each.ids for each in encoded]),
        "attention_mask": np.array([each.attention_mask for each in encoded]),
        "token_type_ids": np.array([each.type_ids for each in encoded]),
        "labels": labels,
    }


def main(path: str = "tuned.onnx") -> None:
    kinds, data = read_messages()
    order = np.random.default_rng(0).permutation(len(data["labels"]))
    test, train = ({name: array[rows] for name, array in data.items()} for rows in np.split(order, [HELD_OUT]))

    sd = SameDiff.importOnnx(hf_hub_download(MODEL, "onnx/model.onnx"))
    sd.setSeed(0)
    inputs, hidden = sd.inputs(), sd.getVariable("last_hidden_state")
    with sd.withNameScope("head"):
        mask = sd.getVariable("attention_mask").castTo(DataType.FLOAT)[:, :, None]
        sentence = (hidden * mask).sum(1) / mask.sum(1)
        weights = sd.var("weights", XavierInitScheme(), DataType.FLOAT, hidden.getShape()[2], len(kinds))
        logits = (sentence @ weights + sd.var("bias", DataType.FLOAT, len(kinds))).rename("logits")
    labels = sd.placeHolder("labels", DataType.LONG, hidden.getShape()[0])
    sd.loss.sparseSoftmaxCrossEntropy(logits, labels).mean(name="loss").markAsLoss()

    def report(stage: str) -> None:
        print(f"held-out accuracy {stage}: {sd.evaluate(test, logits, Evaluation(), labels=labels).accuracy():.1%}")

    report("before training")
    # Imported weights are constants, so at first only the head learns.
    sd.setTrainingConfig(TrainingConfig(Adam(1e-2)))
    sd.fit(train, epochs=6, batchSize=14, progress=True)
    report("with the head trained")

    encoder = sd.convertConstantsToVariables(r"encoder.layer")  # the embeddings stay frozen
    sd.setTrainingConfig(TrainingConfig(Adam(1e-3), groups=[VariableGroup(encoder, Adam(5e-5))]))
    sd.fit(train, epochs=4, batchSize=14, progress=True)
    report("with the encoder trained too")

    sd.exportOnnx(path, logits)
    feed = {name: test[name] for name in inputs}
    (theirs,) = onnxruntime.InferenceSession(path).run(None, feed)
    np.testing.assert_allclose(theirs, logits.eval(feed), atol=1e-3)
    print(f"largest difference from ONNX Runtime on {path}: {np.abs(theirs - logits.eval(feed)).max():.1e}")


if __name__ == "__main__":
    main(*sys.argv[1:])
