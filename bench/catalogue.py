"""The real models: their files, their seeded inputs and the shapes at which they are used."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Feed = dict[str, Array]
Dims = tuple[int, ...]

EXPORTERS = ("torchscript", "dynamo")

#: The largest relative L2 error at which two float32 outputs agree.
TOLERANCE = 1e-4

BERT_VOCABULARY = 30522
GPT2_VOCABULARY = 50257
GPT2_LAYERS, GPT2_HEADS, GPT2_HEAD_WIDTH = 6, 12, 64


def models_folder() -> Path:
    """Returns the folder that holds the model files."""
    return Path(os.environ.get("ANYSHAPE_MODELS_DIR") or Path.home() / ".cache/anyshape-models")


def relative_error(actual: Array, expected: Array) -> float:
    """Returns the relative L2 error; infinity if the shapes or types differ, or for a NaN."""
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return float("inf")
    # Not np.linalg.norm: it wakes BLAS threads, which then spin while an engine is timed.
    wide = expected.astype(np.float64)
    error = np.sqrt(np.square(actual - wide).sum() / max(np.square(wide).sum(), 1e-300))
    return float("inf") if np.isnan(error) else float(error)


def _padding_mask(random: np.random.Generator, batch: int, length: int) -> Array:
    """The first row is full; the others lose up to half of their tokens, at the end."""
    lengths = np.full(batch, length)
    if length > 1:
        lengths[1:] = random.integers(length // 2, length, batch - 1)
    mask: Array = (np.arange(length) < lengths[:, None]).astype(np.int64)
    return mask


def _encoder_inputs(random: np.random.Generator, batch: int, length: int) -> Feed:
    mask = _padding_mask(random, batch, length)
    second_segment = np.arange(length) > length // 2
    return {
        "input_ids": random.integers(1000, BERT_VOCABULARY, (batch, length)) * mask,
        "attention_mask": mask,
        "token_type_ids": second_segment * mask,
    }


def _prompt_inputs(random: np.random.Generator, batch: int, length: int) -> Feed:
    return {
        "input_ids": random.integers(0, GPT2_VOCABULARY, (batch, length)),
        "attention_mask": _padding_mask(random, batch, length),
    }


def _step_inputs(random: np.random.Generator, batch: int, length: int, past: int) -> Feed:
    # Batched generation pads on the left, so the padding lies at the start of the past.
    past_mask = _padding_mask(random, batch, past)[:, ::-1]
    feed = {
        "input_ids": random.integers(0, GPT2_VOCABULARY, (batch, length)),
        "attention_mask": np.hstack([past_mask, np.ones((batch, length), np.int64)]),
        "position_ids": past_mask.sum(axis=1, keepdims=True) + np.arange(length),
    }
    shape = (batch, GPT2_HEADS, past, GPT2_HEAD_WIDTH)
    for layer in range(GPT2_LAYERS):
        for kind in ("key", "value"):
            feed[f"past.{layer}.{kind}"] = 0.5 * random.standard_normal(shape, np.float32)
    return feed


def _image_inputs(
    random: np.random.Generator, batch: int, height: int = 224, width: int = 224
) -> Feed:
    return {"pixel_values": random.standard_normal((batch, 3, height, width), np.float32)}


def _audio_inputs(random: np.random.Generator, batch: int, frames: int) -> Feed:
    return {"input_features": 0.5 * random.standard_normal((batch, 80, frames), np.float32)}


def _phoneme_inputs(random: np.random.Generator, batch: int, length: int) -> Feed:
    ids = random.integers(14, 60, (batch, length))
    ids[:, 1::2] = 0  # A pad follows every phoneme.
    # The scales of the noise, the durations and their noise. Engines draw different noise.
    scales = np.array([0, 1, 0], np.float32)
    return {"input": ids, "input_lengths": np.full(batch, length), "scales": scales}


def _page_inputs(random: np.random.Generator, batch: int, height: int, width: int) -> Feed:
    """Lines of dark strokes on white, which a detector takes for text. On noise it gives zeros."""
    strokes = random.random((batch, 1, height // 4 + 1, width // 2 + 1)) < 0.4
    ink = strokes.repeat(4, 2).repeat(2, 3)[..., :height, :width]
    ink &= (np.arange(height) % 48 // 16 == 1)[:, None] & (np.arange(width) % 14 < 10)
    return {"x": np.where(ink, -1, 1).astype(np.float32).repeat(3, 1)}


@dataclass(frozen=True)
class Model:
    """One network, stored as a file for each of its sources."""

    name: str
    #: Takes a random generator and the dimensions.
    make_inputs: Callable[..., Feed]
    #: Five awkward shapes, at which exports and engines are checked.
    check_dims: tuple[Dims, ...]
    #: Where the files come from: an exporter, "hub" or "wheel". Benchmarks use the first.
    sources: tuple[str, ...] = EXPORTERS

    def path(self, source: str | None = None, folder: Path | None = None) -> Path:
        """Returns where the file from `source` belongs, whether or not it is there."""
        return (folder or models_folder()) / f"{self.name}.{source or self.sources[0]}.onnx"

    def require(self, source: str | None = None) -> Path:
        """Returns the file from `source`, or raises an error that says how to get it."""
        path = self.path(source)
        if not path.exists():
            raise FileNotFoundError(f"{path} is missing; run: python bench/models.py {self.name}")
        return path

    def inputs(self, dims: Dims) -> Feed:
        """Returns inputs that depend only on the dimensions."""
        return self.make_inputs(np.random.default_rng(dims), *dims)


# batch, length
_TEXT = ((1, 1), (1, 16), (3, 7), (2, 77), (1, 301))
# batch, new tokens, past tokens
_STEP = ((1, 1, 128), (1, 5, 0), (3, 1, 17), (2, 7, 33), (1, 1, 1))
# batch, height, width
_IMAGE = ((1, 224, 224), (2, 97, 131), (3, 64, 48), (1, 33, 255), (1, 17, 15))
# The same, in multiples of 16, so that four poolings and upsamplings restore the size.
_UNET = ((1, 128, 128), (2, 48, 80), (3, 32, 16), (1, 16, 208), (1, 16, 16))
# batch, frames (at most 3000)
_AUDIO = ((1, 3000), (1, 1), (3, 37), (2, 250), (1, 601))
# batch, phonemes with their pads
_PHONEMES = ((1, 41), (1, 5), (1, 17), (1, 64), (1, 101))
# batch, height, width: of a page in multiples of 32, and of a line
_PAGE = ((1, 320, 320), (2, 96, 160), (1, 32, 256), (3, 64, 32), (1, 224, 96))
_LINE = ((1, 48, 320), (2, 48, 97), (3, 48, 48), (1, 48, 640), (1, 48, 17))

MODELS = {
    model.name: model
    for model in (
        Model("resnet18", _image_inputs, _IMAGE),
        Model("mobilenetv2", _image_inputs, _IMAGE),
        Model("minilm", _encoder_inputs, _TEXT, ("hub", *EXPORTERS)),
        Model("distilgpt2", _prompt_inputs, _TEXT),
        Model("resnet50", _image_inputs, _IMAGE),
        Model("bert", _encoder_inputs, _TEXT),
        Model("vit", _image_inputs, ((1,), (2,), (3,), (4,), (5,))),
        Model("distilgpt2-step", _step_inputs, _STEP),
        Model("whisper-tiny", _audio_inputs, _AUDIO),
        Model("unet", _image_inputs, _UNET),
        Model("piper", _phoneme_inputs, _PHONEMES, ("hub",)),
        Model("ppocr-detector", _page_inputs, _PAGE, ("wheel",)),
        Model("ppocr-recogniser", _page_inputs, _LINE, ("wheel",)),
    )
}


@dataclass(frozen=True)
class Row:
    """One line of the benchmark: a model at a shape."""

    model: str
    dims: Dims

    @property
    def label(self) -> str:
        return f"{self.model} {'x'.join(map(str, self.dims))}"


_CORE = (
    Row("minilm", (1, 16)),
    Row("minilm", (1, 128)),
    Row("minilm", (8, 77)),
    Row("minilm", (1, 512)),
    Row("bert", (1, 128)),
    Row("resnet18", (1, 224, 224)),
    Row("resnet50", (1, 224, 224)),
    Row("mobilenetv2", (1, 224, 224)),
)

#: In each suite, the rows of one model are adjacent.
SUITES = {
    "core": _CORE,
    "all": (
        *_CORE,
        Row("vit", (1, 224, 224)),
        Row("distilgpt2", (1, 64)),
        Row("distilgpt2-step", (1, 1, 128)),
        Row("whisper-tiny", (1, 3000)),
        Row("unet", (1, 256, 256)),
        Row("piper", (1, 101)),
        Row("ppocr-detector", (1, 640, 640)),
        Row("ppocr-recogniser", (6, 48, 320)),
    ),
}
