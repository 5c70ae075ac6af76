"""Real models on the `cuda` device, whose PTX runs in the interpreter of tools/ptx."""

import sys
from pathlib import Path

import onnxruntime
import pytest

import anyshape

sys.path.insert(0, str(Path(__file__).resolve().parents[3]))

from bench.catalogue import MODELS, TOLERANCE, relative_error
from bench.quantize import to_int8
from bench.quantized import TOLERANCES

SHAPES = {
    "minilm": [(1, 16), (3, 7)],
    "resnet18": [(1, 17, 15), (2, 33, 40)],
    "distilgpt2-step": [(1, 1, 17), (2, 3, 0)],
}
MOST_ERROR = {
    "fp32": TOLERANCE,
    "fp16": TOLERANCES["float16"],
    "fast": 8 * TOLERANCES["float16"],
    "int8": TOLERANCES["int8"],
}


def run_peer(path, feeds):
    options = onnxruntime.SessionOptions()
    # Or its sums of bytes may saturate, which moves a decoder's cache by a fifth.
    options.add_session_config_entry("session.x64quantprecision", "1")
    peer = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return [peer.run(None, feed) for feed in feeds]


def errors(actual, wanted):
    return [relative_error(*pair) for pair in zip(actual, wanted, strict=True)]


@pytest.mark.ptx
@pytest.mark.parametrize("precision", MOST_ERROR)
@pytest.mark.parametrize("name", SHAPES)
def test_a_real_model_agrees_with_onnx_runtime(name, precision, tmp_path, capsys):
    path = MODELS[name].require()
    feeds = [MODELS[name].inputs(dims) for dims in SHAPES[name]]
    if precision == "int8":
        to_int8(path, path := tmp_path / "int8.onnx")
    options = {} if precision == "int8" else {"precision": precision}
    session = anyshape.InferenceSession(path, device="cuda", **options)
    for dims, feed, wanted in zip(SHAPES[name], feeds, run_peer(path, feeds), strict=True):
        found = errors(session.run(None, feed), wanted)
        with capsys.disabled():
            print(f"\n{name} in {precision} at {dims}: {max(found):.1e} from its peer", end=" ")
        assert max(found) <= MOST_ERROR[precision]
