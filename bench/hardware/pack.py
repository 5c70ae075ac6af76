"""Packs the hardware check: an archive for a machine that has a GPU, Python and nothing of ours.

It holds the runtime library, modules that are compiled ahead of time, and the outputs that they
must give. Unpack it there, and start `anyshape-check/run`.
"""

import argparse
import ctypes
import json
import re
import shutil
import sys
import tarfile
import tempfile
import zlib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import anyshape
from bench.catalogue import MODELS
from bench.hardware.check.compare import Record
from bench.hardware.jobs import (
    MODEL_ROWS,
    SWEEPS,
    case_job,
    model_jobs,
    node_tests,
    read_case,
    sweep_jobs,
)
from bench.report import positive

MOST_BYTES = 60_000_000
#: PTX for sm_75 runs on every later NVIDIA card. AMD's code runs only on its own processor.
TARGETS = ["spirv", "sm_75", "gfx942", "gfx1100"]
TARGETS += ["spirv-matrix-16x16x16-32", "spirv-matrix-16x16x16-64"]

_LAUNCHER = """#!/bin/sh
here=$(dirname "$(readlink -f "$0")")
PYTHONPATH=$here${PYTHONPATH:+:$PYTHONPATH} exec "${PYTHON:-python3}" -B -m check "$@"
"""


def copy_libraries(folder: Path) -> None:
    """The runtime, with what a system may lack: fmt, and Vulkan's loader."""
    runtime = Path(anyshape.__file__).parent / "lib/libanyshape_runtime.so"
    folder.mkdir()
    shutil.copyfile(runtime, folder / runtime.name)
    for name in (str(runtime), "libvulkan.so.1"):
        ctypes.CDLL(name)
    loaded = re.findall(
        r"(/\S+/(lib(?:fmt|vulkan)\.so\.\d+)\S*)", Path("/proc/self/maps").read_text()
    )
    for path, name in set(loaded):
        shutil.copyfile(path, folder / name)


def compile_jobs(arguments: argparse.Namespace, folder: Path) -> list[Record | str]:
    def is_wanted(label: str) -> bool:
        return re.search(arguments.only, label) is not None

    targets = arguments.target
    files = [file for suite in arguments.cases for file in suite.glob("*/model.onnx")]
    cases = [*node_tests.node_tests().values(), *(read_case(file.parent) for file in files)]
    # In no order, so that a check that runs out of time has seen some of each operator.
    cases.sort(key=lambda case: zlib.crc32(case.name.encode()))
    cases = [case for case in cases if is_wanted(case.name)]
    rows = [row for row in MODEL_ROWS if is_wanted(row.label)]
    names = list(dict.fromkeys(row.model for row in rows))
    for name in names:
        MODELS[name].require()
    print(f"compiling {len(cases)} cases", file=sys.stderr)
    with ProcessPoolExecutor(arguments.jobs) as pool:
        jobs = list(pool.map(partial(case_job, folder=folder, targets=targets), cases))
    for name in names:
        print(f"compiling {name}", file=sys.stderr)
        jobs += model_jobs([row for row in rows if row.model == name], folder, targets)
    for sweep in SWEEPS:
        if shapes := [shape for shape in sweep.inputs if is_wanted(sweep.label(shape))]:
            print(f"compiling the tiles for weights of {sweep.weight}", file=sys.stderr)
            jobs += sweep_jobs(sweep, shapes, folder, targets)
    return jobs


def write_bundle(arguments: argparse.Namespace, root: Path) -> None:
    for name in ("modules", "data"):
        (root / name).mkdir()
    outcomes = compile_jobs(arguments, root / "modules")
    jobs = [job for job in outcomes if not isinstance(job, str)]
    if not jobs:
        sys.exit(f"error: no case or row that can be packed matches '{arguments.only}'")
    for job in jobs:
        text = json.dumps(job["sets"])
        job["sets"] = re.sub(r"\W", "_", job["row"]) + ".json"
        (root / "data" / job["sets"]).write_text(text)
    manifest = {
        "version": anyshape.__version__,
        "targets": arguments.target,
        "only": arguments.only,
        "left_out": Counter(reason for reason in outcomes if isinstance(reason, str)),
        "jobs": jobs,
    }
    (root / "manifest.json").write_text(json.dumps(manifest))
    copy_libraries(root / "lib")
    source = Path(__file__).parent / "check"
    shutil.copytree(source, root / "check", ignore=shutil.ignore_patterns("__pycache__"))
    (root / "run").write_text(_LAUNCHER)
    (root / "run").chmod(0o755)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("-o", "--output", type=Path, default=Path("dist/anyshape-check.tar.gz"))
    option("--target", action="append", help=f"repeatable; default: {', '.join(TARGETS)}")
    option("--cases", action="append", type=Path, default=[], help="a further folder of cases")
    option("--only", default="", metavar="PATTERN", help="only the cases and rows that match")
    option("--jobs", type=positive, help="processes that compile cases; default: one a core")
    arguments = parser.parse_args()
    arguments.target = arguments.target or TARGETS
    for folder in arguments.cases:
        if not any(folder.glob("*/model.onnx")):
            parser.error(f"no folder in '{folder}' holds a model.onnx")
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as staging:
        root = Path(staging, "anyshape-check")
        root.mkdir()
        write_bundle(arguments, root)
        with tarfile.open(arguments.output, "w:gz", compresslevel=6) as archive:
            archive.add(root, root.name)
    size = arguments.output.stat().st_size
    print(f"wrote {arguments.output}, {size / 1e6:.1f} MB")
    if size > MOST_BYTES:
        sys.exit(f"error: that is over {MOST_BYTES / 1e6:.0f} MB; name fewer targets")


if __name__ == "__main__":
    try:
        main()
    except (OSError, RuntimeError, re.error, anyshape.Error) as error:
        sys.exit(f"error: {error}")
