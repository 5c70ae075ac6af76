"""The hardware check's bundle, packed small and run without the project or any package."""

import json
import math
import os
import re
import shutil
import struct
import subprocess
import sys
import time
from pathlib import Path

import onnx
import pytest

import anyshape

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT))

from bench.hardware.check.compare import Output, difference  # noqa: E402
from bench.hardware.seeded import with_seeded_weights  # noqa: E402
from bench.transformer import write_transformer  # noqa: E402

# Plain, narrow, with an operand that decides its structure, a sequence, and unsupported.
CASES = "add|castlike_FLOAT_to_FLOAT8E4M3FN|unsqueeze_axis_1|identity_sequence|adam"


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packed")
    words = ["-o", folder / "bundle.tar.gz", "--only", f"^(test_({CASES})|matmul 8x384)$"]
    words += ["--target", "spirv", "--target", "sm_75", "--target", "gfx942"]
    environment = os.environ | {"ANYSHAPE_CACHE_DIR": str(folder)}
    script = ROOT / "bench/hardware/pack.py"
    subprocess.run([sys.executable, script, *words], env=environment, check=True)
    return folder / "bundle.tar.gz"


@pytest.fixture
def bundle(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    return tmp_path / "anyshape-check"


def keep_jobs(bundle, *rows):
    manifest = json.loads((bundle / "manifest.json").read_text())
    manifest["jobs"] = [job for row in rows for job in manifest["jobs"] if job["row"] == row]
    (bundle / "manifest.json").write_text(json.dumps(manifest))


def run(bundle, *words, status=0, **environment):
    """Returns the report, or the error."""
    environment |= {"PATH": "/usr/bin:/bin", "PYTHON": os.path.realpath(sys.executable)}
    result = subprocess.run(
        [bundle / "run", *words], cwd=bundle.parent, env=environment, capture_output=True, text=True
    )
    report = (bundle.parent / "report.md").read_text()
    assert result.returncode == status, result.stderr + report
    return report or result.stderr


def test_it_checks_cases_and_sweeps_tiles(bundle):
    report = run(bundle, "--device", "vulkan:0")
    assert "| vulkan:0 | cases | 3 | 0 | 0 | 0 |" in report
    variants = len({path.read_bytes() for path in bundle.glob("modules/chain*")})
    assert variants >= 2 and f"| vulkan:0 | tiles | {variants} | 0 | 0 | 0 |" in report
    assert "leaves out 1 cases that take or give sequences" in report
    assert "leaves out 1 cases that the compiler refuses" in report


def test_a_wrong_answer_or_a_damaged_module_costs_only_its_job(bundle):
    keep_jobs(bundle, "test_unsqueeze_axis_1", "test_add", "test_castlike_FLOAT_to_FLOAT8E4M3FN")
    sets = json.loads((bundle / "data/test_add.json").read_text())
    sets[0]["outputs"][0]["data"] = sets[0]["inputs"][0]["data"]
    (bundle / "data/test_add.json").write_text(json.dumps(sets))
    os.truncate(bundle / "modules/test_unsqueeze_axis_1.anyshape", 500)
    report = run(bundle, "--device", "vulkan:0", status=1)
    assert "| vulkan:0 | cases | 1 | 2 | 0 | 0 |" in report
    assert "output 'sum' has" in report and "the module is damaged" in report


def test_a_job_that_hangs_does_not_break_the_time_limit(bundle):
    keep_jobs(bundle, "test_unsqueeze_axis_1", "test_add")
    (bundle / "data/test_add.json").unlink()
    os.mkfifo(bundle / "data/test_add.json")
    start = time.monotonic()
    report = run(bundle, "--device", "vulkan:0", "--seconds", "6")
    assert time.monotonic() - start < 6
    assert re.search("vulkan:0, cases: time ran out.*test_add", report)


@pytest.mark.parametrize(("device", "gpu"), [("cuda:0", "sm_86"), ("hip:0", "gfx942")])
def test_it_finds_a_gpu_and_has_code_for_it(device, gpu, bundle, build_dir, command, tmp_path):
    keep_jobs(bundle, "test_add")
    stand_in = "spirv-" + anyshape.devices()[0].capabilities[0]
    module = bundle / "modules/test_add.anyshape"
    command("inspect", module, "--target", stand_in, "--extract", tmp_path)
    report = run(
        bundle,
        LD_LIBRARY_PATH=build_dir / "tests/runtime/driver_mock",
        MOCK_GPUS=gpu,
        MOCK_CPU_IMAGE=tmp_path / f"{stand_in}.so",
    )
    assert f"| {device} | cases | 1 | 0 | 0 | 0 |" in report


def test_no_device_is_an_error(bundle, tmp_path):
    message = run(bundle, status=1, VK_ICD_FILENAMES=tmp_path / "none.json")
    assert "there is no Vulkan, CUDA or HIP device" in message


def test_seeded_weights_leave_the_run_as_it_was(command, tmp_path):
    write_transformer(tmp_path / "real.onnx", 1)
    seeded = with_seeded_weights(onnx.load(tmp_path / "real.onnx"))
    assert len(seeded) < (tmp_path / "real.onnx").stat().st_size / 10
    (tmp_path / "seeded.onnx").write_bytes(seeded)

    def facts(name):
        words = ["--target", "spirv", "--json", "--dim", "batch=1", "--dim", "length=70"]
        shown = json.loads(command("inspect", tmp_path / name, *words).stdout)
        return [shown[key] for key in ("dispatches", "operations", "bytes_read", "bytes_written")]

    assert facts("seeded.onnx") == facts("real.onnx")


@pytest.mark.parametrize(
    ("got", "wanted", "tolerance", "agree"),
    [
        (1.0005, 1.0, None, True),
        (1.002, 1.0, None, False),
        (math.nan, 1.0, None, False),
        (-math.nan, math.nan, None, True),
        (1.0, math.inf, None, False),
        (1.00005, 1.0, 1e-4, True),
        (1.0002, 1.0, 1e-4, False),
        (math.nan, 1.0, 1e-4, False),
    ],
)
def test_floats_are_compared_within_their_bounds(got, wanted, tolerance, agree):
    expected = {"type": 1, "shape": [1], "width": 4, "rtol": 1e-3, "atol": 1e-7}
    expected["data"] = struct.pack("f", wanted).hex()
    assert (difference(Output(1, [1], struct.pack("f", got)), expected, tolerance) is None) == agree
