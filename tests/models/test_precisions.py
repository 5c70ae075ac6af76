"""MiniLM, as ONNX Runtime's own tools narrow it, agrees within the error of each precision."""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.version_converter
import pytest

import anyshape

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from bench.catalogue import MODELS, TOLERANCE, relative_error
from bench.engines import OnnxRuntime

MINILM = MODELS["minilm"]


def to_float16(source, target):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), target)


def to_int8(source, target):
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(source, target)


def to_int4(source, target):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    # The tables become int4, which came with opset 21.
    model = onnx.version_converter.convert_version(onnx.load(source), 21)
    quantizer = MatMulNBitsQuantizer(
        model, block_size=32, op_types_to_quantize=("MatMul", "Gather")
    )
    quantizer.process()
    onnx.save(quantizer.model.model, target)


def run_peer(path, feeds):
    peer = OnnxRuntime(threads=1)
    peer.open(path)
    return [peer.run(feed)[0] for feed in feeds]


# Rounding activations is chaotic: one flipped step changes all that follows, so two right engines
# may be nearly as far from each other as from float32. With int4 only the weights are rounded.
@pytest.mark.models
@pytest.mark.parametrize("device", ["cpu", "vulkan"])
@pytest.mark.parametrize(
    ("convert", "from_peer"), [(to_float16, 5e-3), (to_int8, 0.15), (to_int4, TOLERANCE)]
)
def test_minilm_loses_no_more_than_in_onnx_runtime(
    convert, from_peer, device, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("ANYSHAPE_CACHE_DIR", str(tmp_path / "cache"))
    path = tmp_path / "model.onnx"
    convert(MINILM.require(), path)
    feeds = [MINILM.inputs(dims) for dims in MINILM.check_dims[:4]]
    session = anyshape.InferenceSession(str(path), device=device)
    ours = [session.run(None, feed)[0] for feed in feeds]
    theirs, exact = run_peer(path, feeds), run_peer(MINILM.require(), feeds)

    def error(actual, expected):
        return relative_error(*(np.hstack([y.ravel() for y in ys]) for ys in (actual, expected)))

    with capsys.disabled():
        print(
            f"\n{convert.__name__} on {device}: {error(ours, theirs):.1e} from ONNX Runtime; "
            f"from float32 {error(ours, exact):.1e} against its {error(theirs, exact):.1e}",
            end=" ",
        )
    assert [y.shape for y in ours] == [y.shape for y in theirs]
    assert error(ours, theirs) < from_peer
    assert error(ours, exact) < max(1.2 * error(theirs, exact), 5e-3)
