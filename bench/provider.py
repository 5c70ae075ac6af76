"""Times MiniLM in ONNX Runtime with the plug-in, from Python and from C, against Anyshape alone.

Each way gets the best time of all its rounds, which take turns. One session serves every shape.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import numpy as np
import onnxruntime

import anyshape
from bench.catalogue import MODELS
from bench.report import add_rounds, build_folder, markdown_table, run_main

SHAPES = [(1, 16), (1, 128), (8, 64), (1, 512)]
RUNS = 30


def through_plug_in(model: Path) -> Any:
    onnxruntime.register_execution_provider_library("anyshape", anyshape.provider_library())
    devices = [d for d in onnxruntime.get_ep_devices() if d.ep_name == "AnyshapeExecutionProvider"]
    options = onnxruntime.SessionOptions()
    options.add_provider_for_devices(devices, {})
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return onnxruntime.InferenceSession(model, options)


def time_session(session: Any, inputs: list[str]) -> list[tuple[float, float]]:
    """For each shape, the best seconds and the first element of the first output."""
    results = []
    for shape in SHAPES:
        feed = dict.fromkeys(inputs, np.ones(shape, np.int64))
        times = []
        for _ in range(RUNS):
            start = time.perf_counter()
            outputs = session.run(None, feed)
            times.append(time.perf_counter() - start)
        results.append((min(times), float(outputs[0].flat[0])))
    return results


def time_c(model: Path, inputs: list[str], output: str) -> list[tuple[float, float]]:
    (library,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
    program = build_folder() / "tests/c/through_onnxruntime"
    words: list[str | Path] = [program, library, anyshape.provider_library()]
    words += [model, str(RUNS), output, *(str(size) for shape in SHAPES for size in shape)]
    text = subprocess.check_output([*words, "--", *inputs], text=True)
    return [(float(line.split()[0]), float(line.split()[1])) for line in text.splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_rounds(parser, 5)
    rounds = parser.parse_args().rounds
    model = MODELS["minilm"].require()
    alone, plugged = anyshape.InferenceSession(model), through_plug_in(model)
    inputs, output = [port.name for port in alone.get_inputs()], alone.get_outputs()[0].name
    results = np.array(
        [
            [
                time_session(alone, inputs),
                time_session(plugged, inputs),
                time_c(model, inputs, output),
            ]
            for _ in range(rounds)
        ]
    )
    np.testing.assert_allclose(results[..., 1] - results[0, 0, :, 1], 0, atol=1e-4)
    best = results[..., 0].min(axis=0).T
    rows = [
        [f"{batch} x {tokens}", f"{1e3 * own:.2f}", f"{python / own:.3f}", f"{c / own:.3f}"]
        for (batch, tokens), (own, python, c) in zip(SHAPES, best, strict=True)
    ]
    print(markdown_table(["shape", "Anyshape, ms", "plug-in from Python", "from C"], rows))


if __name__ == "__main__":
    run_main(main)
