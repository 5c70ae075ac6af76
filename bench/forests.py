"""Races scikit-learn's forests of 500 trees against ONNX Runtime, by the method of race.py."""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import numpy as np

from bench.catalogue import Array, Feed
from bench.engines import Engine
from bench.race import race_onnxruntime
from bench.report import Setup, add_rounds, markdown_table, run_main
from bench.worker import EngineError

ROWS = 10_000
LABELS = ("1, new each time", "1, repeated", f"{ROWS:,}")
#: The greatest depth of a tree, and whether the probabilities come as ZipMap's dicts.
FORESTS = ((8, True), (8, False), (None, True), (None, False))


def export(depth: int | None, has_maps: bool, path: Path) -> Array:
    """Returns rows that the forest has not seen."""
    from skl2onnx import to_onnx
    from sklearn.datasets import make_classification
    from sklearn.ensemble import RandomForestClassifier

    x, y = make_classification(2000 + ROWS, 30, n_informative=12, n_classes=3, random_state=0)
    rows: Array = x.astype(np.float32)
    forest = RandomForestClassifier(500, max_depth=depth, random_state=0).fit(rows[:2000], y[:2000])
    path.write_bytes(to_onnx(forest, rows[:1], options={"zipmap": has_maps}).SerializeToString())
    return rows[2000:]


def run_each_row(engine: Engine, feed: Feed) -> tuple[float, list[Array]]:
    """As a server gets them. With one row over and over, a processor predicts every branch."""
    seconds = []
    for row in feed["X"]:
        one = {"X": row[None]}
        start = time.perf_counter()
        outputs = engine.run(one)
        seconds.append(time.perf_counter() - start)
    return 1000 * median(seconds), outputs


def race(threads: int, rounds: int, folder: Path) -> Iterator[list[str]]:
    for depth, has_maps in FORESTS:
        path = folder / "forest.onnx"
        rows = export(depth, has_maps, path)
        results = [
            *race_onnxruntime(path, [{"X": rows}], threads, rounds, run_each_row),
            *race_onnxruntime(path, [{"X": rows[:1]}, {"X": rows}], threads, rounds),
        ]
        for label, (cells, *answers) in zip(LABELS, results, strict=True):
            ours, theirs = (
                np.array([list(row.values()) for row in scores]) if has_maps else scores
                for _, scores in answers
            )
            if not np.allclose(ours, theirs, atol=1e-5):
                raise EngineError("the probabilities differ from ONNX Runtime's")
            yield [f"depth {depth or 'unlimited'}{', ZipMap' * has_maps}", label, *cells]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_rounds(parser, 9)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        lines = list(race(arguments.threads, arguments.rounds, Path(folder)))
    print(markdown_table(["forest", "rows", "Anyshape ms", "ONNX Runtime ms", "ratio"], lines))
    print(f"\n{Setup.detect(['anyshape', 'onnxruntime'], arguments.threads)}")


if __name__ == "__main__":
    run_main(main, EngineError)
