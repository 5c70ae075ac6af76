"""Times each model from an empty cache to its first answer, beside OpenVINO.

Every time comes from a fresh process, the engines taking turns, and leaves out Python's imports.
The answers are checked against ONNX Runtime's. A ratio is the median of the rounds' ratios, and
below 1 Anyshape is quicker.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean, median

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from bench.catalogue import MODELS, SUITES, Array, Feed, Row
from bench.engines import ENGINES, Anyshape, Engine, OnnxRuntime, OpenVino
from bench.race import checked_error, in_turn, speed_ratios
from bench.report import Setup, markdown_table, positive, run_main
from bench.worker import EngineError, Worker

ENTRANTS = [Anyshape.name, OpenVino.name]


def first_answer(engine: Engine, path: Path, feed: Feed) -> tuple[float, list[Array]]:
    """Returns the milliseconds from opening the file to the first answer, and that answer."""
    start = time.perf_counter()
    engine.open(path)
    outputs = engine.run(feed)
    return 1000 * (time.perf_counter() - start), outputs


def start_cold(name: str, row: Row, threads: int) -> tuple[float, list[Array]]:
    model = MODELS[row.model]
    with (
        tempfile.TemporaryDirectory() as cache,
        Worker(ENGINES[name], threads, {"ANYSHAPE_CACHE_DIR": cache}) as worker,
    ):
        return worker.call(first_answer, model.require(), model.inputs(row.dims))


def time_row(row: Row, threads: int, rounds: int) -> dict[str, list[float]]:
    # This also reads the file, for which the first engine would otherwise pay.
    _, expected = start_cold(OnnxRuntime.name, row, threads)
    times: dict[str, list[float]] = {name: [] for name in ENTRANTS}
    for turn in range(rounds):
        for name in in_turn(ENTRANTS, turn):
            milliseconds, outputs = start_cold(name, row, threads)
            checked_error(name, outputs, expected)
            times[name].append(milliseconds)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("--threads", type=positive, default=2, help="default: 2")
    option("--rows", default="", metavar="TEXT", help="only rows that contain TEXT; commas mean or")
    option("--rounds", type=positive, default=5, help="default: 5")
    arguments = parser.parse_args()

    firsts = {row.model: row for row in reversed(SUITES["all"])}
    filters = arguments.rows.split(",")
    rows = [row for row in reversed(firsts.values()) if any(text in row.label for text in filters)]
    if not rows:
        parser.error(f"no row contains '{arguments.rows}'")
    lines, ratios = [], []
    for row in rows:
        times = time_row(row, arguments.threads, arguments.rounds)
        ratios.append(1 / speed_ratios(times)[OpenVino.name])
        lines.append(
            [row.label, *(f"{median(t):.0f}" for t in times.values()), f"{ratios[-1]:.2f}x"]
        )
        print(*lines[-1], sep="  ", file=sys.stderr)
    for label, value in (("geometric mean", geometric_mean(ratios)), ("maximum", max(ratios))):
        lines.append([f"**{label}**", "", "", f"**{value:.2f}x**"])
    header = ["model", *(f"{ENGINES[name].title} ms" for name in ENTRANTS), "ratio"]
    print(f"{markdown_table(header, lines)}\n\n{Setup.detect(ENTRANTS, arguments.threads)}")


if __name__ == "__main__":
    run_main(main, EngineError)
