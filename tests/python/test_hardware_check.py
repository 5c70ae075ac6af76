"""The hardware check and its kit, on the Vulkan device and without PyTorch."""

import json
import math
import os
import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT))

from bench.hardware import dispatches, models, race  # noqa: E402
from bench.hardware.chains import Chain  # noqa: E402
from bench.hardware.contest import Entrant, Result, run_contest  # noqa: E402
from bench.hardware.engine import Anyshape  # noqa: E402
from bench.hardware.report import Report  # noqa: E402
from bench.hardware.settings import Settings  # noqa: E402
from bench.hardware.workers import Clock  # noqa: E402
from bench.hardware.workloads import Row  # noqa: E402

CHECK = [sys.executable, "-m", "bench.hardware"]
CHAIN = Chain((32,), layers=2)
ROWS = [Row(f"chain {rows}", CHAIN, ((rows,), (rows + 1,))) for rows in (2, 5, 300)]


def run(*words, status=0, cwd=ROOT, env=None):
    result = subprocess.run(list(map(str, words)), cwd=cwd, env=env, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def cells(report, label):
    """Of the first line of a table that has this label."""
    return re.search(rf"^\| {label} \| (.*) \|$", report, re.MULTILINE)[1].split(" | ")


def write_case(folder, answer):
    (folder / "test_data_set_0").mkdir(parents=True)
    text = '<ir_version: 9, opset_import: ["": 17]> g (float[n] x) => (float[n] y) { y = Neg(x) }'
    onnx.save(onnx.parser.parse_model(text), folder / "model.onnx")
    for name, value in (("input_0", 2), ("output_0", answer)):
        tensor = onnx.numpy_helper.from_array(np.full(3, value, np.float32))
        onnx.save_tensor(tensor, folder / f"test_data_set_0/{name}.pb")


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kit")
    run(sys.executable, "-m", "bench.hardware.kit", "-o", folder, "--level", "0")
    return folder


def test_the_kit_compiles_with_its_own_libraries(kit, build_dir, tmp_path):
    write_case(tmp_path, -2)
    script = (
        "import anyshape; anyshape.InferenceSession('model.onnx');"
        "print(open('/proc/self/maps').read())"
    )
    maps = run(kit / "run", sys.executable, "-c", script, cwd=tmp_path, env=bare(tmp_path))
    folders = set(re.findall(r"(/\S+)/(?:libLLVM|libanyshape_compiler|_native)\S*", maps))
    assert len(folders) == 3 and all("/anyshape-kit-" in folder for folder in folders)
    assert not any(map(os.path.exists, folders)) and str(build_dir) not in maps


def bare(home):
    return {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "HOME": str(home)}


def test_the_kit_checks_cases_and_sweeps_with_no_checkout(kit, tmp_path):
    write_case(tmp_path / "cases/mine", -2)
    words = ["--sections", "cases", "sweep", "--devices", "vulkan", "--precisions", "fp32"]
    words += ["--only", "^(test_(add|identity_sequence|adam)|mine|gemm 32x384)$", "--peers"]
    words += ["--cases", "cases", "--fp32-tiles", "64"]
    run(kit / "run", *words, cwd=tmp_path, env=bare(tmp_path))
    report = (tmp_path / "report.md").read_text()
    assert cells(report, "vulkan:0") == ["3", "0", "1", "0", "0"]
    default, forced, distance, rate = map(float, cells(report, "gemm 32x384"))
    assert distance == pytest.approx(default / min(default, forced), abs=0.02)
    assert rate == pytest.approx(2 * 32 * 384 * 384 / default / 1e6, rel=0.02)
    assert "Problems" not in report


def test_the_kit_names_a_python_that_it_does_not_serve(kit, tmp_path):
    (tmp_path / "run").write_bytes((kit / "run").read_bytes())
    (tmp_path / "manifest.json").write_text(json.dumps({}))
    assert "pack it with --python 3." in run(sys.executable, tmp_path / "run", status=1)


def test_a_wrong_or_damaged_case_costs_only_itself(tmp_path):
    for name, answer in (("mine_right", -2), ("mine_wrong", 2), ("mine_damaged", -2)):
        write_case(tmp_path / name, answer)
    (tmp_path / "mine_damaged/model.onnx").write_bytes(b"\xff" * 9)
    words = ["--sections", "cases", "--devices", "vulkan", "--only", "^mine", "--cases", tmp_path]
    run(*CHECK, *words, "-o", tmp_path / "report.md", status=1)
    report = (tmp_path / "report.md").read_text()
    assert cells(report, "vulkan:0") == ["1", "0", "0", "2", "0"]
    assert "(mine_wrong)" in report and "(mine_damaged)" in report


def test_it_measures_the_machine(tmp_path):
    run(*CHECK, "--sections", "machine", "--devices", "cpu", "-o", tmp_path / "report.md")
    units, bandwidth, latency, _ = map(float, cells((tmp_path / "report.md").read_text(), "cpu"))
    assert 1 <= units <= os.cpu_count() and bandwidth > 0 and latency > 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "there is no Vulkan, CUDA or HIP device"),
        (["--devices", "tpu"], "there is no device 'tpu'"),
        (["--devices", "cpu", "--sections", "sweep", "--peers", "--only", "^$"], "nothing was"),
    ],
)
def test_checking_nothing_is_an_error(words, message, tmp_path):
    hidden = {"VK_ICD_FILENAMES": "none", "VK_DRIVER_FILES": "none", "CUDA_VISIBLE_DEVICES": ""}
    words = [*CHECK, *words, "-o", tmp_path / "report.md"]
    assert message in run(*words, status=1, env=os.environ | hidden)


class Faulty(Anyshape):
    """Misbehaves at the second row."""

    def __init__(self, fault, *arguments):
        super().__init__(*arguments)
        self.fault = fault

    def prepare(self, row):
        if row == ROWS[1] and self.fault == "crash":
            os.abort()
        super().prepare(row)

    def time(self, row, duration):
        if row == ROWS[1] and self.fault == "hang":
            time.sleep(600)
        seconds = super().time(row, duration)
        if row == ROWS[1] and self.fault == "wrong":
            self._runs[row][1]._output[-1] = 0
        if row == ROWS[1] and self.fault == "unwritten":
            self._runs[row][0].spoil_output()
        return seconds


def contest(folder, fault, clock):
    settings = Settings(["cpu"], ["fp32"], "", "", folder, jobs=2, residents=2, clock=clock)
    report = Report(folder / "report.md")
    entrant = Entrant("cpu", "fp32", ROWS, partial(Faulty, fault, folder, "cpu", "fp32"))
    results = run_contest([entrant], 0.01, settings, report)
    return [results[row.label, "fp32", "cpu"] for row in ROWS], settings, report


@pytest.mark.parametrize(
    ("fault", "trouble", "reason"),
    [
        ("crash", "failed", "its process ended with -6"),
        ("hang", "failed", "no answer in 15 s"),
        ("wrong", "wrong", "the relative error is over 0.0001"),
        ("unwritten", "wrong", "the relative error is over 0.0001"),
    ],
)
def test_a_fault_costs_only_its_row(fault, trouble, reason, tmp_path):
    results, _, report = contest(tmp_path, fault, Clock(math.inf, 15))
    assert [result.trouble for result in results] == ["", trouble, ""]
    assert all(result.valid_seconds > 0 and result.error < 1e-5 for result in results[::2])
    report.close()
    assert report.has_faults and reason in (tmp_path / "report.md").read_text()


def test_a_hang_does_not_break_the_time_limit(tmp_path):
    clock = Clock(time.monotonic() + 4, 600)
    results, _, report = contest(tmp_path, "hang", clock)
    assert time.monotonic() < clock.deadline + 3
    assert results[1].trouble == "no time" and report.has_faults


def test_a_profile_has_a_line_for_each_kernel(tmp_path):
    _, settings, report = contest(tmp_path, "", Clock(math.inf, 60))
    dispatches.profile(ROWS[2], settings, report)
    text = (tmp_path / "report.md").read_text()
    assert "301 on cpu in fp32: 2 dispatches" in text
    assert sum(map(int, re.findall(r"MatMul \| \w+ \| (\d+) \|", text))) == 2


def test_a_wrong_answer_wins_no_race():
    results = {"cuda": Result(1e-3, 1e-3), "vulkan": Result(1e-4, 0.5, "wrong")}
    assert race.cells(results | {"eager": Result(3e-3, 2e-3)}, list(results), ["eager"]) == [
        *("1.000", "wrong", "3.000"),
        *("3.00x", ""),
        *("1.0e-03", "5.0e-01", "2.0e-03"),
    ]


@pytest.mark.parametrize("name", models.SIZES)
@pytest.mark.parametrize("count", [1, 4, 7, models.MOST_SHAPES])
def test_each_shape_of_a_row_is_new(name, count):
    rows = models.rows_of(models.SeededModel(name, "torchscript"), count)
    for row, (batch, middle) in zip(rows, models.SIZES[name], strict=True):
        assert len(set(row.shapes)) == count and {dims[0] for dims in row.shapes} == {batch}
        assert np.mean([dims[1] for dims in row.shapes]) == pytest.approx(middle, rel=0.02)
