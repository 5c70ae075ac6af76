"""Compares SmolLM2 with ONNX Runtime: greedy tokens in float32, and perplexity in int4."""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

import anyshape
from bench.catalogue import Array
from bench.generation.models import DECODERS
from bench.report import run_main

PROMPT = "The history of the printing press begins"
#: Each window of the text is scored from an empty cache: half as a prompt, and half a token a step.
WINDOW = 512


def steps_of(session: Any, chunks: Iterable[list[int]]) -> Iterator[Array]:
    """The logits of each chunk of one sequence, from a decoder of onnxruntime-genai's builder."""
    pasts = {
        port.name: np.zeros((1, port.shape[1], 0, 64), np.float32)
        for port in session.get_inputs()
        if port.name.startswith("past")
    }
    presents = [name.replace("past_key_values", "present") for name in pasts]
    total = 0
    for chunk in chunks:
        total += len(chunk)
        feed = {"input_ids": np.array([chunk]), "attention_mask": np.ones((1, total), np.int64)}
        logits, *caches = session.run(["logits", *presents], feed | pasts)
        pasts = dict(zip(pasts, caches, strict=True))
        yield logits[0]


def greedy_tokens(count: int) -> tuple[list[int], list[int]]:
    """A Generator's, and ONNX Runtime's."""
    folder = DECODERS["smollm2"].onnx("fp32")
    prompt = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(PROMPT).ids
    chunks = [prompt]
    for logits in steps_of(onnxruntime.InferenceSession(folder / "model.onnx"), chunks):
        chunks.append([int(logits[-1].argmax())])
        if len(chunks) > count:
            break
    ours = anyshape.Generator(folder).generate(prompt, max_tokens=count, stop=[])
    return list(ours), [token for (token,) in chunks[1:]]


def perplexity(session: Any, tokens: list[int]) -> float:
    losses: list[float] = []
    for first in range(0, len(tokens) - 1, WINDOW):
        *given, _ = window = tokens[first : first + WINDOW + 1]
        chunks = [given[: WINDOW // 2], *([token] for token in given[WINDOW // 2 :])]
        logits = np.concatenate(list(steps_of(session, chunks)), dtype=np.float64)
        logits -= logits.max(1, keepdims=True)
        losses.extend(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(given)), window[1:]])
    return float(np.exp(np.mean(losses)))


def perplexities(text: str) -> tuple[float, float]:
    """Anyshape's, and ONNX Runtime's."""
    folder = DECODERS["smollm2"].onnx()
    tokens = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids
    path = folder / "model.onnx"
    return (
        perplexity(anyshape.InferenceSession(path), tokens),
        perplexity(onnxruntime.InferenceSession(path), tokens),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a file in UTF-8")
    text = parser.parse_args().text.read_text("utf-8-sig")
    same = sum(a == b for a, b in zip(*greedy_tokens(200), strict=True))
    print(f"float32: {same} of 200 greedy tokens are the same.")
    ours, theirs = perplexities(text)
    print(
        f"int4: perplexity {ours:.3f}, and ONNX Runtime's {theirs:.3f}: {ours / theirs - 1:+.2%}."
    )


if __name__ == "__main__":
    run_main(main)
