"""A tensor's space is its explicit one, else inherited, else the default, else an error."""

import re

import numpy as np
import pytest
from kernel_checks import HOST, SPIRV, check, compiled, documented, every_way, failure, floats

from anyshape import rtc

MUST_INFER = "--must-infer-memory-space"


def strict_kernel(source, device, option):
    module = rtc.Module(compiled(source, option, MUST_INFER).code, device)
    return module.kernel(*module.kernel_names)


def refusal(source, option):
    return failure("invalid_model", compiled, source, option, MUST_INFER).split("\n")[0]


def dispatches(source, option):
    return len(re.findall("^kernel ", compiled(source, option).loops, re.MULTILINE))


@every_way
def test_the_documented_kernel_keeps_a_tensor_and_its_view_in_host_memory(device, option):
    kernel = strict_kernel(documented("spread"), device, option)
    for shape in [(5, 7), (1, 1), (0, 3)]:
        x = floats(*shape)
        check(kernel, device, [x], x - x.max(1)[::-1, None])


CHAIN = """kernel f(x: f32[n, k]) -> y {
  t[i < n, j < k] %s = exp(x[i, j])
  u[j < k, i < n] = t[i, j]
  y[j < k, i < n] in device = u[j, i] + 1
}"""


@every_way
@pytest.mark.parametrize("space", ["host", "device"])
def test_a_transposed_view_inherits_either_space(device, option, space):
    x = floats(6, 19)
    check(strict_kernel(CHAIN % f"in {space}", device, option), device, [x], np.exp(x).T + 1)


@pytest.mark.parametrize(("option", "own"), [(HOST, "host"), (SPIRV, "device")])
def test_an_explicit_space_stores_a_tensor_that_would_be_fused_away(option, own):
    assert dispatches(CHAIN % "", option) == 1
    assert dispatches(CHAIN % f"in {own}", option) == 2


@every_way
def test_constants_and_copies_of_parameters_may_have_a_space(device, option):
    source = """kernel f(x: f32[n], ids: i32[m]) -> y {
      ramp[i < 4] in host = f32(i) * 2
      table[i < n] in host = x[i]
      y[i < m] = table[ids[i]] + ramp[i % 4]
    }"""
    x, ids = floats(9), np.int32([8, 0, 3, 3, 5])
    expected = x[ids] + np.float32([0, 2, 4, 6, 0])
    check(strict_kernel(source, device, option), device, [x, ids], expected)


@every_way
def test_a_result_that_copies_host_memory_lies_on_the_device(device, option):
    source = """kernel f(x: f32[n]) -> y, z {
      t[i < n] in host = x[i] + 1
      y[i < n] = t[i]
      z[i < n] = t[n - 1 - i]
    }"""
    x = floats(9)
    check(strict_kernel(source, device, option), device, [x], x + 1, x[::-1] + 1)


@pytest.mark.parametrize("option", [HOST, SPIRV])
def test_without_a_default_a_new_tensor_needs_a_space(option):
    assert refusal(CHAIN % "", option) == (
        "k:2:3: error: 't': could not infer memory space; "
        "write 'in device' or 'in host' before its '='"
    )
    view = "kernel f(x: f32[n]) -> y {\n t[i < n] = x[n - 1 - i]\n y[i < n] = t[i] * 2\n}"
    assert compiled(view, option, MUST_INFER).code == compiled(view, option).code


BLUR = """kernel blur(x: f32[n]) -> y {
  twice[i < n] %s = 2 * x[i]
  shifted[i < n - 1] = twice[i + 1]
  y[i < n - 1] = twice[i] + shifted[i]
  schedule cpu {
    store_in twice, private
  }
  schedule gpu {
    split y.i by 32 into block, thread
    bind y.block to workgroups
    bind y.thread to threads
    compute_at twice, y.block
    compute_at shifted, y.%s
    %s
  }
}"""


@every_way
def test_a_copy_in_a_schedule_inherits_and_store_in_overrides(device, option):
    source = BLUR % ("in workgroup", "block", "")
    x = floats(70)
    check(strict_kernel(source, device, option), device, [x], 2 * (x[:-1] + x[1:]))
    space = "workgroup " if option == SPIRV else ""
    assert f"allocate shifted: {space}f32[" in compiled(source, option, MUST_INFER).loops


def test_without_a_default_a_stage_and_a_staging_copy_need_a_space():
    remedy = "could not infer memory space; give it one with 'store_in'"
    assert refusal(BLUR % ("", "block", ""), SPIRV) == f"k:2:3: error: 'twice': {remedy}"
    staging = BLUR % ("in workgroup", "thread", "%s")
    assert refusal(staging % "", SPIRV) == f"k:3:3: error: 'shifted': {remedy}"
    strict = compiled(staging % "store_in shifted, private", SPIRV, MUST_INFER)
    assert strict.loops == compiled(staging % "", SPIRV).loops
    assert refusal(documented("matmul"), SPIRV).endswith(f"'left': {remedy}")
