"""The race's models, and the sizes at which they run."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.catalogue import MODELS, Array, Dims, Feed
from bench.hardware.workloads import Row, Workload

#: A batch, and a text's length or an image's side.
Size = tuple[int, int]

_TEXT = ((1, 32), (1, 128), (8, 128), (8, 384), (32, 128))
_IMAGES = ((1, 224), (8, 224), (32, 224))
#: The last size of each is the one that is profiled by default.
SIZES: dict[str, tuple[Size, ...]] = {
    "minilm": _TEXT,
    "bert": _TEXT,
    "resnet50": _IMAGES,
    "resnet18": _IMAGES[:2],
    "mobilenetv2": _IMAGES[:2],
    "distilgpt2": ((1, 32), (2, 128)),
}
#: Only these meet torch.compile, which takes a minute for each.
HEADLINE = ("minilm", "bert", "resnet50")
PACKAGES = ("torch", "torchvision", "transformers")
#: With more, the shortest texts would not all differ.
MOST_SHAPES = 32


@dataclass(frozen=True)
class SeededModel(Workload):
    """An architecture of the catalogue, with seeded weights, since there may be no network."""

    name: str
    exporter: str

    def inputs(self, dims: Dims) -> Feed:
        return MODELS[self.name].inputs(dims)

    def write(self, path: Path, torch_device: str) -> Callable[[Feed], Array]:
        from bench.hardware.networks import export  # Only some workers import PyTorch.

        return export(self.name, self.exporter, path, torch_device)

    def in_torch(self, device: str, dtype: Any) -> Callable[..., Any]:
        from bench.hardware.networks import on_device

        return on_device(self.name, device, dtype)

    def path(self, folder: Path) -> Path:
        return folder / f"{self.name}.{self.exporter}.onnx"


def _offsets(middle: int, count: int, grain: int) -> list[int]:
    """Distinct multiples of `grain`, which reach about a tenth of `middle` either way."""
    step = max(middle / (4 * count * grain), 1)
    return [grain * math.floor(step * (k - (count - 1) / 2) + 0.5) for k in range(count)]


def rows_of(model: SeededModel, count: int) -> list[Row]:
    """Each has `count` shapes around one of the model's sizes."""

    def shapes(batch: int, middle: int) -> tuple[Dims, ...]:
        if len(MODELS[model.name].check_dims[0]) == 2:
            return tuple((batch, middle + offset) for offset in _offsets(middle, count, 1))
        return tuple((batch, middle + each, middle - each) for each in _offsets(middle, count, 4))

    return [
        Row(f"{model.name} {batch}x{middle}", model, shapes(batch, middle))
        for batch, middle in SIZES[model.name]
    ]
