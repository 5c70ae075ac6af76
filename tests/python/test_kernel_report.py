"""The GPU kernels keep the figures of docs/gpu-performance.md, and the report sees bad ones."""

import dataclasses
import sys
from pathlib import Path

import numpy as np
import pytest
import small_models as small
from onnx import helper

import anyshape

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from bench import main_loops, matrix_report
from bench.catalogue import MODELS
from bench.disassembly import MATRIX, fma_share, main_loop
from bench.gpu_compilers import COMPILERS
from bench.kernel_report import DEFAULT_CASES, report_on


def weights(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32) / shape[0] ** 0.5


def representative():
    """Products for each tiling, a convolution with borders, and the first one of an image model."""
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"]),
        helper.make_node("Add", ["product", "bias"], ["y"]),
        helper.make_node("MatMul", ["tall", "ragged"], ["logits"]),
        helper.make_node("MatMul", ["few", "w"], ["step"]),
        helper.make_node("Conv", ["image", "first"], ["stem"], strides=[2, 2], pads=[3] * 4),
        helper.make_node("Conv", ["stem", "second"], ["features"], pads=[1] * 4),
        helper.make_node("GlobalMaxPool", ["features"], ["pooled"]),
    ]
    shapes = {"x": (2048, 256), "tall": (4096, 128), "few": (7, 256), "image": (1, 3, 32, 128)}
    inputs = [small.tensor(name, [name, *shape[1:]]) for name, shape in shapes.items()]
    model = small.model_of(
        nodes,
        inputs,
        [small.tensor(name, None) for name in ("y", "logits", "step", "pooled")],
        w=weights(256, 128),
        bias=weights(128),
        ragged=weights(128, 575),
        first=weights(64, 3, 7, 7),
        second=weights(64, 64, 3, 3),
    )
    return model, shapes


@pytest.fixture(scope="module")
def products(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    model, shapes = representative()
    report = report_on(small.save(model, folder), shapes, folder / "code", percent=100)
    own = [dispatch for dispatch in report.dispatches if dispatch.family == "contraction"]
    return dataclasses.replace(report, dispatches=own)


def test_products_and_convolutions_keep_their_limits(products):
    assert [dispatch.is_large for dispatch in products.dispatches] == [True] * 4 + [False]
    assert products.dispatches[0].flop_per_byte > 21  # It has tiles of 128 rows.
    assert products.misses() == []


@pytest.mark.parametrize("compiler", COMPILERS)
def test_each_compiler_gives_its_figures(products, compiler):
    if compiler == "ptxas sm_90" and compiler in products.missing:
        pytest.skip(products.missing[compiler])
    for dispatch in products.dispatches[:4]:
        kernel = products.compiled[compiler][dispatch.kernel]
        assert kernel.registers > 32
        assert kernel.occupancy >= 2
        # nvdisasm is optional.
        assert kernel.fma_share is not None or compiler == "ptxas sm_90"


@pytest.mark.parametrize("width", [64, 128])
def test_attention_keeps_its_limits(width, tmp_path):
    nodes = [
        helper.make_node("Transpose", ["k"], ["keys"], perm=[0, 2, 1]),
        helper.make_node("MatMul", ["q", "keys"], ["scores"]),
        helper.make_node("Add", ["scores", "mask"], ["logits"]),
        helper.make_node("Softmax", ["logits"], ["weights"]),
        helper.make_node("MatMul", ["weights", "v"], ["y"]),
    ]
    inputs = [small.tensor(name, [2, "n", width]) for name in "qkv"] + [small.tensor("mask", ["n"])]
    model = small.model_of(nodes, inputs, [small.tensor("y", None)])
    shapes = dict.fromkeys("qkv", (2, 128, width)) | {"mask": (128,)}
    report = report_on(small.save(model, tmp_path), shapes, tmp_path / "code")
    assert [dispatch.family for dispatch in report.dispatches] == ["attention"]
    assert report.misses() == []


def test_a_strided_read_is_a_miss(tmp_path):
    nodes = [
        helper.make_node("Slice", ["x", "zero", "end", "zero", "step"], ["some"]),
        helper.make_node("Neg", ["some"], ["y"]),
    ]
    numbers = {"zero": np.int64([0]), "end": np.int64([4096]), "step": np.int64([8])}
    model = small.model_of(nodes, [small.tensor("x", [4096])], [small.tensor("y", None)], **numbers)
    report = report_on(small.save(model, tmp_path), {}, tmp_path / "code", compilers=())
    # Each element is read from a sector of its own, and written among its neighbours.
    assert [dispatch.bytes_used for dispatch in report.dispatches] == [(4 + 4) / (32 + 4)]
    assert len(report.misses()) == 1


def test_the_share_of_fmas_is_that_of_the_innermost_loop():
    assembly = """
BB0:
\tv_fma_f32 v0, v1, v2, v0
BB1:
\tds_read_b128 v[4:7], v3
\tv_dual_fmac_f32 v0, v4, v8 :: v_dual_fmac_f32 v1, v5, v9
\ts_cbranch_scc1 BB1
\ts_barrier
\ts_branch BB0
"""
    assert fma_share(assembly) == 2 / 4
    assert fma_share(assembly.split("BB1:")[0]) is None
    rotated = assembly.replace("\ts_branch BB0\n", "").replace("BB1:\n", "BB1:\n\ts_branch BB0\n")
    assert fma_share(rotated) == 2 / 5


def test_a_matrix_loop_is_counted_with_its_loads():
    assembly = """
        /*0000*/                   LDG.E.128 R4, [R2.64] ;
.L_x_0:
        /*0010*/               @P0 LDGSTS.E.BYPASS.128 [R1], [R2.64] ;
        /*0020*/                   LDG.E.U16 R8, [R2.64] ;
        /*0030*/                   LDGDEPBAR ;
        /*0040*/                   HMMA.16816.F32 R12, R4, R8, R12 ;
        /*0050*/                   HMMA.1688.F32 R12, R4, R8, R12 ;
        /*0060*/              @!P1 BRA `(.L_x_0) ;
"""
    loop = main_loops.MatrixLoop("ours", main_loop(assembly, MATRIX))
    assert loop.instructions_an_hmma() == 6 / 2
    assert loop.bytes_a_flop() == 32 * (16 + 2) / (2 * 16 * 8 * (16 + 8))
    assert main_loops.misses_beside([loop], [loop]) == []
    leaner = main_loops.MatrixLoop("theirs", loop.sass[:1] + loop.sass[3:])
    assert len(main_loops.misses_beside([loop], [leaner])) == 2


@pytest.mark.parametrize(
    ("target", "pitch", "runs_along_k", "ways"),
    [
        ("sm_80", 64, True, 4),
        ("sm_80", 80, True, 1),
        ("sm_80", 128, False, 8),
        ("gfx1100", 80, True, 1),
        ("gfx1100", 128, False, 1),
        ("gfx942", 72, True, 1),
        ("gfx942", 80, True, 2),
        ("gfx942", 128, False, 2),
        ("gfx942", 144, False, 1),
    ],
)
def test_bank_ways_follow_from_an_operands_pitch(target, pitch, runs_along_k, ways):
    assert matrix_report.bank_ways(target, pitch, runs_along_k) == ways


def test_only_products_with_matrix_instructions_count_for_the_share(tmp_path):
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["y"]),
        helper.make_node("MatMul", ["row", "w"], ["step"]),
    ]
    inputs = [small.tensor("x", ["m", 256]), small.tensor("row", [1, 256])]
    outputs = [small.tensor(name, None) for name in ("y", "step")]
    path = small.save(small.model_of(nodes, inputs, outputs, w=weights(256, 128)), tmp_path)
    report = matrix_report.report_on(path, {"x": (255, 256)}, tmp_path / "code", "gfx1100")
    assert [product.has_matrices for product in report.products] == [True, False]
    assert report.matrix_share() == pytest.approx(255 / 256, abs=0.01)
    assert report.products[0].bank_ways >= 1


@pytest.mark.parametrize("bits", [4, 8])
def test_narrow_weights_get_the_tiles_of_float32_and_whole_sectors(bits, tmp_path):
    node = helper.make_node(
        "MatMulNBits",
        ["x", "w", "scales"],
        ["y"],
        domain="com.microsoft",
        **{"K": 1024, "N": 128, "bits": bits, "block_size": 32},
    )
    model = small.model_of(
        [node],
        [small.tensor("x", ["m", 1024])],
        [small.tensor("y", None)],
        w=np.random.default_rng(0).integers(0, 256, (128, 32, 4 * bits), np.uint8),
        scales=weights(128, 32),
    )
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    path = small.save(model, tmp_path)
    for rows in (1, 2048):
        report = report_on(path, {"x": (rows, 1024)}, tmp_path / str(rows), compilers=())
        assert [dispatch.is_large for dispatch in report.dispatches] == [rows > 1]
        assert report.misses() == []


@pytest.mark.parametrize("tiles", ["1", "8", "64", "128", "split"])
def test_a_tiling_can_be_forced(tiles, tmp_path, monkeypatch):
    model = small.model_of(
        [helper.make_node("MatMul", ["x", "w"], ["y"])],
        [small.tensor("x", [40, 2048])],
        [small.tensor("y", None)],
        w=weights(2048, 64),
    )
    monkeypatch.setenv("ANYSHAPE_GPU_TILES", tiles)
    report = report_on(small.save(model, tmp_path), {}, tmp_path / "code", compilers=())
    expected = {"1": [160], "8": [20], "64": [1], "128": [1], "split": [4, 5]}
    assert [dispatch.workgroups for dispatch in report.dispatches] == expected[tiles]

    monkeypatch.setenv("ANYSHAPE_GPU_TILES", tiles + "x")
    with pytest.raises(anyshape.Error, match="must be one of 1, 8, 64, 128, split"):
        anyshape.compile(tmp_path / "model.onnx", tmp_path / "model.anyshape", ["spirv"])


@pytest.mark.models
@pytest.mark.parametrize("case", DEFAULT_CASES)
def test_real_models_keep_the_limits(case, tmp_path):
    name, sizes = case.split(":")
    feed = MODELS[name].inputs(tuple(map(int, sizes.split(","))))
    shapes = {key: value.shape for key, value in feed.items()}
    report = report_on(MODELS[name].require(), shapes, tmp_path, all_kernels=name == "minilm")
    assert sum(dispatch.share for dispatch in report.dispatches) >= 0.9
    assert report.misses() == []
