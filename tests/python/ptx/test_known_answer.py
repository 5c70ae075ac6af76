"""A GPU's matrix instructions are tested before a program that has them is loaded.

Each run is a process of its own, on the recording driver. A driver that takes float16 operands for
bfloat16 stands for a faulty one.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import anyshape

sys.path.insert(0, str(Path(__file__).parents[1] / "operators"))

from onnx_models import Input, Model, weights

MATRICES = "spirv-matrix-16x16x16-32"
WARNING = "warning: device 'cuda:0' gave wrong answers in a test of the matrix instructions"
W = weights(96, 70)
MODEL = Model("y = MatMul(x, w)", x=Input("n 96"), w=W)


@pytest.fixture
def log(build_dir, tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(build_dir / "tests/runtime/driver_mock"))
    monkeypatch.setenv("MOCK_GPUS", "sm_80")
    monkeypatch.setenv("MOCK_LOG", str(tmp_path / "calls"))
    return tmp_path / "calls"


@pytest.fixture
def faulty(monkeypatch):
    monkeypatch.setenv("MOCK_MISREAD", ".f32.f16.f16.f32 .f32.bf16.bf16.f32")


@pytest.fixture
def run(command, log, tmp_path):
    """Checks the model's answer, and gives the number of images loaded and the warnings."""

    def run(path, *words):
        log.write_text("")
        x = MODEL.feed(n=67)["x"]
        np.save(tmp_path / "x.npy", x)
        files = ["--input", f"x={tmp_path / 'x.npy'}", "--output-dir", tmp_path]
        result = command("run", path, "--device", "cuda", *files, *words)
        np.testing.assert_allclose(np.load(tmp_path / "y.npy"), x @ W, atol=3e-2)
        return log.read_text().split().count("load_module"), result.stderr.count(WARNING)

    return run


def module_of(folder, *targets, precision="fp16", strip=True):
    path = folder / "model.anyshape"
    anyshape.compile(MODEL.bytes, path, list(targets), precision=precision, strip=strip)
    return path


@pytest.mark.parametrize(
    ("targets", "strip"), [(["sm_80"], True), (["spirv", MATRICES], True), (["spirv"], False)]
)
def test_each_way_to_matrices_is_tested_once(targets, strip, run, cache, tmp_path):
    module = module_of(tmp_path, *targets, strip=strip)
    assert run(module) == (2, 0)
    assert run(module) == (1, 0)
    assert len(list(cache.glob("*.verdict"))) == 1


def test_another_driver_is_tested_again(run, tmp_path, monkeypatch):
    module = module_of(tmp_path, "sm_80")
    run(module)
    monkeypatch.setenv("MOCK_VERSION", "13010")
    assert run(module) == (2, 0)


@pytest.mark.parametrize(("target", "precision"), [("sm_80", "fp32"), ("spirv", "fp16")])
def test_a_program_without_matrices_has_no_test(target, precision, run, faulty, tmp_path):
    assert run(module_of(tmp_path, target, precision=precision)) == (1, 0)


def test_an_onnx_model_falls_back_on_plain_code(run, faulty, tmp_path):
    (tmp_path / "model.onnx").write_bytes(MODEL.bytes)
    assert run(tmp_path / "model.onnx", "--precision", "fp16") == (2, 1)
    assert run(tmp_path / "model.onnx", "--precision", "fp16") == (1, 1)


@pytest.mark.parametrize("targets", [["sm_80", "spirv"], [MATRICES, "spirv"]])
def test_a_stripped_module_falls_back_on_its_spirv(targets, run, faulty, tmp_path):
    assert run(module_of(tmp_path, *targets)) == (2, 1)


def open_twice(module):
    for _ in range(2):
        anyshape.InferenceSession(module, device="cuda", allow_compile=False)


def test_a_process_needs_no_compiler_or_cache_and_warns_once(
    command, log, faulty, tmp_path, monkeypatch
):
    module = module_of(tmp_path, MATRICES, "spirv")
    command("finalize", module, "-o", module, "--target", "sm_80", "--target", "spirv-sm_80")
    monkeypatch.setenv("ANYSHAPE_NO_CACHE", "1")
    script = f"import {Path(__file__).stem} as tests; tests.open_twice({str(module)!r})"
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=Path(__file__).parent, capture_output=True, check=True
    )
    assert result.stderr.decode().count(WARNING) == 1
    assert log.read_text().split().count("load_module") == 3


def test_a_module_with_only_matrix_code_is_refused(command, log, faulty, tmp_path):
    words = [module_of(tmp_path, "sm_80"), "--device", "cuda", "--dim", "n=1"]
    error = command("run", *words, status=1).stderr.splitlines()[-1]
    assert error.startswith("error: device 'cuda:0' failed the test of its matrix instructions: ")
    assert error.endswith("run `anyshape compile --target spirv-sm_80` on the ONNX model")
