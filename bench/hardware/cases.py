"""Runs ONNX's node tests, and any further cases, by the rules of the test suite."""

import importlib
import re
import sys
import zlib
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import onnx
from onnx import numpy_helper

import anyshape
from bench.hardware.report import Report
from bench.hardware.settings import Settings
from bench.hardware.workers import Failure, OutOfTime, Worker

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests/python/operators"))
conformance: Any = importlib.import_module("conformance")

#: The columns, and the outcomes of conformance.py that each counts.
_COLUMNS = {
    "passed": ("passed", "specialised"),
    "disputed or random": ("disputed", "random"),
    "refused": ("refused",),
    "failed": ("failed",),
    "no time": ("late",),
}


def _read_value(path: Path, port: onnx.ValueInfoProto) -> Any:
    if port.type.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    if port.type.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(path))


def read_case(folder: Path) -> Any:
    """From the layout of ONNX's backend tests, with the tolerances of `anyshape verify`."""
    model = onnx.load(folder / "model.onnx")
    weights = {weight.name for weight in model.graph.initializer}
    inputs = [port for port in model.graph.input if port.name not in weights]

    def read(data: Path, kind: str, ports: Any) -> list[Any]:
        return [_read_value(data / f"{kind}_{n}.pb", port) for n, port in enumerate(ports)]

    data_sets = [
        (read(data, "input", inputs), read(data, "output", model.graph.output))
        for data in sorted(folder.glob("test_data_set_*"))
    ]
    if not data_sets:
        raise FileNotFoundError(f"{folder} has no test_data_set_0")
    return conformance.Case(folder.name, model, data_sets, rtol=1e-3, atol=1e-5)


class _Runner:
    def __init__(self, device: str) -> None:
        self._device = device
        # While this lasts, the driver's device is not made again for each case.
        self._keeper = anyshape.Tensor.empty((1,), device=device)

    def run(self, case: Any) -> tuple[str, str]:
        case = read_case(case) if isinstance(case, Path) else case
        outcome = conformance.run_case(case, self._device)
        return outcome.kind, outcome.reason


def _work(waiting: Iterator[Any], device: str, settings: Settings, report: Report) -> list[str]:
    listed = conformance.read_expected(device)
    kinds = []
    with closing(Worker(partial(_Runner, device), settings.clock)) as worker:
        for case in waiting:
            try:
                kind, reason = worker.call("run", case)
            except Failure as failure:
                kind, reason = "late" if isinstance(failure, OutOfTime) else "failed", str(failure)
            if kind == "failed":
                worker.close()  # The device may be lost.
            if kind in ("failed", "late") or (kind == "refused" and case.name not in listed):
                report.problem(f"{device}: {reason}", case.name, is_fault=kind != "refused")
            kinds.append(kind)
    return kinds


def run_cases(folders: list[Path], settings: Settings, report: Report) -> None:
    """Each of `folders` holds a folder for each case."""
    further = [file.parent for folder in folders for file in folder.glob("*/model.onnx")]
    cases = [*conformance.node_tests().values(), *further]
    cases = [case for case in cases if re.search(settings.only, case.name)]
    if not cases:
        return
    # In no order, so that a check that runs out of time has seen some of each operator.
    cases.sort(key=lambda case: zlib.crc32(case.name.encode()))
    report.heading("Cases")
    jobs = min(settings.jobs, settings.residents)
    lines = []
    for device in settings.devices:
        work = partial(_work, iter(cases), device, settings, report)
        with ThreadPoolExecutor(jobs) as pool:
            shares = [pool.submit(work) for _ in range(jobs)]
        counts = Counter(kind for share in shares for kind in share.result())
        lines.append([device, *(str(sum(counts[k] for k in kinds)) for kinds in _COLUMNS.values())])
        report.progress(f"{len(cases)} cases on {device}")
    report.table(["device", *_COLUMNS], lines)
