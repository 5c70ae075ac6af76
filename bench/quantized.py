"""Races narrowed models against ONNX Runtime and OpenVINO, and against Anyshape's own float32.

The method is that of race.py. All engines open the same file, which ONNX Runtime's tools make on
first use. `int4` lets an engine round activations to int8, and `int4-float` does not.
"""

import argparse
import itertools
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from bench.catalogue import MODELS, TOLERANCE, Array, Row, relative_error
from bench.engines import ENGINES, Anyshape, Engine, OnnxRuntime, OpenVino
from bench.quantize import narrowed
from bench.race import FASTER_PEER, in_turn, run_slice, speed_ratios
from bench.report import Setup, markdown_table, positive, run_main
from bench.worker import EngineError, Worker, open_model

FLOAT32 = "float32"
#: The forms that `quantize_static` writes.
STATIC = ("qdq", "qoperator")
_MINILM = (Row("minilm", (1, 16)), Row("minilm", (1, 128)), Row("minilm", (8, 77)))
_STEP = Row("distilgpt2-step", (1, 1, 128))

#: The rows of one file are adjacent.
ROWS = (
    *(("int8", row) for row in _MINILM),
    *(("int4", row) for row in (*_MINILM, _STEP)),
    *(("int4-float", row) for row in (_MINILM[1], _STEP)),
    ("float16", _MINILM[1]),
    *(
        (form, Row(model, (1, 224, 224)))
        for model in ("resnet18", "resnet50", "mobilenetv2")
        for form in STATIC
    ),
)

#: The relative L2 error allowed from ONNX Runtime. Where activations are rounded, one flipped step
#: changes all that follows. Without VNNI, ONNX Runtime's convolutions also saturate.
TOLERANCES = {
    "float16": 5e-3,
    "int8": 0.15,
    "int4": 0.05,
    "int4-float": TOLERANCE,
    "qdq": 0.2,
    "qoperator": 0.2,
}
#: The error allowed from float32, as a multiple of ONNX Runtime's.
MOST_LOSS = 1.2


def open_narrowed(engine: Engine, path: Path, precision: str) -> None:
    if isinstance(engine, OpenVino):
        # It ignores accuracy_level, and takes this setting instead.
        engine.settings["DYNAMIC_QUANTIZATION_GROUP_SIZE"] = 32 if precision == "int4" else 0
    engine.open(path)


def check(name: str, outputs: list[Array], first: dict[str, list[Array]], precision: str) -> None:
    """No engine may lose much more than ONNX Runtime does, and Anyshape must be close to it."""

    def error(actual: list[Array], engine: str) -> float:
        return max(relative_error(*pair) for pair in zip(actual, first[engine], strict=True))

    title = ENGINES[name].title
    loss, usual = error(outputs, FLOAT32), error(first[OnnxRuntime.name], FLOAT32)
    # Without VNNI, OpenVINO's integer convolutions saturate more than ONNX Runtime's.
    saturates = name == OpenVino.name and precision in STATIC
    if loss > MOST_LOSS * usual and not saturates:
        raise EngineError(f"{title} is {loss:.1e} from float32, and ONNX Runtime {usual:.1e}")
    distance = error(outputs, OnnxRuntime.name)
    if (name == Anyshape.name or saturates) and distance > TOLERANCES[precision]:
        raise EngineError(f"{title}'s outputs differ from ONNX Runtime's by {distance:.1e}")


def race_row(precision: str, row: Row, workers: dict[str, Worker], rounds: int) -> list[str]:
    feed = MODELS[row.model].inputs(row.dims)
    first = {name: worker.call(run_slice, feed)[1] for name, worker in workers.items()}
    names = list(workers)
    times: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(rounds):
        for name in in_turn(names, turn):
            milliseconds, outputs = workers[name].call(run_slice, feed)
            times[name].append(milliseconds)
            if name != FLOAT32:
                check(name, outputs, first, precision)
    over_peers = speed_ratios({name: times[name] for name in names if name != FLOAT32})[FASTER_PEER]
    over_float = speed_ratios({name: times[name] for name in (Anyshape.name, FLOAT32)})[FLOAT32]
    cells = [f"{median(times[name]):.2f}" if name in times else "" for name in (*ENGINES, FLOAT32)]
    return [f"{row.label} {precision}", *cells, f"{over_peers:.2f}x", f"{over_float:.2f}x"]


def race(rows: list[tuple[str, Row]], threads: int, rounds: int) -> Iterator[list[str]]:
    with ExitStack() as stack:
        workers = {name: stack.enter_context(Worker(ENGINES[name], threads)) for name in ENGINES}
        workers[FLOAT32] = stack.enter_context(Worker(Anyshape, threads))
        for (precision, model), group in itertools.groupby(rows, lambda r: (r[0], r[1].model)):
            source = MODELS[model].require()
            path = narrowed(source, precision)
            # OpenVINO cannot open QLinearConv with a scale for each channel, nor QGemm.
            able = [name for name in ENGINES if (name, precision) != (OpenVino.name, "qoperator")]
            for name in able:
                workers[name].call(open_narrowed, path, precision)
            workers[FLOAT32].call(open_model, source)
            for _, row in group:
                entrants = {name: workers[name] for name in (*able, FLOAT32)}
                cells = race_row(precision, row, entrants, rounds)
                print(*cells, sep="  ", file=sys.stderr)
                yield cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("--threads", type=positive, default=2, help="default: 2")
    option("--rows", default="", metavar="TEXT", help="only rows that contain TEXT; commas mean or")
    option("--rounds", type=positive, default=9, help="default: 9, the fewest worth quoting")
    arguments = parser.parse_args()

    labels = [f"{row.label} {precision}" for precision, row in ROWS]
    filters = arguments.rows.split(",")
    rows = list(itertools.compress(ROWS, (any(t in label for t in filters) for label in labels)))
    if not rows:
        parser.error(f"no row contains '{arguments.rows}'; the rows are {', '.join(labels)}")

    times = [f"{engine.title} ms" for engine in ENGINES.values()]
    header = ["model", *times, f"our {FLOAT32} ms", f"vs {FASTER_PEER}", f"vs {FLOAT32}"]
    print(markdown_table(header, list(race(rows, arguments.threads, arguments.rounds))))
    print(f"\n{Setup.detect(list(ENGINES), arguments.threads).describe('narrowed weights')}")
    print(f"Medians of {arguments.rounds} rounds. Above 1x, {Anyshape.title} is faster.")


if __name__ == "__main__":
    run_main(main, EngineError)
