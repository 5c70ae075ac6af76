"""Real models with only SPIR-V agree with ONNX Runtime on Vulkan and, finalised, on the CPU."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import anyshape

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from bench.catalogue import MODELS, TOLERANCE, relative_error
from bench.engines import OnnxRuntime


@pytest.mark.models
@pytest.mark.parametrize("device", ["cpu", "vulkan"])
@pytest.mark.parametrize("name", ["minilm", "resnet18"])
def test_the_second_load_of_a_portable_module_compiles_nothing(
    name, device, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("ANYSHAPE_CACHE_DIR", str(tmp_path / "cache"))
    model, module = MODELS[name], tmp_path / "model.anyshape"
    # Without its graph, a CPU has nothing but the SPIR-V to go by.
    anyshape.compile(model.require(), module, ["spirv"], strip=True)
    reference = OnnxRuntime(threads=1)
    reference.open(model.require())

    for allow_compile, dims in zip([True, False], model.check_dims[1:3], strict=True):
        start = time.perf_counter()
        session = anyshape.InferenceSession(module, device=device, allow_compile=allow_compile)
        seconds = time.perf_counter() - start
        feed = model.inputs(dims)
        outputs = zip(session.run(None, feed), reference.run(feed), strict=True)
        error = max(relative_error(actual, wanted) for actual, wanted in outputs)
        with capsys.disabled():
            print(f"\n{name} on {device}: opened in {seconds:.2f} s; {dims} {error:.1e}", end=" ")
        assert error <= TOLERANCE
    assert len(list(tmp_path.glob("cache/*.finalized"))) == (device == "cpu")
    shutil.rmtree(tmp_path)


def print_error_without_64_bits(name):
    (device,) = [device for device in anyshape.devices() if device.name == "vulkan:0"]
    assert not {"shaderInt64", "shaderFloat64"} & set(device.capabilities)
    model, reference = MODELS[name], OnnxRuntime(threads=1)
    reference.open(model.require())
    session = anyshape.InferenceSession(model.require(), device=device)
    for dims in model.check_dims[1:3]:
        feed = model.inputs(dims)
        outputs = zip(session.run(None, feed), reference.run(feed), strict=True)
        print(max(relative_error(actual, wanted) for actual, wanted in outputs))


@pytest.mark.models
@pytest.mark.parametrize("name", ["minilm", "resnet18"])
def test_a_vulkan_device_needs_neither_int64_nor_float64(name, monkeypatch, capsys):
    MODELS[name].require()
    loader = Path(os.environ["ANYSHAPE_BUILD_DIR"]).absolute() / "tests/runtime/vulkan_mock"
    monkeypatch.setenv("LD_LIBRARY_PATH", str(loader), os.pathsep)
    monkeypatch.setenv("VULKAN_MOCK_FAULT", "no_64_bits")
    monkeypatch.setenv("ANYSHAPE_VULKAN_CHECK", "1")
    monkeypatch.setenv("ANYSHAPE_NO_CACHE", "1")
    script = f"import {Path(__file__).stem} as tests; tests.print_error_without_64_bits({name!r})"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parent)
    first, second = map(float, printed.split())
    with capsys.disabled():
        print(f"\n{name} without 64 bits: {first:.1e}, {second:.1e}", end=" ")
    assert max(first, second) <= TOLERANCE
