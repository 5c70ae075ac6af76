"""Races prefill and decoding in 4 bits against onnxruntime-genai and llama.cpp.

Each engine has a process of its own, which is stopped while another runs. In each round each engine
continues the same seeded prompt greedily. Prefill is timed until the first token. A speed is the
median of the rounds, and a ratio the median of each round's ratio to that round's faster peer.
"""

import argparse
import contextlib
import json
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.generation.engines import (
    AnyshapeText,
    GenAi,
    LlamaCpp,
    TextEngine,
    Timing,
    time_batch,
    time_generation,
)
from bench.generation.models import DECODERS, Decoder
from bench.peaks import inspect, memory_bandwidth
from bench.race import in_turn
from bench.report import add_rounds, cpu_model, markdown_table, version_of
from bench.worker import Worker, open_model

ENGINES: dict[str, type[TextEngine]] = {it.title: it for it in (AnyshapeText, GenAi, LlamaCpp)}
OURS = AnyshapeText.title
TOKENS = 64
BATCH = 8


def _prompt(length: int, seed: int) -> list[int]:
    return list(np.random.default_rng(seed).integers(100, 30_000, length).tolist())


def _step_bytes(decoder: Decoder, context: int) -> float:
    """What a step reads on average: the weights as they are packed, and the cache once."""
    folder = decoder.onnx()
    sizes = json.loads((folder / "genai_config.json").read_bytes())["model"]["decoder"]
    row = 2 * 4 * sizes["num_hidden_layers"] * sizes["num_key_value_heads"] * sizes["head_size"]
    first = {"batch_size": 1, "sequence_length": 1, "total_sequence_length": 1}
    weights = inspect(folder / "model.onnx", first | {"past_sequence_length": 0})["bytes_read"]
    return float(weights + row * (context + TOKENS / 2))


def _row(label: str, speeds: dict[str, list[float]]) -> list[str]:
    ratios = [ours / max(peers) for ours, *peers in zip(*speeds.values(), strict=True)]
    medians = (f"{statistics.median(rounds):,.1f}" for rounds in speeds.values())
    return [label, *medians, f"{statistics.median(ratios):.2f}"]


def race(decoder: Decoder, threads: int, rounds: int, notes: list[str]) -> Iterator[list[str]]:
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        workers = {name: stack.enter_context(Worker(it, threads)) for name, it in ENGINES.items()}
        for name, worker in workers.items():
            worker.call(open_model, decoder.gguf() if name == LlamaCpp.title else decoder.onnx())
            worker.call(time_generation, _prompt(32, 0), 8)
        for context in decoder.contexts:
            timings: dict[str, list[Timing]] = {name: [] for name in workers}
            shares, gains = [], []
            step_bytes = _step_bytes(decoder, context)
            for turn in range(rounds):
                for name in in_turn(list(workers), turn):
                    timing = workers[name].call(time_generation, _prompt(context, turn), TOKENS)
                    timings[name].append(timing)
                step = timings[OURS][-1].step
                shares.append(step_bytes / step / memory_bandwidth(scratch, threads))
                if context == decoder.contexts[0]:
                    prompts = [
                        _prompt(context - i, rounds + BATCH * turn + i) for i in range(BATCH)
                    ]
                    gains.append(BATCH * step / workers[OURS].call(time_batch, prompts, TOKENS))
            prefills = {name: [context / it.prefill for it in own] for name, own in timings.items()}
            steps = {name: [1 / it.step for it in own] for name, own in timings.items()}
            yield _row(f"{decoder.name}, prefill of {context:,}", prefills)
            yield _row(f"{decoder.name}, decode after {context:,}", steps)
            share = statistics.median(shares)
            notes.append(f"{decoder.name} after {context:,}: {share:.0%} of memory's bandwidth.")
            if gains:
                gain = statistics.median(gains)
                notes.append(f"{decoder.name}: a batch of {BATCH} gives {gain:.2f}x the tokens.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=DECODERS, help="default: all")
    add_rounds(parser, 3)
    arguments = parser.parse_args()
    notes: list[str] = []
    rows = [
        row
        for name in ([arguments.model] if arguments.model else DECODERS)
        for row in race(DECODERS[name], arguments.threads, arguments.rounds, notes)
    ]
    print(markdown_table(["tokens a second", *ENGINES, "ratio"], rows), "", *notes, sep="\n")
    packages = ("anyshape", "onnxruntime-genai", "llama-cpp-python")
    versions = ", ".join(f"{name} {version_of(name)}" for name in packages)
    print(f"{cpu_model()}; threads: {arguments.threads}; {versions}.")
