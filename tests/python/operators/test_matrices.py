"""Cooperative matrices. `./dev matrices` runs the marked tests, with newer tools than Debian's."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx_models import Input, Model, peer_session, weights

import anyshape

CARD = "spirv-matrix-16x16x16-32"
EXTENSION = b"SPV_KHR_cooperative_matrix"


def models(dtype):
    """Each with its sizes. Their sums have a magnitude near 1."""
    scale = dtype(0.1)
    return {
        "product": (
            Model(
                "p = MatMul(x, w) y = Relu(p)",
                x=Input("n 200", dtype),
                w=weights(200, 96).astype(dtype) * scale,
            ),
            {"n": 131},
        ),
        "convolution": (
            Model(
                "y = Conv<pads = [1, 1, 1, 1], strides = [2, 1]>(x, k)",
                x=Input("n 32 h w", dtype),
                k=weights(40, 32, 3, 3).astype(dtype) * scale,
            ),
            {"n": 2, "h": 13, "w": 9},
        ),
        "attention": (
            Model(
                "s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v)",
                q=Input("2 n 32", dtype, -1, 1),
                k=Input("2 32 n", dtype, -1, 1),
                v=Input("2 n 32", dtype),
            ),
            {"n": 77},
        ),
    }


CASES = [(name, dtype) for name in models(np.float32) for dtype in (np.float32, np.float16)]
PRODUCT, SIZES = models(np.float32)["product"]


def shaders(command, folder, model, target, precision):
    """The SPIR-V files of `model`, and those of them that use matrices."""
    folder.mkdir()
    source = folder / "model.onnx"
    source.write_bytes(model.bytes)
    command("inspect", source, "--target", target, "--precision", precision, "--extract", folder)
    files = sorted(folder.glob("**/*.spv"))
    assert files
    return files, [file for file in files if EXTENSION in file.read_bytes()]


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_float16_products_use_matrices(name, dtype, command, tmp_path):
    model, _ = models(dtype)[name]
    _, with_matrices = shaders(command, tmp_path / "card", model, CARD, "fp16")
    assert with_matrices


@pytest.mark.parametrize(
    ("rows", "precision", "uses_matrices"),
    [
        ("a = Identity(x)", "fp32", True),
        ("s = Mul(x, x) a = Identity(s)", "fp32", False),
        ("s = Mul(x, x) a = Identity(s)", "fp16", True),
        ("s = Mul(x, x) wide = Cast<to = 1>(s) a = Cast<to = 10>(wide)", "fp32", True),
    ],
)
def test_a_float16_model_uses_matrices_on_rounded_operands(
    rows, precision, uses_matrices, command, tmp_path
):
    w = weights(200, 96).astype(np.float16)
    model = Model(f"{rows} y = MatMul(a, w)", x=Input("n 200", np.float16), w=w)
    assert bool(shaders(command, tmp_path / "card", model, CARD, precision)[1]) == uses_matrices


@pytest.mark.parametrize(("target", "precision"), [("spirv", "fp16"), (CARD, "fp32")])
def test_other_programs_are_free_of_the_extension(target, precision, command, tmp_path):
    assert shaders(command, tmp_path / "code", PRODUCT, target, precision)[1] == []


def test_code_for_another_shape_is_never_taken_or_finalised(tmp_path):
    path = tmp_path / "model.anyshape"
    other = "spirv-matrix-32x8x32-4"
    anyshape.compile(PRODUCT.bytes, path, targets=[other], precision="fp16", strip=True)
    for device in ["cpu", "vulkan"]:
        with pytest.raises(anyshape.Error, match=f"the module has code for {other}, but"):
            anyshape.InferenceSession(path, device=device)
    for wrong in ["spirv-matrix-16x16x16", "spirv-matrix-12x16x16-32", "spirv-matrix-016x16x16-32"]:
        with pytest.raises(anyshape.Error, match="is not supported; the targets are"):
            anyshape.compile(PRODUCT.bytes, path, targets=[wrong])


@pytest.fixture
def own_target():
    device = next(device for device in anyshape.devices() if device.name.startswith("vulkan"))
    assert device.capabilities[0].startswith("spirv-matrix-")
    return device.capabilities[0]


def assert_agrees(session, model, sizes):
    feed = model.feed(**sizes)
    (actual,), (expected,) = session.run(None, feed), peer_session(model.bytes).run(None, feed)
    assert actual.dtype == expected.dtype
    np.testing.assert_allclose(actual, expected, rtol=0, atol=3e-3 * np.abs(expected).max())


@pytest.mark.matrices
@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_the_device_runs_them(name, dtype, own_target, tmp_path):
    model, sizes = models(dtype)[name]
    path = tmp_path / "model.anyshape"
    anyshape.compile(model.bytes, path, targets=[own_target], precision="fp16", strip=True)
    assert_agrees(anyshape.InferenceSession(path, device="vulkan"), model, sizes)


def print_required_lanes():
    assert_agrees(PRODUCT.session(device="vulkan", precision="fp16"), PRODUCT, SIZES)
    print(ctypes.c_int64.in_dll(ctypes.CDLL("libvulkan.so.1"), "vulkan_mock_required_lanes").value)


@pytest.mark.matrices
@pytest.mark.parametrize("vendor", ["intel", "other"])
def test_only_intels_driver_is_asked_for_a_subgroup_size(
    vendor, own_target, build_dir, monkeypatch
):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(build_dir / "tests/runtime/vulkan_mock"), os.pathsep)
    monkeypatch.setenv("VULKAN_MOCK_FAULT", vendor)
    script = f"import {Path(__file__).stem} as tests; tests.print_required_lanes()"
    lanes = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parent)
    assert int(lanes) == (int(own_target.split("-")[-1]) if vendor == "intel" else 0)


@pytest.mark.matrices
@pytest.mark.parametrize("shape", ["16x16x16-32", "16x16x16-64", "16x8x16-32", "8x8x8-8"])
def test_the_shaders_are_valid(shape, command, tmp_path):
    for number, (name, dtype) in enumerate(CASES):
        model, _ = models(dtype)[name]
        target = f"spirv-matrix-{shape}"
        _, files = shaders(command, tmp_path / str(number), model, target, "fp16")
        assert files
        for file in files:
            subprocess.run(["spirv-val", "--target-env", "vulkan1.2", file], check=True)


@pytest.mark.matrices
@pytest.mark.parametrize(
    ("precision", "allow_compile", "is_forced", "compiles"),
    [
        ("fp16", True, False, True),
        ("fp32", True, False, False),
        ("fp16", False, False, False),
        ("fp16", True, True, False),
    ],
)
def test_a_portable_module_is_compiled_again_only_for_a_gain(
    precision, allow_compile, is_forced, compiles, own_target, tmp_path, cache, monkeypatch
):
    path = tmp_path / "model.anyshape"
    anyshape.compile(PRODUCT.bytes, path, targets=["spirv"], precision=precision)
    monkeypatch.setenv("ANYSHAPE_FORCE_SPIRV", str(int(is_forced)))
    session = anyshape.InferenceSession(path, device="vulkan", allow_compile=allow_compile)
    assert_agrees(session, PRODUCT, SIZES)
    entries = [file.read_bytes() for file in cache.glob("**/*") if file.is_file()]
    assert any(own_target.encode() in entry and EXTENSION in entry for entry in entries) == compiles
