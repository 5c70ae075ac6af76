"""Models in 16 and 8 bits on matrix units. NVIDIA's code runs in the interpreter of tools/ptx."""

import re
import subprocess

import numpy as np
import onnx.reference
import pytest
from test_cuda_device import gpu_process, run_model, with_gpu  # noqa: F401

import anyshape

from onnx_models import Input, Model, peer_session, single, weights  # isort: skip

HEADS = Input("1 2 n 64")
MODELS = {
    "product": (single("MatMul", Input("n 160"), weights(160, 200)), (1, 150)),
    "convolution": (
        single("Conv", Input("1 32 n 9"), weights(48, 32, 3, 3), pads=[1, 1, 1, 1]),
        (3, 17),
    ),
    "short product": (single("MatMul", Input("n 8"), weights(8, 144)), (2, 150)),
    "ragged product": (single("MatMul", Input("n 24"), weights(24, 144)), (2, 150)),
    "gelu": (
        Model("p = MatMul(x, w) y = Gelu(p)", x=Input("n 64"), w=weights(64, 96)),
        (1, 40),
    ),
    "attention": (single("Attention", HEADS, HEADS, HEADS, opset=23), (5, 70)),
}


def signed_bytes(*shape):
    return np.random.default_rng(shape).integers(-128, 128, shape, np.int8)


BYTES = {"dtype": np.uint8, "low": 0, "high": 256}
INTEGER_MODELS = {
    "product": (
        single(
            "MatMulInteger", Input("n 208", **BYTES), signed_bytes(208, 72), np.uint8(9), np.int8(3)
        ),
        (1, 5, 150),
    ),
    "ragged product": (
        single("MatMulInteger", Input("n 37", **BYTES), signed_bytes(37, 21)),
        (2, 70),
    ),
    "two inputs": (
        single("MatMulInteger", Input("2 n 64", **BYTES), Input("2 64 40", **BYTES)),
        (1, 33),
    ),
    "convolution": (
        single(
            "ConvInteger",
            Input("1 64 n 9", **BYTES),
            signed_bytes(48, 64, 3, 3),
            np.uint8(77),
            pads=[1, 1, 1, 1],
        ),
        (3, 17),
    ),
    "narrow convolution": (
        single(
            "ConvInteger",
            Input("2 20 n 5", **BYTES),
            signed_bytes(24, 20, 3, 3),
            np.uint8(200),
            np.int8(-5),
            pads=[1, 0, 1, 2],
            strides=[2, 1],
        ),
        (1, 9),
    ),
}


def code_of(model, target, command, folder, precision="fp16"):
    """PTX, or the disassembly and notes of a code object."""
    anyshape.compile(model.bytes, folder / "m.anyshape", [target], precision=precision)
    command("inspect", folder / "m.anyshape", "--target", target, "--extract", folder)
    if target.startswith("sm_"):
        return (folder / f"{target}.ptx").read_text()
    return "".join(
        subprocess.check_output([*tool, folder / f"{target}.hsaco"], text=True)
        for tool in (["llvm-objdump-19", "-d"], ["llvm-readelf-19", "--notes"])
    )


@pytest.mark.parametrize(("precision", "error"), [("fp16", 2e-3), ("fast", 16e-3)])
@pytest.mark.parametrize("name", MODELS)
def test_a_model_agrees_with_onnx_runtime(name, precision, error, with_gpu):  # noqa: F811
    model, sizes = MODELS[name]
    feeds = [model.feed(n=n) for n in sizes]
    peer = peer_session(model.bytes)
    for feed, (y,) in zip(feeds, with_gpu(run_model, model.bytes, feeds, precision), strict=True):
        (wanted,) = peer.run(None, feed)
        np.testing.assert_allclose(y, wanted, rtol=0, atol=error * np.abs(wanted).max())


@pytest.mark.parametrize("name", ["product", "convolution", "attention"])
@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        ("sm_80", "mma.sync.aligned.m16n8k16"),
        ("gfx90a", "v_mfma_f32_16x16x16f16"),
        ("gfx942", "v_mfma_f32_16x16x16_f16"),
        ("gfx1100", "v_wmma_f32_16x16x16_f16"),
    ],
)
def test_a_product_uses_the_unit_and_only_registers(name, target, instruction, command, tmp_path):
    code = code_of(MODELS[name][0], target, command, tmp_path)
    assert instruction in code
    assert not re.search(
        r"\.local|match\.any|(vgpr_spill_count|private_segment_fixed_size): +[1-9]", code
    )


@pytest.mark.parametrize("name", INTEGER_MODELS)
def test_integer_sums_are_exact(name, with_gpu):  # noqa: F811
    model, sizes = INTEGER_MODELS[name]
    feeds = [model.feed(n=n) for n in sizes]
    # Unlike ONNX Runtime's, the evaluator's sums do not saturate on a CPU without VNNI.
    peer = onnx.reference.ReferenceEvaluator(model.bytes)
    others = [model.session(device=device) for device in ("cpu", "vulkan")]
    for feed, got in zip(feeds, with_gpu(run_model, model.bytes, feeds), strict=True):
        wanted = peer.run(None, feed)
        np.testing.assert_array_equal(got, wanted)
        for session in others:
            np.testing.assert_array_equal(session.run(None, feed), wanted)


@pytest.mark.parametrize("name", ["product", "convolution"])
@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        ("sm_75", "dp4a.s32.s32"),
        ("sm_80", "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"),
        ("gfx90a", "v_mfma_i32_16x16x16i8"),
        ("gfx942", "v_mfma_i32_16x16x32_i8"),
        ("gfx1030", "v_dot4c_i32_i8"),
        ("gfx1100", "v_wmma_i32_16x16x16_iu8"),
    ],
)
def test_bytes_get_the_instruction_for_them(name, target, instruction, command, tmp_path):
    code = code_of(INTEGER_MODELS[name][0], target, command, tmp_path, "fp32")
    assert instruction in code
    assert ("cp.async" in code) == (target == "sm_80")
    assert not re.search(r"\.local|(vgpr_spill_count|private_segment_fixed_size): +[1-9]", code)


def test_a_stripped_portable_module_gets_dot_products(command, tmp_path):
    portable, finalised = tmp_path / "p.anyshape", tmp_path / "f.anyshape"
    anyshape.compile(INTEGER_MODELS["product"][0].bytes, portable, ["spirv"], strip=True)
    command("finalize", portable, "-o", finalised, "--target", "sm_90")
    command("inspect", finalised, "--target", "sm_90", "--extract", tmp_path)
    # The sums so far are its last operand.
    assert re.search(r"dp4a\.s32\.s32 (%r\d+, ){3}%r\d+;", (tmp_path / "sm_90.ptx").read_text())


def test_only_the_scale_of_attention_waits_for_the_sums():
    scale = np.float32(1 / 8)
    model = Model(
        "s = Mul(x, c) y = MatMul(s, w)",
        x=Input("n 32", low=1e5, high=4e5),
        c=scale,
        w=weights(32, 32),
    )
    feed = model.feed(n=3)
    (y,) = model.session(precision="fp16").run(None, feed)
    wanted = feed["x"] * scale @ weights(32, 32)
    np.testing.assert_allclose(y, wanted, rtol=0, atol=2e-3 * np.abs(wanted).max())


@pytest.mark.parametrize("target", ["sm_80", "gfx90a", "gfx942", "gfx1100"])
def test_fast_precision_multiplies_bfloat16(target, command, tmp_path):
    code = code_of(MODELS["product"][0], target, command, tmp_path, "fast")
    assert re.search(r"(mma\.sync|v_mfma|v_wmma)\S*bf16", code)


def test_fast_precision_keeps_the_range_of_float32(with_gpu):  # noqa: F811
    model = MODELS["product"][0]
    x = model.feed(n=20)["a"] * np.float32([[1e30], [1e-30]] * 10)
    [[y]] = with_gpu(run_model, model.bytes, [{"a": x}], "fast")
    wanted = np.float64(x) @ weights(160, 200)
    assert (np.abs(y - wanted).max(1) < 16e-3 * np.abs(wanted).max(1)).all()


def test_fast_precision_is_float32_where_that_is_quickest():
    model = MODELS["product"][0]
    exact, fast = (
        anyshape.InferenceSession(model.bytes, device="vulkan", precision=each).run(
            None, model.feed(n=9)
        )
        for each in ("fp32", "fast")
    )
    np.testing.assert_array_equal(fast, exact)


def run_misaligned(model, x):
    given, y = (anyshape.Tensor.empty((1, 65), np.float16, "cuda")[:, 1:] for _ in range(2))
    given[...] = x
    anyshape.InferenceSession(model, device="cuda").run(None, {"x": given}, out={"y": y})
    return y.numpy()


def test_tensors_need_no_alignment(with_gpu):  # noqa: F811
    model = Model("y = Neg(x)", x=Input("n 64", np.float16))
    x = model.feed(n=1)["x"]
    np.testing.assert_array_equal(with_gpu(run_misaligned, model.bytes, x), -x)


def test_float16_casts_are_instructions_that_round_to_nearest_even(with_gpu, command, tmp_path):  # noqa: F811
    model = Model(
        "y = Cast<to = 1>(h) z = Cast<to = 10>(f) w = Cast<to = 10>(d)",
        "y z w",
        h=Input("k", np.float16),
        f=Input("n"),
        d=Input("n", np.float64),
    )
    code = code_of(model, "sm_80", command, tmp_path)
    assert "cvt.f32.f16" in code
    assert "cvt.rn.f16" in code

    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    finite = np.float64(every[:0x7C00])
    ties = np.append((finite[:-1] + finite[1:])[::7] / 2, [65520, 1e-40, 1e30, np.inf, np.nan])

    def around(x):
        return np.concatenate([np.nextafter(x, x - 1), x, -x, np.nextafter(x, x + 1)])

    feed = {"h": every, "f": around(np.float32(ties)), "d": around(ties)}
    (outputs,) = with_gpu(run_model, model.bytes, [feed])
    for got, given in zip(outputs, feed.values(), strict=True):
        with np.errstate(over="ignore", invalid="ignore"):
            wanted = given.astype(got.dtype)
        np.testing.assert_array_equal(got, wanted)
        is_number = ~np.isnan(wanted)
        np.testing.assert_array_equal(np.signbit(got[is_number]), np.signbit(wanted[is_number]))
