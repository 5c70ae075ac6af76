"""Whole models on the `cuda` and `hip` devices, and their entry points against the vendors' kits.

The driver is that of tests/runtime/driver_mock. It is given the real PTX or code object. It
interprets the PTX, and in place of a code object runs the same kernels finalised for the CPU.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import small_models as small
from onnx import TensorProto, helper

import anyshape

ROOT = Path(__file__).parents[2]
STAND_IN = "spirv-" + anyshape.devices()[0].capabilities[0]
GPUS = {"cuda": "sm_86", "hip": "gfx942"}
KITS = {
    "cuda": Path(os.environ.get("CUDA_PATH", "/usr/local/cuda")),
    "hip": Path(os.environ.get("ROCM_PATH", "/opt/rocm")),
}


@pytest.fixture(params=GPUS)
def device(request):
    return request.param


@pytest.fixture
def log(device, build_dir, tmp_path, monkeypatch):
    """Gives the processes that the test starts a GPU. The file gets the driver's calls."""
    path = tmp_path / "calls"
    path.touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(build_dir / "tests/runtime/driver_mock"))
    monkeypatch.setenv("MOCK_GPUS", GPUS[device])
    monkeypatch.setenv("MOCK_LOG", str(path))
    yield path
    assert "MISUSE" not in path.read_text()


@pytest.fixture
def stand_in(device, command, tmp_path, monkeypatch):
    """Lets the driver run a module's kernels."""

    def extract(module):
        if device == "hip":
            command("inspect", module, "--target", STAND_IN, "--extract", tmp_path)
            monkeypatch.setenv("MOCK_CPU_IMAGE", str(tmp_path / f"{STAND_IN}.so"))

    return extract


@pytest.fixture
def portable(stand_in, tmp_path):
    """Makes a module that has only SPIR-V."""

    def make(model):
        module = tmp_path / "model.anyshape"
        anyshape.compile(model.SerializeToString(), module, ["spirv"], strip=True)
        stand_in(module)
        return module

    return make


def runner(command, module, device):
    """A function from x to y, which starts a process each time."""

    def run(x):
        folder = module.parent
        np.save(folder / "x.npy", x)
        words = ["--input", f"x={folder / 'x.npy'}", "--output-dir", folder]
        command("run", module, "--device", device, *words)
        return np.load(folder / "y.npy")

    return run


def declared_bytes(device, image):
    """The size of each kernel's parameters, as the driver learns it from the code."""
    if device == "hip":
        notes = subprocess.check_output(["llvm-readelf-19", "--notes", image], text=True)
        found = re.findall(r"kernarg_segment_size: *(\d+).*?\.symbol: *(\w+)\.kd", notes, re.S)
        return {name: int(size) for size, name in found}
    sizes = {}
    for name, parameters in re.findall(r"\.entry (\w+)\((.*?)\)", image.read_text(), re.S):
        sizes[name] = 0
        for size in (int(bits) // 8 for bits in re.findall(r"\.param \.[ubf](\d+)", parameters)):
            sizes[name] += -sizes[name] % size + size
    return sizes


def test_a_portable_module_is_finalised_once_and_runs(
    device, log, portable, command, cache, tmp_path
):
    module = portable(small.classifier())
    small.assert_classifies(runner(command, module, device), 1, 3)
    stand_ins = 1 if device == "hip" else 0
    assert len(list(cache.glob("*.finalized"))) == 1 + stand_ins

    command("inspect", module, "--target", GPUS[device], "--extract", tmp_path)
    declared = declared_bytes(device, next(tmp_path.glob(GPUS[device] + ".*")))
    launches = re.findall(r"^  (\w+) grid .* arguments (\w+)$", log.read_text(), re.M)
    assert launches
    for name, digits in launches:
        assert len(digits) // 2 == declared[name]


def test_sizes_from_data_and_loops_wait_for_the_device(device, log, portable, command):
    iteration = helper.make_graph(
        [
            helper.make_node("Identity", ["go"], ["again"]),
            helper.make_node("Add", ["old", "old"], ["doubled"]),
            helper.make_node("Concat", ["old", "doubled"], ["new"], axis=1),
        ],
        "iteration",
        [
            small.tensor("i", [], TensorProto.INT64),
            small.tensor("go", [], TensorProto.BOOL),
            small.tensor("old", [1, None], TensorProto.INT64),
        ],
        [
            small.tensor("again", [], TensorProto.BOOL),
            small.tensor("new", [1, None], TensorProto.INT64),
        ],
    )
    nodes = [
        helper.make_node("NonZero", ["x"], ["places"]),
        helper.make_node("ReduceMax", ["x"], ["iterations"], keepdims=0),
        helper.make_node("Loop", ["iterations", "", "places"], ["y"], body=iteration),
    ]
    x, y = (
        small.tensor("x", ["n"], TensorProto.INT64),
        small.tensor("y", [1, None], TensorProto.INT64),
    )
    run = runner(command, portable(small.model_of(nodes, [x], [y])), device)
    np.testing.assert_array_equal(run(np.int64([0, 2, 0, 1])), [[1, 3, 2, 6, 2, 6, 4, 12]])


def use_the_api(device, module):
    assert f"{device}:0" in [found.name for found in anyshape.devices()]
    session = anyshape.InferenceSession(module, device=device)
    with pytest.raises(anyshape.Error, match="index 31000 is outside its table of 10"):
        session.run(None, {"ids": np.int64([1, 31000])})
    rows = anyshape.Tensor.empty((2, 4), device=device)
    ids = anyshape.Tensor(np.int64([9, 2]), device)
    session.run(["rows"], {"ids": ids}, out={"rows": rows})
    np.testing.assert_array_equal(rows.numpy(), small.TABLE[[9, 2]])


def test_tensors_and_bad_indices(device, log, portable):
    call = f"use_the_api({device!r}, {str(portable(small.lookup()))!r})"
    script = f"from {Path(__file__).stem} import use_the_api; {call}"
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parent, check=True)


def refusal(command, device, folder):
    model = small.save(small.difference(), folder)
    return command("run", model, "--device", device, "--dim", "batch=1", status=1).stderr


def test_without_a_driver_the_error_says_so(device, command, tmp_path, monkeypatch):
    if device == "hip" and Path("/opt/rocm/lib/libamdhip64.so").exists():
        pytest.skip("ROCm's library cannot be hidden from the runtime")
    for name in ("libcuda.so.1", "libamdhip64.so.7", "libamdhip64.so.6"):
        (tmp_path / name).touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert refusal(command, device, tmp_path).startswith(
        f"error: device '{device}:0' is not available: there is no {device.upper()} driver"
    )
    assert f"{device}:" not in command("devices").stdout


def test_without_a_gpu_the_error_says_so(device, log, command, tmp_path, monkeypatch):
    monkeypatch.setenv("MOCK_GPUS", "")
    assert f"the {device.upper()} driver finds no GPU" in refusal(command, device, tmp_path)


def kit_file(device, cuda, hip):
    path = KITS[device] / (cuda if device == "cuda" else hip)
    if not path.exists():
        pytest.skip(f"there is no {path}; CUDA_PATH and ROCM_PATH say where the kits are")
    return path


def test_the_entry_points_agree_with_the_vendors_header(device, tmp_path):
    kit_file(device, "include/cuda.h", "include/hip/hip_runtime_api.h")
    source, program = ROOT / "tests/runtime/driver_mock/vendor_check.cpp", tmp_path / "check"
    words = ["c++", "-std=c++20", f"-DCHECK_{device.upper()}", "-D__HIP_PLATFORM_AMD__"]
    words += ["-I", ROOT / "src", "-isystem", KITS[device] / "include", source, "-o", program]
    subprocess.run(words, check=True)
    subprocess.run([program], check=True)


def test_the_vendors_library_has_every_entry_point(device, command, tmp_path, monkeypatch):
    library = kit_file(device, "lib64/stubs/libcuda.so", "lib/libamdhip64.so")
    (tmp_path / ("libcuda.so.1" if device == "cuda" else "libamdhip64.so.7")).symlink_to(library)
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}:{KITS[device] / 'lib'}")
    # Starting comes after all have been found. No machine has so many GPUs.
    message = refusal(command, f"{device}:999", tmp_path)
    assert re.search(r"(cuInit|hipInit) failed with|driver finds \d+ GPU", message), message


def output_of_script(script, *arguments):
    imports = "import sys, numpy as np\nfrom anyshape import Tensor, rtc\n"
    words = [sys.executable, "-c", imports + script, *arguments]
    return subprocess.check_output(words, text=True).strip()


def test_a_kernel_that_is_compiled_at_run_time(device, log, stand_in, tmp_path):
    program = anyshape.rtc.Program("kernel f(x: i32[n]) -> y { y = sum(x[i] * i for i < n) }")
    program.compile(f"--offload-arch={GPUS[device]}", f"--offload-arch={STAND_IN}")
    (tmp_path / "code.anyshape").write_bytes(program.code)
    stand_in(tmp_path / "code.anyshape")
    script = """
x, y = Tensor(np.int32([5, 6, 7]), sys.argv[1]), Tensor.empty([], np.int32, sys.argv[1])
rtc.Module(open(sys.argv[2], "rb").read(), sys.argv[1]).kernel("f").launch(x, y)
print(y.numpy())"""
    assert output_of_script(script, device, tmp_path / "code.anyshape") == "20"


def test_a_shader_gets_its_grid_push_constants_and_buffers(device, log, tmp_path):
    (tmp_path / "fill.comp").write_text("""#version 450
        layout(binding = 4) buffer Values { uint values[]; };
        layout(push_constant) uniform Constants { uint value; };
        void main() { values[gl_WorkGroupID.y] = value; }""")
    subprocess.run(["glslangValidator", "-V", "fill.comp"], cwd=tmp_path, check=True)
    script = """
x = Tensor.empty([3], np.uint32, sys.argv[1])
kernel = rtc.Module(open(sys.argv[2], "rb").read(), sys.argv[1]).kernel("main")
kernel.launch(x, grid=(2, 3, 4), push_constants=np.uint32([7]))
print(rtc.address(x))"""
    address = int(output_of_script(script, device, tmp_path / "comp.spv"))
    block = np.uint64([7, address, 12]).tobytes().hex()
    assert f"shader grid 2 3 4 shared 0 arguments {block}\n" in log.read_text()
