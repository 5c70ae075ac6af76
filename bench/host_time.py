"""Measures the host's time for each dispatch of a run on Vulkan, the driver's own calls aside.

The loader is the tests' mock, whose idle device records and runs nothing, so no output is checked.
What is timed is the whole of `InferenceSession.run`, with inputs and outputs on the device.
"""

import argparse
import ctypes
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import anyshape
from bench.catalogue import MODELS, Dims
from bench.report import Setup, build_folder, markdown_table, run_main

#: Three times as many as a session remembers, so that each is new whenever its turn comes.
SHAPES = 24
ROUNDS = 20

_DIMS: dict[str, Callable[[int], Dims]] = {
    "minilm": lambda n: (1, 100 + n),
    "bert": lambda n: (1, 100 + n),
    "distilgpt2": lambda n: (1, 40 + n),
    "distilgpt2-step": lambda n: (1, 1, 100 + n),
    "resnet18": lambda n: (1, 160 + 4 * n, 224),
    "resnet50": lambda n: (1, 160 + 4 * n, 224),
    "mobilenetv2": lambda n: (1, 160 + 4 * n, 224),
}


def load_idle_device() -> ctypes.c_int64:
    """Makes the mock this process's loader. Returns its count of recorded dispatches."""
    mock = build_folder() / "tests/runtime/vulkan_mock/libvulkan.so.1"
    if not mock.exists():
        raise FileNotFoundError(f"{mock} is missing; run: ./dev build vulkan_mock")
    if os.environ.get("LD_LIBRARY_PATH") != str(mock.parent):
        # The dynamic linker reads its path only when a process starts.
        os.execve(sys.executable, sys.orig_argv, os.environ | {"LD_LIBRARY_PATH": str(mock.parent)})
    os.environ |= {"VULKAN_MOCK_FAULT": "idle", "ANYSHAPE_VULKAN_CHECK": "0"}
    return ctypes.c_int64.in_dll(ctypes.CDLL(str(mock)), "vulkan_mock_dispatches")


def measure(name: str, recorded: ctypes.c_int64) -> list[str]:
    model = MODELS[name]
    session = anyshape.InferenceSession(model.require(), device="vulkan")
    outputs = [port.name for port in session.get_outputs()]
    calls = []
    for dims in map(_DIMS[name], range(SHAPES)):
        feed = {key: anyshape.Tensor(x, "vulkan") for key, x in model.inputs(dims).items()}
        results = session.run(None, feed, out=dict.fromkeys(outputs))
        calls.append((feed, dict(zip(outputs, results, strict=True))))

    def microseconds(order: Sequence[int]) -> float:
        samples = []
        for feed, out in (calls[position] for position in order):
            start = time.perf_counter()
            session.run(None, feed, out=out)
            samples.append(time.perf_counter() - start)
        return 1e6 * median(samples)

    before = recorded.value
    new = microseconds([*range(SHAPES)] * ROUNDS)
    dispatches = (recorded.value - before) / (SHAPES * ROUNDS)
    if dispatches == 0:
        raise RuntimeError("the mock has seen no dispatch, so it is not the loader in use")
    same = microseconds([0] * SHAPES * ROUNDS)
    each = (f"{total / dispatches:.2f}" for total in (new, same))
    return [name, f"{dispatches:.0f}", f"{new:.0f}", *each]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", choices=_DIMS, help="default: all")
    names = parser.parse_args().model or _DIMS
    recorded = load_idle_device()
    header = ["model", "dispatches", "new shape, µs", "µs a dispatch", "same shape, µs a dispatch"]
    print(markdown_table(header, [measure(name, recorded) for name in names]))
    print(f"\n{Setup.detect([], 1).cpu}. Medians of {SHAPES * ROUNDS} runs.")


if __name__ == "__main__":
    run_main(main)
