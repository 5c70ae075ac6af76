"""Tiny seeded language models from onnxruntime-genai's builder give ONNX Runtime's logits."""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import anyshape

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from bench.generation.models import build_onnx, save_seeded

pytestmark = pytest.mark.models

SIZES = {
    "vocab_size": 256,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "max_position_embeddings": 128,
    "initializer_range": 0.08,
    "eos_token_id": 1,
}
WINDOWS = {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 64}
FAMILIES = {
    "Llama": {},
    "Qwen3": {},
    "Gemma3Text": WINDOWS,
    "Lfm2Moe": {**EXPERTS, "num_dense_layers": 0, "layer_types": ["full_attention"] * 2},
    "GptOss": {**WINDOWS, "num_local_experts": 4, "num_experts_per_tok": 2},
}
# The builder makes GPT-OSS in int4 only from weights that are already in 4 bits.
CASES = [(f, p) for f in FAMILIES for p in ("fp32", "int4") if (f, p) != ("GptOss", "int4")]


def build(family, precision, folder):
    import transformers

    config = getattr(transformers, f"{family}Config")(**SIZES, **FAMILIES[family])
    save_seeded(config, folder / "torch")
    if family.startswith("Gemma3"):
        # The builder reads these, but not those that transformers saves for each kind of layer.
        saved = json.loads((folder / "torch/config.json").read_text())
        saved["rope_parameters"] |= {"rope_type": "default", "rope_local_base_freq": 10000}
        (folder / "torch/config.json").write_text(json.dumps(saved))
    build_onnx(folder / "torch", folder, precision)
    return folder / "model.onnx"


def logits_of(session, steps, room):
    """For each step of tokens. A cache that is a sliding window has its room from the start."""
    pasts = {
        port.name: np.zeros((1, 2, room(port), 32), np.float32)
        for port in session.get_inputs()
        if port.name.startswith("past")
    }
    presents = [name.replace("past_key_values", "present") for name in pasts]
    total = 0
    for tokens in steps:
        total += tokens.shape[1]
        feed = {"input_ids": tokens, "attention_mask": np.ones((1, total), np.int64), **pasts}
        logits, *caches = session.run(["logits", *presents], feed)
        pasts = dict(zip(pasts, caches, strict=True))
        yield logits


def greedy(session, prompt, room):
    steps = [np.array([prompt])]
    for logits in logits_of(session, steps, room):
        steps.append(logits[:, -1:].argmax(2))
        if len(steps) > 20:
            return np.ravel(steps[1:]).tolist()


@pytest.mark.parametrize(("family", "precision"), CASES)
def test_the_logits_agree(family, precision, tmp_path, monkeypatch):
    monkeypatch.setenv("ANYSHAPE_CACHE_DIR", str(tmp_path / "compiled"))
    path = build(family, precision, tmp_path)

    def room(port):
        return 0 if port.shape[2] == "past_sequence_length" else 12

    steps = [
        np.random.default_rng(i).integers(0, 256, (1, n)) for i, n in enumerate([15, 1, 1, 6, 1])
    ]
    theirs = list(logits_of(onnxruntime.InferenceSession(path), steps, room))
    wanted = np.hstack(theirs)
    for device in ("cpu", "vulkan"):
        session = anyshape.InferenceSession(path, device=device)
        got = np.hstack(list(logits_of(session, steps, room)))
        errors = np.linalg.norm(got - wanted, axis=2) / np.linalg.norm(wanted, axis=2)
        if precision == "fp32":
            assert errors.max() < 1e-5
        else:
            # Activations are rounded to int8. A flipped step can send a token to another expert.
            assert np.quantile(errors, 0.8 if "Moe" in family else 1) < 0.03

    if precision == "fp32":
        prompts = [steps[0][0].tolist(), [5, 6]]
        wanted = [greedy(onnxruntime.InferenceSession(path), prompt, room) for prompt in prompts]
        for device in ("cpu", "vulkan"):
            generator = anyshape.Generator(tmp_path, device=device)
            assert generator.generate_batch(prompts, max_tokens=20, stop=[]) == wanted
