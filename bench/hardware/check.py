"""Checks and times Anyshape on this machine's GPUs, and writes one report.

To do so on another machine, see ./dev hardware --pack --help. The exit status is 1 if anything
failed on Anyshape, or was left undone for lack of time.
"""

import argparse
import importlib.util
import os
import platform
import re
import signal
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import anyshape
from bench.catalogue import EXPORTERS
from bench.hardware import machine, models, race, sweep
from bench.hardware.cases import run_cases
from bench.hardware.contest import TOLERANCES
from bench.hardware.dispatches import profile
from bench.hardware.report import Report
from bench.hardware.settings import Settings
from bench.hardware.survey import choose_devices, describe_torch
from bench.hardware.workers import Clock, Failure
from bench.hardware.workloads import Row
from bench.report import positive

SECTIONS = ("cases", "race", "sweep", "machine")
#: What an engine's process may hold on the device.
RESIDENT_BYTES = 3 << 29


def _pattern(text: str) -> str:
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _folder_of_cases(text: str) -> Path:
    if not any(Path(text).glob("*/model.onnx")):
        raise argparse.ArgumentTypeError(f"no folder in '{text}' holds a model.onnx")
    return Path(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev hardware", description=__doc__)
    option = parser.add_argument

    def some_of(flag: str, choices: Iterable[str], least: str = "+") -> None:
        option(flag, nargs=least, choices=list(choices), default=list(choices), help="default: all")

    option("-o", "--output", type=Path, default=Path("report.md"), help="default: %(default)s")
    some_of("--sections", SECTIONS)
    option("--devices", nargs="+", metavar="NAME", help="as cuda or vulkan:1; default: each GPU")
    some_of("--precisions", sorted(TOLERANCES))
    some_of("--peers", race.PEERS, "*")
    option("--only", type=_pattern, default="", metavar="PATTERN", help="of cases and rows")
    option("--cases", nargs="+", type=_folder_of_cases, default=[], metavar="FOLDER")
    some_of("--models", models.SIZES)
    option("--shapes", type=positive, default=4, help="in each row of the race; default: 4")
    option("--exporter", choices=EXPORTERS, default=EXPORTERS[0], help="default: %(default)s")
    option("--profile", nargs="*", metavar="SIZE", help="as 1x128; default: each model's largest")
    for precision, names in sweep.TILES.items():
        text = f"default: {' '.join(names)}"
        option(f"--{precision}-tiles", nargs="*", default=names, metavar="NAME", help=text)
    option("--torch-device", default="cuda", choices=("cuda", "cpu"), help="default: cuda")
    option("--jobs", type=positive, default=len(os.sched_getaffinity(0)), help="default: the cores")
    option("--seconds", type=positive, default=1200, help="the time limit; default: %(default)s")
    option("--patience", type=positive, default=90, help="seconds that mean a hang; default: 90")
    option("--keep", type=Path, metavar="FOLDER", help="for models that a later check can use")
    arguments = parser.parse_args()
    if arguments.shapes > models.MOST_SHAPES:
        parser.error(f"--shapes must be at most {models.MOST_SHAPES}")
    return arguments


def _race(arguments: argparse.Namespace, settings: Settings, report: Report) -> None:
    rows = []
    largest = []
    for name in dict.fromkeys(arguments.models):
        model = models.SeededModel(name, arguments.exporter)
        own = _matching(models.rows_of(model, arguments.shapes), settings)
        rows += own
        largest += own[-1:]
    if not rows:
        return
    if not settings.torch_device or not all(map(importlib.util.find_spec, models.PACKAGES)):
        report.line(f"The race is left out: it needs {', '.join(models.PACKAGES)}.")
        return
    race.race(rows, list(dict.fromkeys(arguments.peers)), settings, report)
    if arguments.profile is not None:
        named = [row for row in rows if row.label.split()[1] in arguments.profile]
        for row in named if arguments.profile else largest:
            profile(row, settings, report)


def _matching(rows: Iterable[Row], settings: Settings) -> list[Row]:
    return [row for row in rows if re.search(settings.only, row.label)]


def run_sections(arguments: argparse.Namespace, settings: Settings, report: Report) -> None:
    if "cases" in arguments.sections:
        run_cases(arguments.cases, settings, report)
    if "race" in arguments.sections:
        _race(arguments, settings, report)
    peaks = {}
    if "sweep" in arguments.sections and (rows := _matching(sweep.ROWS, settings)):
        tiles = {each: getattr(arguments, f"{each}_tiles") for each in settings.precisions}
        has_peer = bool(settings.torch_device and arguments.peers)
        peaks = sweep.sweep(rows, tiles, has_peer, settings, report)
    if "machine" in arguments.sections:
        machine.measure(peaks, settings, report)


def _torch_device(arguments: argparse.Namespace, clock: Clock, report: Report) -> str:
    if "race" in arguments.sections or ("sweep" in arguments.sections and arguments.peers):
        try:
            report.line(describe_torch(arguments.torch_device, clock))
            return str(arguments.torch_device)
        except Failure as failure:
            report.line(f"PyTorch cannot be used: {failure}")
    return ""


def _introduce(devices: list[anyshape.Device], report: Report) -> None:
    report.heading(f"Anyshape {anyshape.__version__}: hardware check", 1)
    report.note(f"On {platform.platform()}, with Python {platform.python_version()}.")
    for device in devices:
        report.line(f"{device.name} is {device.description}: {', '.join(device.capabilities)}.")
    if any(device.kind in ("software", "cpu") for device in devices):
        report.line("The times of a CPU or a software device say nothing about a GPU's.")


def main() -> int:
    arguments = parse_arguments()
    clock = Clock(time.monotonic() + arguments.seconds, arguments.patience)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: clock.stopped.set())
    with tempfile.TemporaryDirectory(prefix="anyshape-check-") as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        os.environ["ANYSHAPE_CACHE_DIR"] = str(folder.absolute() / "cache")
        # Processes share the cores.
        os.environ |= {"OMP_NUM_THREADS": "2", "TORCHINDUCTOR_COMPILE_THREADS": "4"}
        devices = choose_devices(arguments.devices, clock)
        report = Report(arguments.output)
        _introduce(devices, report)
        settings = Settings(
            devices=[device.name for device in devices],
            precisions=list(dict.fromkeys(arguments.precisions)),
            torch_device=_torch_device(arguments, clock, report),
            only=arguments.only,
            folder=folder,
            jobs=arguments.jobs,
            residents=max(min(device.memory for device in devices) // RESIDENT_BYTES, 1),
            clock=clock,
        )
        run_sections(arguments, settings, report)
    report.close()
    if not report.has_tables:
        sys.exit("error: nothing was checked; see --sections, --models and --only")
    return int(report.has_faults)
