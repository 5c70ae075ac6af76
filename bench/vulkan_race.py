"""Races Anyshape against IREE and ncnn on one Vulkan device, and prints a Markdown table.

The method is that of race.py. The loader must offer exactly one device, so that all engines take
the same: choose it with VK_ICD_FILENAMES. Above 1x, Anyshape is faster.
"""

import argparse
import importlib.metadata
import sys
from contextlib import ExitStack
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import anyshape
from bench.catalogue import MODELS, TOLERANCE, Row, relative_error
from bench.engines import Engine, OnnxRuntime
from bench.race import in_turn, run_slice, speed_ratios
from bench.report import Setup, markdown_table, positive
from bench.vulkan_engines import AnyshapeOnVulkan, Iree, Ncnn
from bench.worker import EngineError, Worker, open_model

THREADS = 2
PEERS = (Iree, Ncnn)
ROWS: dict[Row, tuple[type[Engine], ...]] = {
    Row("minilm", (1, 32)): (Iree,),
    Row("resnet18", (1, 64, 64)): (Iree, Ncnn),
    Row("resnet18", (1, 224, 224)): (Ncnn,),
    Row("mobilenetv2", (1, 224, 224)): (Ncnn,),
}


def race_row(row: Row, rounds: int) -> tuple[dict[str, list[float]], dict[str, str]]:
    """Returns, by title, each engine's milliseconds in each round, or else its error."""
    path, feed = MODELS[row.model].require(), MODELS[row.model].inputs(row.dims)
    with Worker(OnnxRuntime, THREADS) as oracle:
        oracle.call(open_model, path)
        expected = oracle.call(run_slice, feed)[1]
    engines: list[type[Engine]] = [AnyshapeOnVulkan, *ROWS[row]]
    times: dict[str, list[float]] = {engine.title: [] for engine in engines}
    failures = {}
    with ExitStack() as stack:
        workers = {engine.title: stack.enter_context(Worker(engine, THREADS)) for engine in engines}
        for turn in range(rounds):
            for title in in_turn(list(times), turn):
                try:
                    if turn == 0:
                        workers[title].call(open_model, path)
                    milliseconds, outputs = workers[title].call(run_slice, feed)
                    error = max(map(relative_error, outputs, expected))
                    if len(outputs) != len(expected) or error > TOLERANCE:
                        raise EngineError(f"{title} differs from ONNX Runtime by {error:.1e}")
                    times[title].append(milliseconds)
                except EngineError as failure:
                    failures[title] = str(failure)
                    del times[title]
    return times, failures


def cells(times: dict[str, list[float]], failures: dict[str, str]) -> list[str]:
    ratios = speed_ratios(times) if AnyshapeOnVulkan.title in times else {}
    shown = {title: f"{median(rounds):.0f}" for title, rounds in times.items()}
    shown |= dict.fromkeys(failures, "failed")
    return [
        *(shown.get(engine.title, "") for engine in (AnyshapeOnVulkan, *PEERS)),
        *(f"{ratios[peer.title]:.2f}x" if peer.title in ratios else "" for peer in PEERS),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", default="", metavar="TEXT", help="only rows that contain TEXT")
    parser.add_argument("--rounds", type=positive, default=5, help="default: 5")
    arguments = parser.parse_args()
    rows = [row for row in ROWS if arguments.rows in row.label]
    if not rows:
        parser.error(f"no row contains '{arguments.rows}'")
    devices = [device for device in anyshape.devices() if device.name.startswith("vulkan")]
    if len(devices) != 1:
        parser.error(f"there are {len(devices)} Vulkan devices; choose one with VK_ICD_FILENAMES")
    versions = ", ".join(
        f"{peer.title} {importlib.metadata.version(package)}"
        for peer, package in ((Iree, "iree-base-runtime"), (Ncnn, "ncnn"))
    )

    results = {}
    for row in rows:
        results[row.label] = race_row(row, arguments.rounds)
        print(f"{row.label}: {' '.join(cells(*results[row.label]))}", file=sys.stderr)
    header = ["model", *(f"{engine.title} ms" for engine in (AnyshapeOnVulkan, *PEERS))]
    header += [f"vs {peer.title}" for peer in PEERS]
    print(markdown_table(header, [[label, *cells(*each)] for label, each in results.items()]))
    [device] = devices
    print(f"\nOn the {device.kind} device {device.description}; {Setup.detect([], THREADS).cpu}.")
    print(f"float32; {versions}. Medians of {arguments.rounds} rounds.")
    for label, (_, failures) in results.items():
        for failure in failures.values():
            print(f"- {label}: {failure}")
    return int(any(AnyshapeOnVulkan.title in failures for _, failures in results.values()))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (FileNotFoundError, importlib.metadata.PackageNotFoundError) as missing:
        sys.exit(f"error: {missing}; ./dev race-vulkan installs what is needed")
