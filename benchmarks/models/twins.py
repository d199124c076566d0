"""The models in PyTorch, with their published weights, and their export to ONNX."""

from __future__ import annotations

import sys
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn
from transformers import AutoModel, AutoModelForCausalLM, logging

from benchmarks.models.files import model_of

logging.set_verbosity_error()
logging.disable_progress_bar()


class Block(nn.Module):
    """Two convolutions and a shortcut. The attributes are named as in the file of weights."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.conv1, self.bn1 = nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after)
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after)
        shrink = [nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after)] if stride > 1 else []
        self.downsample = nn.Sequential(*shrink)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


class ResNet18(nn.Module):
    """ResNet-18 for ImageNet's 1,000 classes."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(max(width // 2, 64), width), Block(width, width)) for width in (64, 128, 256, 512)
        )
        self.fc = nn.Linear(512, 1000)
        self.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))

    def fold(self) -> None:
        """Merge each batch norm into its convolution, as both exporters do, so that the weights are the file's."""
        for module in list(self.modules()):
            for conv, norm in ("conv1", "bn1"), ("conv2", "bn2"), ("0", "1"):
                if isinstance(getattr(module, norm, None), nn.BatchNorm2d):
                    setattr(module, conv, nn.utils.fuse_conv_bn_eval(getattr(module, conv), getattr(module, norm)))
                    setattr(module, norm, nn.Identity())

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        x = nn.functional.max_pool2d(self.bn1(self.conv1(images)).relu(), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(nn.functional.adaptive_avg_pool2d(x, 1).flatten(1))


class DistilGpt2(nn.Module):
    """The logits of the next token, at every position."""

    def __init__(self) -> None:
        super().__init__()
        self.model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=input_ids, attention_mask=attention_mask, use_cache=False).logits


class MiniLm(nn.Module):
    """The last hidden state."""

    def __init__(self) -> None:
        super().__init__()
        self.model = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2", add_pooling_layer=False)

    def forward(self, **tokens: torch.Tensor) -> torch.Tensor:
        return self.model(**tokens).last_hidden_state


def twin(model: str) -> nn.Module:
    """The model, with dropout off and batch norms fixed."""
    return {"minilm": MiniLm, "resnet18": ResNet18, "distilgpt2": DistilGpt2}[model]().eval()


def export(file: str, path: Path) -> None:
    """Write the model with dynamic sizes, by PyTorch's default exporter or by its older one, which traces."""
    model, traced = model_of(file), file != model_of(file)
    path.parent.mkdir(parents=True, exist_ok=True)
    if model == "resnet18":
        inputs = {"images": torch.zeros(2, 3, 224, 224)}
        sizes = {"images": {0: "batch", 2: "height", 3: "width"}}
    else:
        inputs = {name: torch.ones(2, 8, dtype=torch.int64) for name in ("input_ids", "attention_mask")}
        sizes = {name: {0: "batch", 1: "length"} for name in inputs}
    torch.onnx.export(
        twin(model),
        tuple(inputs.values()),
        path.with_suffix(".part"),
        input_names=list(inputs),
        output_names=["logits"],
        dynamo=not traced,
        external_data=False,
        verbose=False,
        **{"dynamic_axes" if traced else "dynamic_shapes": sizes},
    )
    path.with_suffix(".part").replace(path)


if __name__ == "__main__":
    export(sys.argv[1], Path(sys.argv[2]))
