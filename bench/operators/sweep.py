"""Times each family of operators beside ONNX Runtime, at a usual size and at ten times that.

Both engines run on one thread in this process, in alternating slices, and one session serves both
sizes. A ratio is Anyshape's time over ONNX Runtime's, so below 1 Anyshape is faster.
"""

import argparse
import sys
import time
from statistics import median
from typing import Any

import numpy as np

from bench.catalogue import Array, Feed, relative_error
from bench.engines import Anyshape, OnnxRuntime
from bench.operators.case import Case
from bench.operators.cases import CASES
from bench.report import Setup, markdown_table, positive

SLICE_SECONDS = 0.01
#: A row is marked if it takes more than this many times as long as ONNX Runtime.
SLOW = 2
#: ONNX Runtime's long Fourier transforms are the least accurate of its float32 results.
TOLERANCES = {np.float16: 2e-3, np.float32: 1e-3, np.float64: 1e-6}


def run_slice(session: Any, feed: Feed) -> tuple[float, list[Array]]:
    """Returns the least milliseconds of one slice's runs, and the last run's outputs."""
    seconds: list[float] = []
    while sum(seconds) < SLICE_SECONDS:
        start = time.perf_counter()
        outputs = session.run(None, feed)
        seconds.append(time.perf_counter() - start)
    return 1000 * min(seconds), outputs


def agree(actual: Array, expected: Array) -> bool:
    if expected.dtype.type in TOLERANCES:
        return relative_error(actual, expected) <= TOLERANCES[expected.dtype.type]
    # A quantised value may be one step off near a tie.
    steps = 1 if expected.dtype == np.uint8 else 0
    return actual.shape == expected.shape and np.allclose(actual, expected, rtol=0, atol=steps)


def time_case(case: Case, dtype: type, rounds: int) -> list[str]:
    model = case.model(dtype)
    library = Anyshape(1).library
    try:
        ours = library.InferenceSession(model, threads=1)
    except library.Error:
        return [case.label(dtype), "", "", "", "", "refused"]
    library = OnnxRuntime(1).library
    options = library.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    peer = library.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    cells, verdict = [], ""
    for n in case.sizes:
        feed = case.feed(n, dtype)
        times, ratios = [], []
        for _ in range(rounds):
            own, outputs = run_slice(ours, feed)
            other, expected = run_slice(peer, feed)
            times.append(own)
            ratios.append(own / other)
        cells += [f"{median(times):.3f}", f"{median(ratios):.2f}x"]
        if not all(agree(*pair) for pair in zip(outputs, expected, strict=True)):
            verdict = "differs"
        elif median(ratios) > SLOW:
            verdict = verdict or "slow"
    return [case.label(dtype), *cells, verdict]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.operators", description=__doc__)
    option = parser.add_argument
    option("--rows", default="", metavar="TEXT", help="only rows that contain TEXT; commas mean or")
    option("--rounds", type=positive, default=5, help="default: 5")
    arguments = parser.parse_args()

    filters = arguments.rows.split(",")
    chosen = [(c, t) for c in CASES for t in c.types if any(text in c.label(t) for text in filters)]
    if not chosen:
        parser.error(f"no row contains '{arguments.rows}'")
    lines = []
    for case, dtype in chosen:
        lines.append(time_case(case, dtype, arguments.rounds))
        print(*lines[-1], sep="  ", file=sys.stderr)
    print(markdown_table(["operator", "ms", "ratio", "ms at 10x", "ratio at 10x", ""], lines))
    print(f"\n{Setup.detect([Anyshape.name, OnnxRuntime.name], 1).describe('single operators')}")
    return 1 if any(line[-1] == "differs" for line in lines) else 0
