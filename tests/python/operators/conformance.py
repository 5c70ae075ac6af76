"""Runs the node tests of the onnx package through anyshape.backend, and prints the counts.

Each test passes, or is refused as unsupported and has its line in expected_failures/DEVICE.txt.
Anything else is a fault, and so is a pass that is listed. The exit status is 1 if there are faults.
--rewrite lists only refusals, never a wrong answer or a crash.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from node_tests import Case, node_tests

import anyshape
import anyshape.backend

LISTS = Path(__file__).parent / "expected_failures"
SECONDS_FOR_A_TEST = 120

KINDS = {
    "passed": "pass",
    "specialised": "pass with a structural operand specialised",
    "disputed": "run, but have disputed outputs",
    "random": "run, but have random outputs",
    "refused": "are refused as unsupported",
    "failed": "give a wrong answer or another error, or crash",
}


@dataclass
class Outcome:
    kind: str
    reason: str = ""


def all_tests() -> list[str]:
    return list(node_tests())


def fixed_fifth() -> list[str]:
    return [name for name in all_tests() if zlib.crc32(name.encode()) % 5 == 0]


def compare(got, wanted, case: Case) -> None:
    if wanted is None:
        assert got is None, "an empty optional has a value"
    elif isinstance(wanted, list):
        assert isinstance(got, list) and len(got) == len(wanted), "a sequence has another length"
        for item, wanted_item in zip(got, wanted, strict=True):
            compare(item, wanted_item, case)
    else:
        form, wanted_form = (got.dtype, got.shape), (wanted.dtype, wanted.shape)
        assert form == wanted_form, f"an output is {form}, not {wanted_form}"
        if case.atol is None:
            return
        if "float" in wanted.dtype.name:
            tolerances = case.tolerances(wanted.dtype)
            np.testing.assert_allclose(got.astype(float), wanted.astype(float), **tolerances)
        else:
            np.testing.assert_array_equal(got, wanted)


def run_test(name: str, device: str) -> Outcome:
    return run_case(node_tests()[name], device)


def run_case(case: Case, device: str) -> Outcome:
    try:
        prepared = anyshape.backend.prepare(case.model, device, threads=1)
        for inputs, outputs in case.data_sets:
            compare(list(prepared.run(inputs)), outputs, case)
    except anyshape.Error as error:
        return Outcome("refused" if error.code == "unsupported" else "failed", one_line(error))
    except AssertionError as error:
        return Outcome("failed", one_line(error))
    return Outcome(case.exemption or ("specialised" if prepared.specialised else "passed"))


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:300]


def serve(names: list[str], device: str) -> None:
    for name in names:
        signal.alarm(SECONDS_FOR_A_TEST)
        print(json.dumps(asdict(run_test(name, device))), flush=True)


def run_apart(names: list[str], device: str) -> Iterator[tuple[str, Outcome]]:
    """In another process, so that a crash or a hang costs only its own test."""
    while names:
        with tempfile.TemporaryDirectory() as cache:
            worker = subprocess.run(
                [sys.executable, __file__, "--device", device, "--serve", *names],
                env=os.environ | {"ANYSHAPE_CACHE_DIR": cache},
                capture_output=True,
                text=True,
                check=False,
            )
        outcomes = [Outcome(**json.loads(line)) for line in worker.stdout.splitlines()]
        if len(outcomes) < len(names):
            reason = f"exit status {worker.returncode}: {' '.join(worker.stderr.split())[-300:]}"
            outcomes.append(Outcome("failed", reason))
        yield from zip(names, outcomes, strict=False)
        names = names[len(outcomes) :]


def run_tests(names: list[str], device: str, jobs: int = 2) -> dict[str, Outcome]:
    with ThreadPoolExecutor(jobs) as pool:
        shares = pool.map(lambda job: list(run_apart(names[job::jobs], device)), range(jobs))
        return dict(sorted(pair for share in shares for pair in share))


def list_path(device: str) -> Path:
    return LISTS / f"{device.partition(':')[0]}.txt"


def read_expected(device: str) -> dict[str, str]:
    lines = list_path(device).read_text().splitlines() if list_path(device).exists() else []
    return dict(line.split(": ", 1) for line in lines)


def rewrite_expected(device: str, outcomes: dict[str, Outcome]) -> None:
    reasons = {name: why for name, why in read_expected(device).items() if name not in outcomes}
    reasons |= {name: each.reason for name, each in outcomes.items() if each.kind == "refused"}
    list_path(device).write_text("".join(f"{name}: {reasons[name]}\n" for name in sorted(reasons)))


def find_faults(outcomes: dict[str, Outcome], expected: dict[str, str]) -> list[str]:
    faults = []
    for name, outcome in outcomes.items():
        if outcome.kind == "failed":
            faults.append(f"{name}: {outcome.reason}")
        elif outcome.kind == "refused" and name not in expected:
            faults.append(f"{name}: refused, but not listed: {outcome.reason}")
        elif outcome.kind != "refused" and name in expected:
            faults.append(f"{name}: listed as refused, but it runs")
    return faults


def summarize(device: str, outcomes: dict[str, Outcome]) -> str:
    counts = Counter(outcome.kind for outcome in outcomes.values())
    passes = counts["passed"] + counts["specialised"]
    lines = [f"{device}: {passes} of {len(outcomes)} node tests pass"]
    lines += [f"  {counts[kind]:5} {meaning}" for kind, meaning in KINDS.items()]
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", action="append", help="cpu and vulkan by default")
    parser.add_argument("--match", default="", help="only the tests whose names have this pattern")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--rewrite", action="store_true", help="list the refusals that are found")
    parser.add_argument("--serve", nargs="+", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        serve(arguments.serve, arguments.device[0])
        return 0
    names = [name for name in all_tests() if re.search(arguments.match, name)]
    faults = []
    for device in arguments.device or ["cpu", "vulkan"]:
        outcomes = run_tests(names, device, arguments.jobs)
        if arguments.rewrite:
            rewrite_expected(device, outcomes)
        faults += [f"{device}: {fault}" for fault in find_faults(outcomes, read_expected(device))]
        print(summarize(device, outcomes), flush=True)
    print(*faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
