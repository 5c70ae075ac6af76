"""Narrows float32 models with ONNX Runtime's own tools. Imports are late: they are slow."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import onnx
import onnx.version_converter

from bench.catalogue import MODELS


def to_float16(source: Path, target: Path) -> None:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), target)


def to_int8(source: Path, target: Path) -> None:
    """One scale for each tensor of weights; activations are quantised in the run."""
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(source, target)


def to_int4(source: Path, target: Path, accuracy_level: int | None = None) -> None:
    """Blocks of 32, tables included. Level 4 lets an engine round the activations to int8."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
    from onnxruntime.quantization.onnx_model import ONNXModel

    # It would log every node.
    logging.getLogger(MatMulNBitsQuantizer.__module__).setLevel(logging.ERROR)
    # The tables become int4, which came with opset 21.
    model = ONNXModel(onnx.version_converter.convert_version(onnx.load(source), 21))
    # The quantiser would leave a Gemm in float32.
    model.replace_gemm_with_matmul()
    quantizer = MatMulNBitsQuantizer(
        model.model,
        block_size=32,
        accuracy_level=accuracy_level,
        op_types_to_quantize=("MatMul", "Gather"),
    )
    quantizer.process()
    onnx.save(quantizer.model.model, target)


def to_static(source: Path, target: Path, form: str) -> None:
    """An image model with int8 weights, one scale a channel, and uint8 activations.

    ONNX Runtime is much slower with int8 activations. `form` is "QDQ" or "QOperator".
    """
    from onnxruntime import quantization

    feeds = iter([MODELS[source.name.split(".")[0]].inputs((2, 224, 224))])
    quantization.quantize_static(
        source,
        target,
        SimpleNamespace(get_next=lambda: next(feeds, None)),
        quantization.QuantFormat[form],
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )


PRECISIONS: dict[str, Callable[[Path, Path], None]] = {
    "float16": to_float16,
    "int8": to_int8,
    "int4": partial(to_int4, accuracy_level=4),
    "int4-float": to_int4,
    "qdq": partial(to_static, form="QDQ"),
    "qoperator": partial(to_static, form="QOperator"),
}


def narrowed(source: Path, precision: str) -> Path:
    """Returns the file of `source` at `precision`, which is made beside it on first use."""
    target = source.with_suffix(f".{precision}.onnx")
    if not target.exists():
        partial_file = target.with_name(f".partial-{target.name}")
        PRECISIONS[precision](source, partial_file)
        partial_file.replace(target)
    return target
