"""anyshape-opt reads each form, runs the named passes, and says what went wrong."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

FUNCTION = """\
%0 = input "x" f32[n, 8]
%1 = compute f32[n, 8] exp(%0[i0, i1])
%2 = compute f32[n, 8] exp(%0[i0, i1])
%3 = compute f32[n, 8] %1[i0, i1] + %2[i0, i1]
output "y" = %3
"""

KERNEL = """\
kernel pair(x: f32, y: f32) {
  for i in 2 unrolled {
    y[i] = x[2*i]
  }
}
"""

UP_TO_FUSION = [
    "simplify",
    "select",
    "assign-layouts",
    "eliminate-contiguous",
    "lower-reshape",
    "hoist",
    "fuse",
]


def run(file, *passes, text=""):
    program = Path(os.environ["ANYSHAPE_BUILD_DIR"], "bin", "anyshape-opt")
    options = [word for name in passes for word in ("--pass", name)]
    return subprocess.run([program, file, *options], input=text, capture_output=True, text=True)


def output_of(file, *passes, text=""):
    result = run(file, *passes, text=text)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.fixture
def model_path(tmp_path):
    """Tanh(x @ w), with w in a file of its own."""
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["t"]), helper.make_node("Tanh", ["t"], ["y"])],
        "dense",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 256])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["n", 128])],
        [numpy_helper.from_array(np.ones((256, 128), np.float32), "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, tmp_path / "dense.onnx", save_as_external_data=True, location="weights")
    return tmp_path / "dense.onnx"


@pytest.mark.parametrize("text", [FUNCTION, KERNEL])
def test_without_passes_text_comes_back_unchanged(text, tmp_path):
    (tmp_path / "ir.txt").write_text("# A comment\n" + text)
    assert output_of(tmp_path / "ir.txt") == text


def test_a_pass_on_tensor_ir():
    assert output_of("-", "share-equal-ops", text=FUNCTION).splitlines() == [
        '%0 = input "x" f32[n, 8]',
        "%1 = compute f32[n, 8] exp(%0[i0, i1])",
        "%2 = compute f32[n, 8] %1[i0, i1] + %1[i0, i1]",
        'output "y" = %2',
    ]


def test_a_pass_on_kernel_ir():
    assert output_of("-", "unroll", text=KERNEL).splitlines() == [
        "kernel pair(x: f32, y: f32) {",
        "  y[0] = x[0]",
        "  y[1] = x[2]",
        "}",
    ]


@pytest.mark.parametrize("count", range(len(UP_TO_FUSION) + 1))
def test_what_each_stage_prints_can_be_read_again(model_path, count):
    text = output_of(model_path, *UP_TO_FUSION[:count])
    assert output_of("-", text=text) == text


def test_a_model_goes_all_the_way_to_a_kernel(model_path):
    lowered = output_of(model_path, *UP_TO_FUSION, "lower")
    assert "tanh(" in lowered
    assert "tanh(" not in output_of("-", "unroll", "expand-math", text=lowered)


def test_bufferize_takes_a_list_of_options():
    text = '%0 = input "x" f32[2]\noutput "y" = %0\n'
    assert output_of("-", "bufferize=analysis-only,print-conflicts", text=text) == (
        'output "y": %0 copied: an input is read-only\n'
    )
    assert output_of("-", "bufferize=default-memory-space=device", text=text).endswith(
        "output 0, 8 bytes in device memory: %1\n"
    )
    failure = run("-", "bufferize=must-infer-memory-space", text=text).stderr
    assert failure == "error: pass 'bufferize': %0 (input): could not infer memory space\n"


def test_the_target_is_an_option():
    def lower(name):
        return output_of("-", *UP_TO_FUSION, name, text=FUNCTION.replace("8", "64"))

    assert lower("lower") == lower("lower=x86-64-v3") != lower("lower=aarch64")


def test_groups_get_the_kernels_that_the_compiler_gives_them():
    scan = '%0 = input "x" f32[n, 8]\n%1 = scan f32[n, 8] axis 1 sum %0\noutput "y" = %1\n'
    for name in ("generate-loops", "lower"):
        assert output_of("-", *UP_TO_FUSION, name, text=scan).startswith("kernel scan_")
        assert "threads 128" in output_of("-", *UP_TO_FUSION, f"{name}=spirv", text=FUNCTION)


@pytest.mark.parametrize(
    ("text", "passes", "code", "message"),
    [
        (FUNCTION, ["shrink"], 2, "unknown pass 'shrink'; see anyshape-opt --help"),
        (FUNCTION, ["fuse=more"], 2, "pass 'fuse' takes no options; see anyshape-opt --help"),
        (FUNCTION, ["unroll"], 1, "pass 'unroll': it needs Kernel IR"),
        (KERNEL, ["fuse"], 1, "pass 'fuse': it needs Tensor IR"),
        (FUNCTION.replace("%2[i0", "%2[k"), [], 1, "-: line 4: unknown symbol 'k'"),
        (FUNCTION.replace("%2[i0, ", "%2["), [], 1, "a load of %2 has the wrong type or rank"),
    ],
)
def test_a_failure_is_one_line(text, passes, code, message):
    result = run("-", *passes, text=text)
    assert (result.returncode, result.stdout) == (code, "")
    assert result.stderr.startswith("error: ")
    assert result.stderr.endswith(message + "\n")
