"""Races Anyshape against ONNX Runtime and OpenVINO, and prints a Markdown table.

Each engine opens each model once, with symbolic dimensions, in a process that is stopped while
another is timed. The engines take turns in short slices, so that a drift in the machine's speed
affects all alike; a ratio is the median of the rounds' ratios, and above 1 Anyshape is faster.
The last timed run of every slice is checked against ONNX Runtime's outputs.

With --fast, Anyshape has precision="fast" and the peers their defaults. Its error may then be that
of OpenVINO's 16-bit arithmetic, or 2% where OpenVINO has none.
"""

import argparse
import itertools
import json
import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import geometric_mean, median

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from bench.catalogue import EXPORTERS, MODELS, SUITES, TOLERANCE, Array, Feed, Row, relative_error
from bench.engines import ENGINES, Anyshape, Engine, OnnxRuntime, OpenVino
from bench.report import Setup, engine_list, markdown_table, positive, run_main
from bench.worker import EngineError, Worker, open_model

SLICE_SECONDS = 0.15
#: Untimed, at the start of each slice: the other engines have just evicted this one's data.
WARM_UP_SECONDS = 0.02
FASTER_PEER = "faster peer"
FAST_TOLERANCE = 0.02
#: However large OpenVINO's is.
MOST_FAST_ERROR = 0.1


@dataclass
class Result:
    """The outcome of one row: its measurements, or why there are none."""

    row: str
    file: str
    #: For each engine, its time in each round.
    milliseconds: dict[str, list[float]] = field(default_factory=dict)
    #: For each engine, its largest relative L2 error.
    errors: dict[str, float] = field(default_factory=dict)
    #: The first engine's speed over each peer's, and over the faster peer's.
    ratios: dict[str, float] = field(default_factory=dict)
    failure: str | None = None


def run_slice(engine: Engine, feed: Feed) -> tuple[float, list[Array]]:
    """Returns the median milliseconds of one slice's runs, and the last run's outputs."""
    for duration in (WARM_UP_SECONDS, SLICE_SECONDS):
        seconds: list[float] = []
        deadline = time.perf_counter() + duration
        while not seconds or time.perf_counter() < deadline:
            start = time.perf_counter()
            outputs = engine.run(feed)
            seconds.append(time.perf_counter() - start)
    return 1000 * median(seconds), outputs


def in_turn(engines: list[str], turn: int) -> list[str]:
    """Returns the order of round `turn`: each round is led by the next engine."""
    leader = turn % max(len(engines), 1)
    return engines[leader:] + engines[:leader]


def race_onnxruntime(
    path: Path,
    feeds: Iterable[Feed],
    threads: int,
    rounds: int,
    timed: Callable[[Engine, Feed], tuple[float, list[Array]]] = run_slice,
) -> Iterator[tuple[list[str], list[Array], list[Array]]]:
    """For each feed: cells with both times and their ratio, our outputs, and ONNX Runtime's."""
    with Worker(Anyshape, threads) as ours, Worker(OnnxRuntime, threads) as theirs:
        workers = {Anyshape.name: ours, OnnxRuntime.name: theirs}
        for worker in workers.values():
            worker.call(open_model, path)
        for feed in feeds:
            times: dict[str, list[float]] = {name: [] for name in workers}
            outputs = {}
            for turn in range(rounds):
                for name in in_turn(list(workers), turn):
                    milliseconds, outputs[name] = workers[name].call(timed, feed)
                    times[name].append(milliseconds)
            cells = [f"{median(its):.4g}" for its in times.values()]
            cells.append(f"{speed_ratios(times)[FASTER_PEER]:.2f}x")
            yield cells, outputs[Anyshape.name], outputs[OnnxRuntime.name]


def checked_error(
    engine: str, outputs: Sequence[Array], expected: Sequence[Array], tolerance: float = TOLERANCE
) -> float:
    """Returns the largest error among the outputs; raises if it is beyond the tolerance."""
    title = ENGINES[engine].title
    if len(outputs) != len(expected):
        raise EngineError(f"{title} gave {len(outputs)} outputs instead of {len(expected)}")
    error = max(map(relative_error, outputs, expected))
    if error > tolerance:
        raise EngineError(f"{title}'s outputs differ from ONNX Runtime's by {error:.1e}")
    return error


def speed_ratios(milliseconds: dict[str, list[float]]) -> dict[str, float]:
    subject, *peers = milliseconds
    ratios = {
        peer: median(a / b for a, b in zip(milliseconds[peer], milliseconds[subject], strict=True))
        for peer in peers
    }
    if peers:
        # Chosen once for the row: the better of two noisy times in each round would be biased.
        ratios[FASTER_PEER] = min(ratios.values())
    return ratios


def open_fast(engine: Engine, path: Path) -> None:
    engine.is_fast = True
    engine.open(path)


def fast_tolerances(outputs: dict[str, list[Array]]) -> dict[str, float]:
    expected = outputs[OnnxRuntime.name]
    # OpenVINO's error is only measured. It is infinite if rounding has changed a shape.
    theirs = max(map(relative_error, outputs.get(OpenVino.name, expected), expected))
    return {
        Anyshape.name: min(theirs, MOST_FAST_ERROR) if theirs > TOLERANCE else FAST_TOLERANCE,
        OpenVino.name: math.inf,
    }


def race_row(
    row: Row,
    path: Path,
    workers: dict[str, Worker],
    engines: list[str],
    rounds: int,
    is_fast: bool = False,
) -> Result:
    feed = MODELS[row.model].inputs(row.dims)
    # This untimed slice also absorbs whatever an engine does on first meeting a shape.
    first = {name: worker.call(run_slice, feed)[1] for name, worker in workers.items()}
    expected = first[OnnxRuntime.name]
    tolerances = fast_tolerances(first) if is_fast else {}
    result = Result(row.label, path.name, {name: [] for name in engines})
    for turn in range(rounds):
        for name in in_turn(engines, turn):
            milliseconds, outputs = workers[name].call(run_slice, feed)
            result.milliseconds[name].append(milliseconds)
            error = checked_error(name, outputs, expected, tolerances.get(name, TOLERANCE))
            result.errors[name] = max(error, result.errors.get(name, 0.0))
    result.ratios = speed_ratios(result.milliseconds)
    return result


def race_model(
    rows: list[Row],
    path: Path,
    engines: list[str],
    threads: int,
    rounds: int,
    is_fast: bool = False,
) -> Iterator[Result]:
    """Races the rows of one model. A failure also fails that model's remaining rows."""
    finished = 0
    try:
        with ExitStack() as stack:
            workers = {}
            for name in dict.fromkeys([*engines, OnnxRuntime.name]):
                workers[name] = stack.enter_context(Worker(ENGINES[name], threads))
                workers[name].call(open_fast if is_fast else open_model, path)
            for row in rows:
                yield race_row(row, path, workers, engines, rounds, is_fast)
                finished += 1
    except EngineError as error:
        for row in rows[finished:]:
            yield Result(row.label, path.name, failure=str(error))


def summarise(results: Sequence[Result]) -> dict[str, dict[str, float]]:
    """Returns each ratio's mean and minimum; nothing if a row failed, which would flatter them."""
    if any(result.failure for result in results) or not results[0].ratios:
        return {}
    columns = {peer: [result.ratios[peer] for result in results] for peer in results[0].ratios}
    return {
        "geometric mean": {peer: geometric_mean(ratios) for peer, ratios in columns.items()},
        "minimum": {peer: min(ratios) for peer, ratios in columns.items()},
    }


def table(results: Sequence[Result], engines: list[str], shows_errors: bool = False) -> str:
    against = {}
    if OnnxRuntime.name in engines[1:]:
        against[OnnxRuntime.name] = f"vs {OnnxRuntime.title}"
    if engines[1:]:
        against[FASTER_PEER] = f"vs {FASTER_PEER}"
    header = ["model", *(f"{ENGINES[name].title} ms" for name in engines), *against.values()]
    inexact = [name for name in engines if shows_errors and name != OnnxRuntime.name]
    header += [f"{ENGINES[name].title}'s error" for name in inexact]
    lines = []
    for result in results:
        if result.failure:
            cells = ["failed"] * (len(header) - 1)
        else:
            cells = [f"{median(result.milliseconds[name]):.2f}" for name in engines]
            cells += [f"{result.ratios[peer]:.2f}x" for peer in against]
            cells += [f"{result.errors[name]:.1e}" for name in inexact]
        lines.append([result.row, *cells])
    for label, ratios in summarise(results).items():
        cells = [""] * len(engines) + [f"**{ratios[peer]:.2f}x**" for peer in against]
        lines.append([f"**{label}**", *cells, *[""] * len(inexact)])
    return markdown_table(header, lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("--threads", type=positive, default=2, help="default: 2")
    option("--suite", choices=SUITES, default="all", help="default: all")
    option("--rows", default="", metavar="TEXT", help="only rows that contain TEXT; commas mean or")
    option("--engines", type=engine_list, default=",".join(ENGINES), help="default: %(default)s")
    option("--rounds", type=positive, default=9, help="default: 9, the fewest worth quoting")
    option("--fast", action="store_true", help="let each engine choose its arithmetic")
    option("--exporter", choices=EXPORTERS, help="default: torchscript; minilm as published")
    option("--json", type=Path, metavar="FILE", help="also write every round's times to FILE")
    arguments = parser.parse_args()

    filters = arguments.rows.split(",")
    rows = [row for row in SUITES[arguments.suite] if any(text in row.label for text in filters)]
    if not rows:
        labels = ", ".join(row.label for row in SUITES[arguments.suite])
        parser.error(f"no row contains '{arguments.rows}'; the rows are {labels}")
    paths = {
        model.name: model.require(
            arguments.exporter if arguments.exporter in model.sources else None
        )
        for model in (MODELS[row.model] for row in rows)
    }

    results = []
    for model, group in itertools.groupby(rows, lambda row: row.model):
        for result in race_model(
            list(group),
            paths[model],
            arguments.engines,
            arguments.threads,
            arguments.rounds,
            arguments.fast,
        ):
            print(f"{result.row} ({result.file}): {result.failure or 'done'}", file=sys.stderr)
            results.append(result)

    setup = Setup.detect(arguments.engines, arguments.threads)
    subject = ENGINES[arguments.engines[0]].title
    arithmetic = setup.describe("each engine's choice of arithmetic") if arguments.fast else setup
    print(f"{table(results, arguments.engines, arguments.fast)}\n\n{arithmetic}")
    print(f"Medians of {arguments.rounds} rounds. Above 1x, {subject} is faster.")
    if arguments.json:
        record = asdict(setup) | {"rows": list(map(asdict, results)), "summary": summarise(results)}
        arguments.json.write_text(json.dumps(record, indent=2) + "\n")
    return 1 if any(result.failure for result in results) else 0


if __name__ == "__main__":
    run_main(main)
