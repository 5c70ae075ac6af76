"""Real models agree with float32 within the error of each narrower precision."""

import sys
from pathlib import Path

import numpy as np
import pytest

import anyshape

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from examples.rank_sentences import QUERY, SENTENCES, download, load_tokenizer

from bench.catalogue import MODELS, relative_error
from bench.engines import OnnxRuntime
from bench.quantize import PRECISIONS
from bench.quantized import STATIC, TOLERANCES

MINILM = MODELS["minilm"]


def run_peer(path, feeds):
    peer = OnnxRuntime(threads=1)
    peer.open(path)
    return [peer.run(feed)[0] for feed in feeds]


# Rounding activations is chaotic: one flipped step changes all that follows, so two right engines
# may be nearly as far from each other as from float32. int4-float rounds only the weights.
@pytest.mark.models
@pytest.mark.parametrize("device", ["cpu", "vulkan"])
@pytest.mark.parametrize("precision", [name for name in PRECISIONS if name not in STATIC])
def test_minilm_loses_no_more_than_in_onnx_runtime(
    precision, device, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("ANYSHAPE_CACHE_DIR", str(tmp_path / "cache"))
    path = tmp_path / "model.onnx"
    PRECISIONS[precision](MINILM.require(), path)
    feeds = [MINILM.inputs(dims) for dims in MINILM.check_dims[:4]]
    session = anyshape.InferenceSession(str(path), device=device)
    ours = [session.run(None, feed)[0] for feed in feeds]
    theirs, exact = run_peer(path, feeds), run_peer(MINILM.require(), feeds)

    def error(actual, expected):
        return relative_error(*(np.hstack([y.ravel() for y in ys]) for ys in (actual, expected)))

    with capsys.disabled():
        print(
            f"\n{precision} on {device}: {error(ours, theirs):.1e} from ONNX Runtime; "
            f"from float32 {error(ours, exact):.1e} against its {error(theirs, exact):.1e}",
            end=" ",
        )
    assert [y.shape for y in ours] == [y.shape for y in theirs]
    assert error(ours, theirs) < TOLERANCES[precision]
    assert error(ours, exact) < max(1.2 * error(theirs, exact), 5e-3)


@pytest.mark.models
@pytest.mark.parametrize("form", STATIC)
@pytest.mark.parametrize("name", ["resnet18", "mobilenetv2"])
def test_a_static_int8_file_loses_no_more_than_in_onnx_runtime(name, form, tmp_path):
    model, path = MODELS[name], tmp_path / "model.onnx"
    PRECISIONS[form](model.require(), path)
    feeds = [model.inputs(dims) for dims in model.check_dims]
    session = anyshape.InferenceSession(str(path), device="cpu")
    peers = run_peer(path, feeds), run_peer(model.require(), feeds)
    for feed, theirs, exact in zip(feeds, *peers, strict=True):
        ours = session.run(None, feed)[0]
        assert relative_error(ours, exact) < 1.2 * relative_error(theirs, exact)


@pytest.mark.models
@pytest.mark.parametrize("device", ["cpu", "vulkan"])
@pytest.mark.parametrize("name", ["minilm", "resnet18"])
def test_fp16_stays_close_to_float32(name, device, capsys):
    model = MODELS[name]
    feed = model.inputs(model.check_dims[2])
    session = anyshape.InferenceSession(str(model.require()), device=device, precision="fp16")
    error = relative_error(session.run(None, feed)[0], run_peer(model.require(), [feed])[0])
    with capsys.disabled():
        print(f"\n{name} at fp16 on {device}: {error:.1e} from float32", end=" ")
    assert 1e-5 < error < 5e-3


def at_both_precisions(name, feeds):
    path = MODELS[name].require()
    session = anyshape.InferenceSession(str(path), device="cpu", precision="fast")
    return [session.run(None, feed)[0] for feed in feeds], run_peer(path, feeds)


@pytest.mark.models
def test_fast_precision_keeps_minilms_rankings():
    tokenizer = load_tokenizer(download("tokenizer.json"))
    texts = [np.array([tokenizer.encode(text).ids], np.int64) for text in [QUERY, *SENTENCES]]
    feeds = [
        {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        for ids in texts
    ]

    def rankings(states):
        vectors = np.stack([each[0].mean(0) / np.linalg.norm(each[0].mean(0)) for each in states])
        return np.argsort(vectors @ vectors.T).tolist()

    fast, exact = at_both_precisions("minilm", feeds)
    assert rankings(fast) == rankings(exact)


@pytest.mark.models
def test_fast_precision_keeps_resnet50s_top_classes():
    def tiles(side):
        """Coloured squares, which fall into more classes than noise does."""
        colours = np.random.default_rng(side).standard_normal((4, 3, 224 // side, 224 // side), "f")
        return {"pixel_values": colours.repeat(side, 2).repeat(side, 3)}

    fast, exact = at_both_precisions("resnet50", [tiles(side) for side in (2, 8, 28, 56, 112)])
    top = [np.argsort(np.vstack(logits))[:, -5:] for logits in (fast, exact)]
    assert len(set(top[1][:, -1])) > 1
    np.testing.assert_array_equal(*top)
