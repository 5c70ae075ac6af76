"""Tiny seeded language models from onnxruntime-genai's builder give ONNX Runtime's logits."""

import json
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

import anyshape

pytestmark = pytest.mark.libraries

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
FAMILIES = {
    "Llama": {},
    "Qwen3": {},
    "Gemma3Text": WINDOWS,
    "GptOss": {**WINDOWS, "num_local_experts": 4, "num_experts_per_tok": 2},
}


def build(family, precision, folder):
    import tokenizers
    import torch
    import transformers

    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(**SIZES, **FAMILIES[family])
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder / "torch")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "b": 1}, "a"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder / "torch")
    options = ["-i", folder / "torch", "-o", folder, "-c", folder / "cache", "-p", precision]
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-e", "cpu"]
    subprocess.run([*builder, *options], check=True)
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


@pytest.mark.parametrize("precision", ["fp32", "int4"])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_logits_agree(family, precision, tmp_path):
    path = build(family, precision, tmp_path)
    print(json.loads(path.with_name("genai_config.json").read_text())["model"]["decoder"])

    def room(port):
        return 0 if port.shape[2] == "past_sequence_length" else 12

    steps = [
        np.random.default_rng(i).integers(0, 256, (1, n)) for i, n in enumerate([15, 1, 1, 6, 1])
    ]
    theirs = list(logits_of(onnxruntime.InferenceSession(path), steps, room))
    # The activations of int4 are rounded to int8, and one flipped step changes all that follows.
    tolerance = 1e-4 if precision == "fp32" else 0.03
    for device in ("cpu", "vulkan"):
        ours = logits_of(anyshape.InferenceSession(path, device=device), steps, room)
        for got, wanted in zip(ours, theirs, strict=True):
            error = np.linalg.norm(got - wanted) / np.linalg.norm(wanted)
            print(device, error)
            assert error < tolerance
