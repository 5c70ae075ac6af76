"""Runs small models at random shapes from many threads, loads and unloads them, and watches memory.

The exit status is 1 if an answer or an error is wrong, or if the process grows. On lavapipe with
many threads, the freed memory that glibc keeps can count as growth; MALLOC_MMAP_THRESHOLD_=65536
avoids that.
"""

import argparse
import math
import os
import re
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import small_models as small

import anyshape

THREADS = 8
ROUNDS = 10
#: Until so many are over, the threads' heaps are still meeting their largest shapes and loads.
MOST_WARMING_RUNS = 20_000
RUNS_FOR_EACH_LOAD = 100
BAD_SHARE = 0.01
MEMORY_LIMIT = 1 << 20
#: The heaps of eight threads vary by about half of this. A leak of 64 bytes a run would pass it.
MOST_GROWTH_KIB = 4096

CANCELLED = anyshape.RunOptions()
CANCELLED.terminate = True


def close(got, expected):
    return got.shape == expected.shape and np.allclose(got, expected, rtol=1e-4, atol=1e-3)


def perceptron_case(random):
    x = random.standard_normal((random.integers(300), 24), dtype=np.float32)
    return {
        "x": x[:: random.choice([1, -1])]
    }, lambda x: np.maximum(x @ small.FIRST, 0) @ small.SECOND


def lookup_case(random):
    return {"ids": random.integers(-10, 10, random.integers(10_000))}, lambda ids: small.TABLE[ids]


def counter_case(random):
    x = random.standard_normal(random.integers(40_000), dtype=np.float32)
    return {"x": x, "iterations": random.integers(5)}, lambda x, iterations: x + iterations


MODELS = {
    "perceptron": (small.perceptron(), perceptron_case),
    "lookup": (small.lookup(), lookup_case),
    "counter": (small.counter(), counter_case),
}
#: A model, what it is given, and the code that it must answer with.
BAD_RUNS = [
    ("perceptron", {"x": np.ones((3, 25), np.float32)}, None, "invalid_input"),
    ("perceptron", {"x": np.ones((3, 24))}, None, "invalid_input"),
    ("perceptron", {}, None, "invalid_input"),
    ("perceptron", {"x": np.broadcast_to(np.float32(1), (2**24, 24))}, None, "out_of_memory"),
    ("lookup", {"ids": np.arange(11)}, None, "invalid_input"),
    ("lookup", {"ids": np.zeros(100_000, np.int64)}, None, "out_of_memory"),
    ("counter", {"x": np.zeros(300_000, np.float32), "iterations": 2}, None, "out_of_memory"),
    (
        "counter",
        {"x": np.ones(9, np.float32), "iterations": small.FOR_EVER},
        CANCELLED,
        "cancelled",
    ),
]


@dataclass
class Usage:
    kib: int
    files: int
    threads: int

    @classmethod
    def now(cls):
        status = Path("/proc/self/status").read_text()
        kib, threads = (
            int(re.search(rf"{key}:\s*(\d+)", status)[1]) for key in ("RssAnon", "Threads")
        )
        return cls(kib, len(os.listdir("/proc/self/fd")), threads)


class Soak:
    def __init__(self, device: str, folder: Path):
        self.device = device
        self.files = {}
        for name, (model, _) in MODELS.items():
            source, module = folder / f"{name}.onnx", folder / f"{name}.anyshape"
            source.write_bytes(model.SerializeToString())
            anyshape.compile(source, module, ["cpu" if device == "cpu" else "spirv"], strip=True)
            self.files[name] = source, module
        # Runs of the first have no limit, and so keep their memory.
        self.sessions = {
            name: [self.open(source, limit) for limit in (None, MEMORY_LIMIT)]
            for name, (source, _) in self.files.items()
        }

    def open(self, path, limit=None):
        return anyshape.InferenceSession(path, device=self.device, threads=2, memory_limit=limit)

    def good_run(self, random, name, session) -> str:
        feed, reference = MODELS[name][1](random)
        return "right" if close(session.run(None, feed)[0], reference(**feed)) else "WRONG"

    def bad_run(self, random) -> str:
        name, feed, options, code = BAD_RUNS[random.integers(len(BAD_RUNS))]
        try:
            self.sessions[name][1].run(None, feed, options)
        except anyshape.Error as error:
            return "refused" if error.code == code else f"WRONG: {error.code} for {code}"
        return f"WRONG: no error for {code}"

    def stretch(self, seed: int) -> Counter:
        """Some runs on the shared sessions, and one on a session that is loaded for it."""
        random, names, counts = np.random.default_rng(seed), list(MODELS), Counter()
        for _ in range(RUNS_FOR_EACH_LOAD):
            name = names[random.integers(len(names))]
            session = self.sessions[name][random.integers(2)]
            is_bad = random.random() < BAD_SHARE
            counts[self.bad_run(random) if is_bad else self.good_run(random, name, session)] += 1
        loaded = self.open(self.files[name][random.integers(2)])
        counts[self.good_run(random, name, loaded) + " after a load"] += 1
        return counts


def soak(device: str, runs: int) -> list[str]:
    """Prints what it sees, and returns what is wrong."""
    start, outcomes, usages = time.monotonic(), [], []
    stretches = runs // RUNS_FOR_EACH_LOAD // ROUNDS
    warm_rounds = min(2 * ROUNDS, math.ceil(MOST_WARMING_RUNS * ROUNDS / runs))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(THREADS) as pool:
        os.environ["ANYSHAPE_CACHE_DIR"] = folder
        work = Soak(device, Path(folder))
        for first in range(0, (warm_rounds + ROUNDS) * stretches, stretches):
            outcomes.append(sum(pool.map(work.stretch, range(first, first + stretches)), Counter()))
            usages.append(Usage.now())
    warm, *later = usages[warm_rounds - 1 :]
    counts = sum(outcomes[warm_rounds:], Counter())
    seconds = time.monotonic() - start
    print(f"{device}: a warm-up, {ROUNDS * stretches * RUNS_FOR_EACH_LOAD} runs, {seconds:.0f} s")
    print("  " + ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))
    print(f"  anonymous KiB: {warm.kib}, and after each tenth", *(usage.kib for usage in later))
    problems = [outcome for outcome in sum(outcomes, Counter()) if outcome.startswith("WRONG")]
    last = later[-1]
    # A driver's own threads may have a file open for a moment.
    files = min(usage.files for usage in later[-3:])
    growth = last.kib - warm.kib
    if growth > MOST_GROWTH_KIB or files > warm.files or last.threads > warm.threads + THREADS:
        problems.append(f"the process grew from {warm} to {last}")
    return problems


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="the default is cpu, and then vulkan with a tenth as many")
    parser.add_argument("--runs", type=int, default=100_000, help="in thousands at least")
    arguments = parser.parse_args()
    if arguments.device:
        problems = soak(arguments.device, arguments.runs)
    else:
        problems = soak("cpu", arguments.runs) + soak("vulkan", arguments.runs // 10)
    print(*problems or ["no problems"], sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
