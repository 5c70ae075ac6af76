"""Where a run's time goes, by `anyshape bench --profile`."""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.hardware.report import Report
from bench.hardware.settings import Settings
from bench.hardware.workers import Failure, Worker
from bench.hardware.workloads import Row

SHOWN = 15

#: An object in the command's JSON.
Record = dict[str, Any]


class _Command:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def bench(self, row: Row, flags: list[str]) -> Record:
        words = [sys.executable, "-m", "anyshape", "bench", str(row.workload.path(self._folder))]
        for name, array in row.workload.inputs(row.shapes[len(row.shapes) // 2]).items():
            np.save(self._folder / f"{name}.npy", array)
            words += ["--input", f"{name}={self._folder / name}.npy"]
        environment = os.environ | {"ANYSHAPE_GPU_TILES": ""}
        result = subprocess.run(
            [*words, *flags, "--json"], env=environment, capture_output=True, text=True
        )
        if result.returncode != 0:
            raise RuntimeError(f"anyshape bench ended with {result.returncode}: {result.stderr}")
        record: Record = json.loads(result.stdout)
        return record


def bench(row: Row, flags: list[str], settings: Settings, report: Report) -> Record | None:
    """What `anyshape bench` finds at the row's middle shape. The row has been in a contest."""
    try:
        with closing(Worker(partial(_Command, settings.folder), settings.clock)) as worker:
            record: Record = worker.call("bench", row, flags)
            return record
    except Failure as failure:
        report.problem(f"{' '.join(flags)}: {failure}", row.label, is_fault=True)
        return None


def _origin(nodes: list[str]) -> str:
    """The end of the name of a product or else of the first node, and the operators."""
    operators = [re.sub(r".*\((\w+)\)$", r"\1", node) for node in nodes]
    main = next((node for node in nodes if re.search(r"\((MatMul|Gemm|Conv)\)$", node)), None)
    name = re.sub(r"^node |'| \(\w+\)$", "", main or next(iter(nodes), ""))
    return f"{name[-30:]} {'+'.join(dict.fromkeys(operators))}"[:56]


def _line(dispatches: list[Record]) -> list[str]:
    def total(key: str) -> float:
        return float(sum(dispatch[key] for dispatch in dispatches))

    first, time = dispatches[0], max(total("time_us"), 1e-3)
    return [
        _origin(first["nodes"]),
        first["family"],
        f"{total('launches'):.0f}",
        f"{time / total('launches'):.1f}",
        f"{time:.0f}",
        f"{total('operations') / time / 1e6:.1f}",
        f"{total('bytes') / time / 1e3:.0f}",
        f"{total('tasks') / total('launches'):.0f}",
    ]


def profile(row: Row, settings: Settings, report: Report) -> None:
    """On the first device, at the first precision. Dispatches of one kernel and size are a line."""
    device, precision = settings.devices[0], settings.precisions[0]
    flags = ["--profile", "--device", device, "--precision", precision]
    if (record := bench(row, flags, settings, report)) is None:
        return
    kernels: dict[object, list[Record]] = defaultdict(list)
    for dispatch in record["profile"]:
        kernels[dispatch["kernel"], dispatch["tasks"], dispatch["operations"]].append(dispatch)
    groups = sorted(kernels.values(), key=lambda group: -sum(each["time_us"] for each in group))
    shape = "x".join(map(str, row.shapes[len(row.shapes) // 2]))
    report.heading(
        f"{row.workload.name} {shape} on {device} in {precision}: {len(record['profile'])} "
        f"dispatches, {sum(each['time_us'] for each in record['profile']):.0f} µs",
        3,
    )
    header = ["origin", "family", "count", "µs each", "µs", "TFLOP/s", "GB/s", "groups"]
    report.table(header, [_line(group) for group in groups[:SHOWN]])
