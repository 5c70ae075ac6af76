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

from bench.catalogue import MODELS
from bench.gpu_compilers import COMPILERS, fma_share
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
    shapes = {"x": (128, 256), "tall": (4096, 128), "few": (7, 256), "image": (1, 3, 32, 128)}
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
