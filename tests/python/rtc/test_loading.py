import json
import re
import runpy
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from kernel_checks import (
    ATTENTION,
    HOST,
    SPIRV,
    check,
    compiled,
    every_way,
    failure,
    floats,
    glsl,
    only_kernel,
)

from anyshape import Tensor, rtc

ADD = "kernel add(a: f32[n], b: f32[n]) -> c { c[i < n] = a[i] + b[i] }\n"
NEGATE = "kernel negate(a: f32[n]) -> b { b[i < n] = -a[i] }\n"
SCALE = """
layout(binding = 0) buffer Values { float values[]; };
layout(push_constant) uniform Constants { float factor; };
void main() { values[gl_WorkGroupID.x] *= factor; }
"""
both_devices = pytest.mark.parametrize("device", ["cpu", "vulkan"])


@both_devices
def test_the_example_agrees_with_numpy(device, capsys):
    runpy.run_path(str(Path(__file__).parents[3] / "examples/fused_kernel.py"))["main"](device)
    printed = capsys.readouterr().out
    assert "allocate scale: workgroup f32[1]" in printed and "in 8 vector" in printed
    differences = re.findall(rf"on {device}.* by (.*)", printed)
    assert len(differences) == 3 and all(float(each) < 1e-5 for each in differences)


@both_devices
def test_a_c_program_compiles_and_launches(device, build_dir, tmp_path):
    glsl(tmp_path, SCALE)
    words = [build_dir / "tests/c/run_kernel", device, tmp_path / "shader.spv"]
    assert subprocess.check_output(words, text=True).splitlines() == [
        "f:2:14: error: 'z' is not defined",
        "  y[i < n] = z[i]",
        "             ^",
        "f:2:3: error: 't': could not infer memory space",
        "# totals for spirv",
        "6 60",
        "3 30",
    ]


@every_way
def test_one_source_may_hold_several_kernels(device, option):
    module = rtc.Module(compiled(ADD + NEGATE, option).code, device)
    assert module.kernel_names == ["add", "negate"]
    assert "its kernels are 'add', 'negate'" in failure("invalid_input", module.kernel, "main")
    add, negate = module.kernel("add"), module.kernel("negate")
    del module
    x = floats(1000)
    check(add, device, [x, x], 2 * x)
    check(negate, device, [x], -x)


def test_code_for_gpus_is_a_module_with_their_images(command, tmp_path):
    code = compiled(ADD, "--offload-arch=sm_90", "--offload-arch=gfx942").code
    (tmp_path / "add.anyshape").write_bytes(code)
    words = [
        "inspect",
        tmp_path / "add.anyshape",
        "--target",
        "sm_90",
        "--json",
        "--extract",
        tmp_path,
    ]
    assert json.loads(command(*words).stdout)["dispatches"] == 1
    (ptx,), (hsaco,) = tmp_path.glob("*.ptx"), tmp_path.glob("*.hsaco")
    assert ".target sm_90" in ptx.read_text()
    assert b"amdgcn-amd-amdhsa--gfx942" in hsaco.read_bytes()
    assert failure("unsupported", rtc.Module, code, "vulkan") == (
        "kernel 'add' has code for sm_90, gfx942, but device 'vulkan' needs spirv; "
        "add one with --offload-arch"
    )


def test_a_failed_compilation_leaves_only_its_log():
    program = compiled(ADD)
    assert program.log == "" and program.code.startswith(b"\x7fELF")
    for code, option in [("invalid_input", "-O3"), ("unsupported", "--offload-arch=z80")]:
        message = failure(code, program.compile, option)
        assert option.split("=")[-1] in message and program.log == f"k: error: {message}\n"
        assert "not been compiled" in failure("invalid_input", lambda: program.code)


def test_fast_math_can_be_turned_off():
    x = floats(1, 300, 32)
    values = x.copy()
    values[0, -1] = np.nan

    def first_row(*options):
        kernel = rtc.Module(compiled(ATTENTION, HOST, *options).code).kernel("f")
        y = Tensor(np.zeros_like(x))
        kernel.launch(Tensor(x), Tensor(x), Tensor(values), y)
        return y.numpy()[0, 0]

    # Only fast maths skips the masked values, whose weights are 0.
    np.testing.assert_allclose(first_row(), x[0, 0], 1e-5)
    assert np.isnan(first_row("--no-fast-math")).all()


def test_a_launch_checks_its_tensors():
    launch = only_kernel(ADD).launch
    x = Tensor(floats(3))
    for tensors, reason in [
        ([x, x], "kernel 'add' takes 3 tensors, (a, b) -> c, but is given 2"),
        ([x, x[:2], x], "'b' has n = 2, but 'a' has n = 3"),
        ([x, x, x[:2]], "output 'c'"),
        ([x, Tensor(np.int32([1, 2, 3])), x], "int32"),
        ([x, Tensor(x, "vulkan"), x], "is on 'vulkan:0', but is needed on 'cpu'"),
        ([x, x, floats(3)], "expected an anyshape.Tensor"),
    ]:
        assert reason in failure("invalid_input", launch, *tensors)
    assert "is no shader" in failure("invalid_input", launch, x, x, x, grid=1)


@both_devices
def test_damaged_code_is_refused(device, tmp_path):
    shader = glsl(tmp_path, SCALE)
    for code in (shader, compiled(ADD + NEGATE, SPIRV).code):
        for size in (0, 3, 20, 64, len(code) // 2, len(code) - 4, len(code) - 1):
            failure("invalid_model", rtc.Module, code[:size], device)
    assert "neither ELF nor SPIR-V" in failure("invalid_model", rtc.Module, ADD.encode(), device)
    foreign = Path("/bin/true").read_bytes()
    assert "neither Anyshape's manifest" in failure("invalid_model", rtc.Module, foreign, device)


@both_devices
@pytest.mark.parametrize("environment", ["vulkan1.0", "vulkan1.2"])
def test_a_shader_takes_buffers_by_set_and_binding(device, environment, tmp_path):
    text = """
    layout(local_size_x = 4, local_size_y_id = 0) in;
    layout(set = 2, binding = 0) writeonly buffer Out { uint total; uint sums[]; };
    layout(set = 0, binding = 7) uniform Weights { uvec4 weights; };
    layout(set = 0, binding = 3) readonly buffer In { uint values[]; };
    layout(push_constant) uniform Constants { uint bias; };
    shared uint row[4];
    void main() {
      uvec3 group = gl_WorkGroupID;
      uint task = group.x + gl_NumWorkGroups.x * (group.y + gl_NumWorkGroups.y * group.z);
      uint lane = gl_LocalInvocationID.x;
      row[lane] = values[4 * task + lane] * weights[lane];
      barrier();
      if (lane == 3) sums[task] = row[0] + row[1] + row[2] + row[3] + bias;
      if (lane == 0 && task == 0) total = values.length();
    }"""
    kernel = rtc.Module(glsl(tmp_path, text, environment), device).kernel("main")
    values, weights = np.arange(96, dtype=np.uint32), np.uint32([1, 10, 100, 1000])
    shifted = Tensor(np.concatenate([np.zeros(64, np.uint32), values]), device)[64:]
    out = Tensor.empty([25], np.uint32, device)
    bias = struct.pack("I", 5)
    kernel.launch(shifted, Tensor(weights, device), out, grid=(2, 3, 4), push_constants=bias)
    assert out.numpy().tolist() == [96, *(values.reshape(24, 4) @ weights + 5)]


@both_devices
def test_a_shader_may_take_addresses(device, tmp_path):
    text = """#extension GL_EXT_buffer_reference : require
    layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };
    layout(push_constant) uniform Constants { Floats from; Floats to; };
    void main() { to.at[gl_WorkGroupID.x] = from.at[gl_WorkGroupID.x] + 1; }"""
    x = Tensor(np.float32([1, 2, 0, 0, 0]), device)
    addresses = struct.pack("QQ", rtc.address(x), rtc.address(x[3:]))
    rtc.Module(glsl(tmp_path, text), device).kernel("main").launch(grid=2, push_constants=addresses)
    assert x.numpy().tolist() == [1, 2, 0, 2, 3]


@both_devices
def test_a_shader_may_be_wrapped_in_elf_or_byte_swapped(device, tmp_path):
    swapped = np.frombuffer(glsl(tmp_path, SCALE), np.uint32).byteswap()
    section = f".spirv.scale={tmp_path / 'shader.spv'}"
    subprocess.run(["objcopy", "--add-section", section, "/bin/true", tmp_path / "elf"], check=True)
    x = Tensor(np.float32([1, 2]), device)
    for code, name in [((tmp_path / "elf").read_bytes(), "scale"), (swapped.tobytes(), "main")]:
        rtc.Module(code, device).kernel(name).launch(x, grid=2, push_constants=struct.pack("f", 3))
    assert x.numpy().tolist() == [9, 18]


@both_devices
def test_a_launch_checks_the_arguments_of_a_shader(device, tmp_path):
    text = """
    layout(binding = 1) buffer Data { float first; layout(row_major) mat2x3 m; float rest[]; };
    layout(push_constant) uniform Constants { float a; vec2 b[2]; };
    void main() { first = a + b[1].y + m[1][2]; }"""
    launch = rtc.Module(glsl(tmp_path, text), device).kernel("main").launch
    x = Tensor(np.arange(32, dtype=np.float32), device)
    good = {"grid": 1, "push_constants": np.float32([100, 0, 0, 0, 0, 20]).tobytes()}
    for tensors, changes, reason in [
        ([], {}, "takes 1 buffers, but is given 0"),
        ([x[:7]], {}, "buffer 0 (set 0, binding 1) has 28 bytes, but needs 32"),
        ([x[::2]], {}, "must be row-major"),
        ([x[1:]], {}, "no multiple of 256"),
        ([Tensor(x, "vulkan" if device == "cpu" else "cpu")], {}, "but is needed on"),
        ([x], {"push_constants": bytes(20)}, "takes 24 bytes of push constants, but is given 20"),
        ([x], {"push_constants": bytes(36)}, "but is given 36"),
        ([x], {"grid": None}, "needs a grid"),
        ([x], {"grid": (1, 1, 1, 1)}, "one to three axes"),
        ([x], {"grid": -1}, "whole number"),
        ([x], {"grid": (2**16, 2**16)}, "more than 2147483647 workgroups"),
    ]:
        assert reason in failure("invalid_input", launch, *tensors, **(good | changes))
    launch(x, **(good | {"grid": (1, 0)}))
    assert x.numpy()[0] == 0
    launch(x[:8], **good)
    assert x.numpy()[0] == 127


@pytest.mark.parametrize(
    ("text", "options", "reason"),
    [
        ("layout(binding = 2) uniform sampler2D image;", {}, "an image or a sampler"),
        ("layout(binding = 2) buffer B { float x; } many[2];", {}, "an array of buffers"),
        ("", {"stage": "vert"}, "no compute entry point"),
        ("", {"environment": "vulkan1.3"}, "up to version 1.5"),
        ("layout(local_size_x = 1024, local_size_y = 2) in;", {}, "2048 threads in a workgroup"),
        ("shared float big[100000];", {}, "400000 bytes of workgroup memory"),
        ("layout(push_constant) uniform C { float x[2000]; };", {}, "8000 bytes of push constants"),
    ],
)
def test_a_shader_that_vulkan_cannot_take_is_refused(text, options, reason, tmp_path):
    code = glsl(tmp_path, text + "\nvoid main() {}", **options)
    assert reason in failure("unsupported", rtc.Module, code, "vulkan")


@both_devices
def test_threads_share_a_shader(device, tmp_path):
    kernel = rtc.Module(glsl(tmp_path, SCALE), device).kernel("main")

    def scaled(factor):
        x = Tensor(np.ones(500, np.float32), device)
        kernel.launch(x, grid=500, push_constants=struct.pack("f", factor))
        return x.numpy().sum()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(scaled, range(16))) == [500 * factor for factor in range(16)]
