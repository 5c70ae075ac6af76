# mypy: allow-subclassing-any, allow-untyped-calls, no-warn-return-any
"""The catalogue's models in PyTorch, each taking and returning plain tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torchvision
import transformers
from torch import Tensor, nn

from bench.catalogue import GPT2_LAYERS, Dims

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

#: The names of a tensor's symbolic axes, by position.
Axes = dict[int, str]

_TEXT = {0: "batch", 1: "length"}
_IMAGE = {0: "batch", 2: "height", 3: "width"}


@dataclass(frozen=True)
class Network:
    """A module and its signature. Inputs are in the order of the catalogue's feed."""

    module: nn.Module
    inputs: dict[str, Axes]
    outputs: dict[str, Axes]
    #: The shape to trace at. No dimension is 1 or equals another, which exporters would fix.
    example_dims: Dims


class Adapter(nn.Module):
    """Calls `function(model, *inputs)`, to hide keyword arguments and result classes."""

    def __init__(self, model: nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self.function = function

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(self.model, *inputs)


class _UNet(nn.Module):
    """The classic U-Net with padded convolutions. Height and width are multiples of 16."""

    def __init__(self, base_width: int = 32, levels: int = 4, classes: int = 2) -> None:
        super().__init__()
        widths = [base_width << level for level in range(levels)]
        self.down = nn.ModuleList(map(self._pair, [3, *widths[:-1]], widths))
        self.bottom = self._pair(widths[-1], 2 * widths[-1])
        self.upsample = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, 2) for w in widths[::-1])
        self.up = nn.ModuleList(self._pair(2 * w, w) for w in widths[::-1])
        self.head = nn.Conv2d(base_width, classes, 1)

    @staticmethod
    def _pair(inputs: int, outputs: int) -> nn.Module:
        layers: list[nn.Module] = []
        for width in (inputs, outputs):
            layers.append(nn.Conv2d(width, outputs, 3, padding=1, bias=False))
            layers += [nn.BatchNorm2d(outputs), nn.ReLU()]
        return nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for pair in self.down:
            skips.append(pair(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.bottom(x)
        for upsample, pair in zip(self.upsample, self.up, strict=True):
            x = pair(torch.cat([skips.pop(), upsample(x)], dim=1))
        return self.head(x)


def seeded(make: Callable[[], nn.Module]) -> nn.Module:
    """Builds a convolutional network whose seeded weights behave like trained ones.

    Fresh weights have zero biases and identity norms, which would hide a dropped term, and let
    activations fade with depth. So perturb them, and take the norms' statistics from a batch.
    """
    torch.manual_seed(0)
    module = make()
    with torch.no_grad():
        for layer in module.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.weight.uniform_(0.6, 1.2)
                layer.bias.normal_(0.3, 0.3)
                layer.momentum = 1.0
            elif isinstance(layer, nn.Linear):
                layer.bias.normal_(0.0, 0.05)
        module.train()(torch.randn(4, 3, 128, 128))
    return module


def classifier(module: nn.Module) -> Network:
    return Network(module, {"pixel_values": _IMAGE}, {"logits": {0: "batch"}}, (2, 160, 192))


def _timm(name: str) -> Network:
    import timm  # Late, since the hardware check does without it.

    return classifier(timm.create_model(name, pretrained=True))


def text_encoder(model: nn.Module, outputs: dict[str, Axes]) -> Network:
    def encode(model: Any, ids: Tensor, mask: Tensor, types: Tensor) -> tuple[Tensor, ...]:
        result = model(input_ids=ids, attention_mask=mask, token_type_ids=types)
        return tuple(result[name] for name in outputs)

    inputs = dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), _TEXT)
    return Network(Adapter(model, encode), inputs, outputs, (2, 19))


def _text_encoder(repository: str, outputs: dict[str, Axes]) -> Network:
    return text_encoder(transformers.AutoModel.from_pretrained(repository), outputs)


def _load_distilgpt2() -> nn.Module:
    return transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")


def text_decoder(model: nn.Module) -> Network:
    def predict(model: Any, ids: Tensor, mask: Tensor) -> Tensor:
        return model(input_ids=ids, attention_mask=mask, use_cache=False).logits

    inputs = {"input_ids": _TEXT, "attention_mask": _TEXT}
    return Network(Adapter(model, predict), inputs, {"logits": _TEXT}, (2, 19))


def _distilgpt2_step() -> Network:
    def step(
        model: Any, ids: Tensor, mask: Tensor, positions: Tensor, *past: Tensor
    ) -> tuple[Tensor, ...]:
        cache: Any = transformers.DynamicCache(config=model.config)
        for layer, keys, values in zip(cache.layers, past[::2], past[1::2], strict=True):
            # Not `update`, which would leave a concatenation with an empty tensor in the graph.
            layer.lazy_initialization(keys, values)
            layer.keys, layer.values = keys, values
        logits = model(
            input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache
        ).logits
        return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))

    entries = [f"{layer}.{kind}" for layer in range(GPT2_LAYERS) for kind in ("key", "value")]
    inputs = {"input_ids": _TEXT, "attention_mask": {0: "batch", 1: "total"}, "position_ids": _TEXT}
    inputs |= {f"past.{entry}": {0: "batch", 2: "past"} for entry in entries}
    outputs = {"logits": _TEXT} | {f"present.{e}": {0: "batch", 2: "total"} for e in entries}
    return Network(Adapter(_load_distilgpt2(), step), inputs, outputs, (2, 3, 19))


def _vit() -> Network:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    module = Adapter(model, lambda model, pixels: model(pixel_values=pixels).logits)
    return Network(module, {"pixel_values": {0: "batch"}}, {"logits": {0: "batch"}}, (2,))


def _whisper_tiny() -> Network:
    def encode(encoder: Any, features: Tensor) -> Tensor:
        # The encoder's own `forward` insists on 3000 frames; this one takes up to that many.
        x = nn.functional.gelu(encoder.conv1(features))
        x = nn.functional.gelu(encoder.conv2(x)).transpose(1, 2)
        x = x + encoder.embed_positions.weight[: x.shape[1]]
        for layer in encoder.layers:
            x = layer(x, None)
        return encoder.layer_norm(x)

    model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny")
    inputs = {"input_features": {0: "batch", 2: "frames"}}
    return Network(Adapter(model.encoder, encode), inputs, {"last_hidden_state": _TEXT}, (2, 100))


#: Builds the network for each name in the catalogue, downloading its weights if it has any.
NETWORKS: dict[str, Callable[[], Network]] = {
    "resnet18": lambda: _timm("resnet18.a1_in1k"),
    "mobilenetv2": lambda: classifier(seeded(torchvision.models.mobilenet_v2)),
    "minilm": lambda: _text_encoder(
        "sentence-transformers/all-MiniLM-L6-v2", {"last_hidden_state": _TEXT}
    ),
    "distilgpt2": lambda: text_decoder(_load_distilgpt2()),
    "resnet50": lambda: _timm("resnet50.a1_in1k"),
    "bert": lambda: _text_encoder(
        "google-bert/bert-base-uncased", {"last_hidden_state": _TEXT, "pooler_output": {0: "batch"}}
    ),
    "vit": _vit,
    "distilgpt2-step": _distilgpt2_step,
    "whisper-tiny": _whisper_tiny,
    "unet": lambda: Network(
        seeded(_UNet), {"pixel_values": _IMAGE}, {"logits": _IMAGE}, (2, 64, 96)
    ),
}
