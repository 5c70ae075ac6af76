"""Float16 models on the GPUs' matrix units. NVIDIA's code runs in the interpreter of tools/ptx."""

import re
import subprocess

import numpy as np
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
    "attention": (single("Attention", HEADS, HEADS, HEADS, opset=23), (5, 70)),
}


def code_of(model, target, command, folder):
    """PTX, or the disassembly and notes of a code object."""
    anyshape.compile(model.bytes, folder / "m.anyshape", [target], precision="fp16")
    command("inspect", folder / "m.anyshape", "--target", target, "--extract", folder)
    if target.startswith("sm_"):
        return (folder / f"{target}.ptx").read_text()
    return "".join(
        subprocess.check_output([*tool, folder / f"{target}.hsaco"], text=True)
        for tool in (["llvm-objdump-19", "-d"], ["llvm-readelf-19", "--notes"])
    )


@pytest.mark.parametrize("name", MODELS)
def test_a_model_agrees_with_onnx_runtime(name, with_gpu):  # noqa: F811
    model, sizes = MODELS[name]
    feeds = [model.feed(n=n) for n in sizes]
    peer = peer_session(model.bytes)
    for feed, (y,) in zip(feeds, with_gpu(run_model, model.bytes, feeds, "fp16"), strict=True):
        (wanted,) = peer.run(None, feed)
        np.testing.assert_allclose(y, wanted, rtol=0, atol=2e-3 * np.abs(wanted).max())


@pytest.mark.parametrize("name", ["product", "convolution"])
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
