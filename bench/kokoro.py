"""Races both published files of Kokoro against ONNX Runtime, by the method of race.py.

The vocoder integrates a pitch into a phase, so its waveform amplifies rounding. What is checked is
therefore each phoneme's duration, and the tensors that the vocoder takes.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import numpy as np
import onnx

from bench.catalogue import Array, Feed, relative_error
from bench.engines import Anyshape, OnnxRuntime
from bench.race import race_onnxruntime
from bench.report import Setup, add_rounds, markdown_table, run_main
from bench.worker import EngineError

REPOSITORY = "onnx-community/Kokoro-82M-v1.0-ONNX"
#: The relative L2 error allowed in each file. The second rounds its activations to 8 bits. One
#: flipped step grows until the engines are as far from each other as either is from float32.
TOLERANCES = {"model.onnx": 1e-4, "model_quantized.onnx": 0.1}
PHONEMES = "ðə tɹˈeɪn tə ðə kˈoʊst lˈiːvz æt nˈaɪn."  # noqa: RUF001

#: In frames, before they are rounded.
DURATIONS = "/encoder/Div_output_0"
ROUNDED_DURATIONS = "/encoder/Round_output_0"
#: The pitch, the energy and the decoder's features.
VOCODER_INPUTS = [
    "/encoder/F0_proj/Conv_output_0",
    "/encoder/N_proj/Conv_output_0",
    "/decoder/decoder/generator/LeakyRelu_output_0",
]


def download(file: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(REPOSITORY, file))


def sentence() -> Feed:
    """In a seeded voice."""
    vocabulary = json.loads(download("tokenizer.json").read_bytes())["model"]["vocab"]
    return {
        "input_ids": np.array([[0, *(vocabulary[letter] for letter in PHONEMES), 0]]),
        "style": 0.1 * np.random.default_rng(0).standard_normal((1, 256), np.float32),
        "speed": np.ones(1, np.float32),
    }


def inner_tensors(
    path: Path, names: list[str], feed: Feed, given: Array | None = None
) -> list[list[Array]]:
    """Anyshape's and ONNX Runtime's, with `given` in place of the rounded durations."""
    model = onnx.load(path)
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    if given is not None:
        (node,) = (node for node in model.graph.node if ROUNDED_DURATIONS in node.output)
        node.op_type, node.input[0] = "Identity", "given"
        kind = onnx.TensorProto.FLOAT
        model.graph.input.append(onnx.helper.make_tensor_value_info("given", kind, [1, "count"]))
        feed = feed | {"given": given}
    results = []
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, changed := Path(folder, path.name))
        for engine in (Anyshape(2), OnnxRuntime(2)):
            engine.open(changed)
            results.append(engine.run(feed))
    return results


def errors(path: Path, feed: Feed) -> list[float]:
    """Of the durations; and of the vocoder's inputs, where both engines have the same durations."""
    (ours,), (theirs,) = inner_tensors(path, [DURATIONS], feed)
    later = inner_tensors(path, VOCODER_INPUTS, feed, np.round(theirs))
    return [relative_error(ours, theirs), *map(relative_error, *later)]


def race(threads: int, rounds: int) -> Iterator[list[str]]:
    feed = sentence()
    for file, tolerance in TOLERANCES.items():
        path = download(f"onnx/{file}")
        found = errors(path, feed)
        if max(found) > tolerance:
            raise EngineError(f"{file} differs from ONNX Runtime's by {found}")
        ((cells, (ours,), (theirs,)),) = race_onnxruntime(path, [feed], threads, rounds)
        yield [file, *cells, f"{ours.size} / {theirs.size}", *(f"{error:.1e}" for error in found)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_rounds(parser, 9)
    arguments = parser.parse_args()
    header = ["file", "Anyshape ms", "ONNX Runtime ms", "ratio", "samples"]
    header += ["durations", "pitch", "energy", "features"]
    print(markdown_table(header, list(race(arguments.threads, arguments.rounds))))
    print(
        f"\n{Setup.detect(['anyshape', 'onnxruntime'], arguments.threads).describe('as published')}"
    )


if __name__ == "__main__":
    run_main(main, EngineError)
