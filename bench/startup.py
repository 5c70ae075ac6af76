"""Measures what a steady-state race leaves out: start-up, new shapes, memory and compile time.

Every figure comes from fresh processes, the engines taking turns, and is the median of the
repeats. Times leave out Python's imports; memory is the whole process's. The model is MiniLM,
except for compile time. Only Anyshape has a cache, so a peer's cold and warm figures are alike.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from bench.catalogue import MODELS, Dims, Feed
from bench.cold_start import first_answer
from bench.engines import ENGINES, Engine
from bench.report import Setup, engine_list, markdown_table, positive, run_main
from bench.worker import EngineError, Worker

MINILM = MODELS["minilm"]
MEMORY_SHAPES = 150
NEW_SHAPES = 40
LATER_SHAPES = 1000


def distinct_shapes(count: int, batches: int, lengths: int) -> list[Dims]:
    """Returns seeded (batch, length) pairs in no order, as a server would meet them."""
    shapes: list[Dims] = [(b, n) for b in range(1, batches + 1) for n in range(4, lengths + 1)]
    return random.Random(0).sample(shapes, count)


def new_shape_cost(engine: Engine, path: Path) -> float:
    """Returns the median, over shapes, of the first run's time over a repeated run's."""

    def seconds(feed: Feed) -> float:
        start = time.perf_counter()
        engine.run(feed)
        return time.perf_counter() - start

    engine.open(path)
    # A process's first run has costs that are not the shape's; `first_answer` counts those.
    engine.run(MINILM.inputs((1, 3)))
    ratios = []
    for feed in [MINILM.inputs(dims) for dims in distinct_shapes(NEW_SHAPES, 2, 128)]:
        first = seconds(feed)
        ratios.append(first / median(seconds(feed) for _ in range(3)))
    return median(ratios)


def status_kib(key: str) -> int:
    return int(Path("/proc/self/status").read_text().split(f"{key}:")[1].split()[0])


def peak_memory(engine: Engine, path: Path) -> float:
    """Returns the process's peak resident MiB after running many shapes."""
    engine.open(path)
    for dims in distinct_shapes(MEMORY_SHAPES, 4, 256):
        engine.run(MINILM.inputs(dims))
    # Not getrusage, whose peak is inherited from the parent.
    return status_kib("VmHWM") / 1024


def added_memory(engine: Engine, path: Path) -> float:
    """Returns the resident KiB that random shapes add after the largest of them has run."""
    batches, lengths = 4, 64
    shapes = random.Random(0).choices(
        distinct_shapes(batches * (lengths - 3), batches, lengths), k=LATER_SHAPES
    )
    feeds = {dims: MINILM.inputs(dims) for dims in shapes}
    engine.open(path)
    # The weights are mapped, so each row of a table becomes resident when it is first looked up.
    # That is the file's memory, not the shape's, and only anonymous memory is counted.
    for _ in range(2):
        engine.run(MINILM.inputs((batches, lengths)))
    before = status_kib("RssAnon")
    for dims in shapes:
        engine.run(feeds[dims])
    return status_kib("RssAnon") - before


def planning_share(threads: int, cache: str) -> float:
    """Returns what planning 1 x 16 tokens, the shortest run of the benchmark, adds in percent."""
    words = [sys.executable, "-m", "anyshape", "bench", str(MINILM.require())]
    words += ["--threads", str(threads), "--dim", "input_ids:0=1", "--dim", "input_ids:1=16"]
    text = subprocess.check_output(words, text=True, env=os.environ | {"ANYSHAPE_CACHE_DIR": cache})
    return float(re.findall(r"([\d.]+)% of a run", text)[0])


def measure(
    name: str, threads: int, transformers: dict[int, tuple[Path, Feed]]
) -> dict[str, float]:
    """Takes each figure once for one engine, starting from an empty cache."""
    path, feed = MINILM.require(), MINILM.inputs((1, 16))
    figures = {}
    with tempfile.TemporaryDirectory() as caches:

        def fresh(cache: str) -> Worker:
            folder = Path(caches, cache)
            folder.mkdir(exist_ok=True)
            return Worker(ENGINES[name], threads, {"ANYSHAPE_CACHE_DIR": str(folder)})

        for state in ("cold", "warm"):
            with fresh("minilm") as worker:
                figures[f"first answer, {state} cache, ms"] = worker.call(first_answer, path, feed)[
                    0
                ]
        with fresh("minilm") as worker:
            figures["new shape / repeated shape"] = worker.call(new_shape_cost, path)
        for state, cache in (("cold", "memory"), ("warm", "minilm")):
            with fresh(cache) as worker:
                label = f"peak over {MEMORY_SHAPES} shapes, {state} cache, MiB"
                figures[label] = worker.call(peak_memory, path)
        with fresh("minilm") as worker:
            label = f"added by {LATER_SHAPES} shapes after the largest, KiB"
            figures[label] = worker.call(added_memory, path)

        # Up to the first answer, so that work put off until the first run still counts.
        times = {}
        for depth, transformer in transformers.items():
            with fresh(f"depth-{depth}") as worker:
                times[depth] = worker.call(first_answer, *transformer)[0]
            figures[f"compile {depth} layers, ms"] = times[depth]
        shallow, deep = times
        figures[f"compile {deep} layers / {shallow} layers"] = times[deep] / times[shallow]
    return figures


def table(figures: dict[str, dict[str, list[float]]], engines: list[str]) -> str:
    subject, *peers = (ENGINES[name].title for name in engines)
    lines = []
    for label, samples in figures.items():
        values = [median(samples[name]) for name in engines]
        is_ratio = "/" in label
        cells = [f"{value:.2f}x" if is_ratio else f"{value:.0f}" for value in values]
        cells += [
            "" if is_ratio or peer <= 0 else f"{values[0] / peer:.2f}x" for peer in values[1:]
        ]
        lines.append([label, *cells])
    header = ["lower is better", subject, *peers, *(f"{subject} / {peer}" for peer in peers)]
    return markdown_table(header, lines)


def main() -> None:
    # Workers import this file again, and the onnx package would count towards their memory.
    from bench.transformer import write_transformer

    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("--threads", type=positive, default=2, help="default: 2")
    option(
        "--engines", type=engine_list, default="anyshape,onnxruntime", help="default: %(default)s"
    )
    option("--repeats", type=positive, default=3, help="default: 3")
    option("--depth", type=positive, default=6, metavar="N", help="N and 10 N layers; default: 6")
    option("--json", type=Path, metavar="FILE", help="also write every sample to FILE")
    arguments = parser.parse_args()

    # Whichever engine went first would otherwise pay for reading the disk.
    MINILM.require().read_bytes()
    figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as folder:
        transformers = {}
        for depth in (arguments.depth, 10 * arguments.depth):
            path = Path(folder, f"transformer-{depth}.onnx")
            transformers[depth] = path, write_transformer(path, depth)
        for repeat in range(1, arguments.repeats + 1):
            for name in arguments.engines:
                print(f"{ENGINES[name].title}, {repeat} of {arguments.repeats}", file=sys.stderr)
                for label, value in measure(name, arguments.threads, transformers).items():
                    figures[label][name].append(value)
        shares = [
            planning_share(arguments.threads, str(Path(folder, "cache")))
            for _ in range(arguments.repeats if "anyshape" in arguments.engines else 0)
        ]

    setup = Setup.detect(arguments.engines, arguments.threads)
    print(table(figures, arguments.engines))
    if shares:
        print(f"\nAnyshape plans a new shape of 1 x 16 tokens in {median(shares):.2f}% of a run.")
    print(f"\n{setup}")
    if arguments.json:
        samples = asdict(setup) | {"figures": figures, "planning_percent": shares}
        arguments.json.write_text(json.dumps(samples, indent=2) + "\n")


if __name__ == "__main__":
    run_main(main, EngineError)
