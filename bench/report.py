"""What the benchmarks' command lines and reports have in common."""

import argparse
import importlib.metadata
import importlib.util
import os
import platform
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from bench.engines import ENGINES, Anyshape


def positive(text: str) -> int:
    """Parses a count on the command line."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def add_rounds(parser: argparse.ArgumentParser, rounds: int) -> None:
    """Adds --threads, and --rounds with this default."""
    parser.add_argument("--threads", type=positive, default=2, help="default: 2")
    parser.add_argument("--rounds", type=positive, default=rounds, help=f"default: {rounds}")


def engine_list(text: str) -> list[str]:
    """Parses comma-separated engines. Anyshape comes first: the first is the one being judged."""
    names = list(dict.fromkeys(text.split(",")))
    for name in names:
        if name not in ENGINES:
            raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(ENGINES)}")
        if importlib.util.find_spec(name) is None:
            remedy = "." if name == Anyshape.name else "-r bench/requirements.txt"
            raise argparse.ArgumentTypeError(f"{name} is not installed; run: pip install {remedy}")
    return sorted(names, key=lambda name: name != Anyshape.name)


def build_folder() -> Path:
    """Returns the folder of the build whose tools and mocks are used."""
    default = Path(__file__).resolve().parents[1] / "build/release"
    return Path(os.environ.get("ANYSHAPE_BUILD_DIR") or default).absolute()


def run_main(main: Callable[[], int | None], *expected: type[Exception]) -> NoReturn:
    """Exits with the status of `main`. A missing file or an `expected` error is one line."""
    reported: tuple[type[Exception], ...] = (FileNotFoundError, *expected)
    try:
        sys.exit(main())
    except reported as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def cpu_model() -> str:
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    if "model name" not in fields:
        return platform.machine()
    # A virtual machine often gives only the brand; the numbers still tell the generation.
    numbers = [f"{key} {fields[key]}" for key in ("cpu family", "model") if key in fields]
    return ", ".join([fields["model name"], *numbers])


def version_of(name: str) -> str:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return "(from a build tree)"


@dataclass
class Setup:
    """The hardware and software that a table was measured on."""

    cpu: str
    threads: int
    versions: dict[str, str]

    @staticmethod
    def detect(engines: Sequence[str], threads: int) -> "Setup":
        return Setup(cpu_model(), threads, {name: version_of(name) for name in engines})

    def __str__(self) -> str:
        return self.describe("float32")

    def describe(self, precision: str) -> str:
        engines = ", ".join(f"{ENGINES[name].title} {v}" for name, v in self.versions.items())
        return f"{self.cpu}; threads: {self.threads}; {precision}; {engines}."


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Lays out a column of labels followed by columns of numbers."""
    first, *widths = (max(4, *map(len, column)) for column in zip(header, *rows, strict=True))
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in widths)]
    return "\n".join(
        f"| {' | '.join([label.ljust(first), *map(str.rjust, cells, widths)])} |"
        for label, *cells in (header, rule, *rows)
    )
