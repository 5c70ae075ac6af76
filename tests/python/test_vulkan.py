"""The Vulkan device through the API and the commands, and each way in which it can be missing."""

import ctypes
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
import small_models as small

import anyshape


@pytest.fixture
def model(tmp_path):
    return small.save(small.perceptron(), tmp_path)


def on_vulkan(model, **options):
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return anyshape.InferenceSession(source, device="vulkan", **options)


def check(session, *counts):
    for count in counts:
        x = small.rows(count)
        small.assert_is_perceptron_of(x, *session.run(None, {"x": x}))


def test_each_listed_device_can_be_chosen(command, model):
    devices = anyshape.devices()[1:]
    assert devices
    for device in devices:
        assert device.name.startswith("vulkan:") and device.memory > 0
        assert device.capabilities[0] == "spirv"
        assert f"{device.name}: {device.description} ({device.kind})" in command("devices").stdout
        check(anyshape.InferenceSession(model, device=device), 3)


@pytest.mark.parametrize("staging", ["0", "1"])
def test_one_compilation_serves_any_shape_and_strides(staging, model, monkeypatch):
    monkeypatch.setenv("ANYSHAPE_VULKAN_STAGING", staging)
    session = on_vulkan(model)
    check(session, 1, 0, 301, 7)
    session.release_memory()
    x = np.asfortranarray(small.rows(9))[::-2]
    small.assert_is_perceptron_of(x, *session.run(None, {"x": x}))


def test_threads_share_a_session(model):
    session = on_vulkan(model)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda count: check(session, count), range(24)))


def test_a_second_opening_comes_from_the_disk_cache(model, cache):
    check(anyshape.InferenceSession(model), 2)
    with pytest.raises(anyshape.Error, match="--target spirv"):
        on_vulkan(model, allow_compile=False)
    check(on_vulkan(model), 2)
    check(on_vulkan(model, allow_compile=False), 2, 70)
    suffixes = sorted(path.suffix for path in cache.iterdir())
    assert suffixes == [".anyshape", ".anyshape", ".kernels", ".pipelines"]


@pytest.mark.parametrize("strip", [False, True])
def test_a_default_module_runs_on_both_devices(strip, model, tmp_path):
    module = tmp_path / "model.anyshape"
    anyshape.compile(model, module, strip=strip)
    for device in ("cpu", "vulkan"):
        check(anyshape.InferenceSession(module, device=device, allow_compile=False), 1, 33)


def test_a_stripped_module_without_spirv_is_refused(model, tmp_path):
    anyshape.compile(model, tmp_path / "model.anyshape", ["cpu"], strip=True)
    with pytest.raises(anyshape.Error, match="but the device needs spirv"):
        on_vulkan(tmp_path / "model.anyshape")


def test_a_failed_run_leaves_the_session_working():
    session = on_vulkan(small.lookup(), memory_limit=100_000)
    cancelled = anyshape.RunOptions()
    cancelled.terminate = True
    for ids, options, code, message in [
        ([1, 31000], None, "invalid_input", "'/Gather' .*: index 31000 is outside its table of 10"),
        ([-(2**40)], None, "invalid_input", "index -1099511627776 is outside"),
        ([1] * 10_000, None, "out_of_memory", "the memory limit is 100000"),
        ([1], cancelled, "cancelled", "cancelled"),
    ]:
        with pytest.raises(anyshape.Error, match=message) as caught:
            session.run(None, {"ids": np.int64(ids)}, options)
        assert caught.value.code == code
        rows, _ = session.run(None, {"ids": np.int64([9, -10])})
        np.testing.assert_array_equal(rows, small.TABLE[[9, 0]])


def test_run_verify_and_bench_take_the_device(command, model):
    words = [model, "--device", "vulkan", "--dim", "batch=64"]
    assert command("run", *words).stdout.startswith("output 'y': float[64, 5] = ")
    assert "agree with the evaluator" in command("verify", *words).stdout
    text = command("bench", *words, "--profile").stdout
    assert "spirv, vulkan" in text and "'/second'" in text
    assert float(text.splitlines()[-1].split()[2]) > 0


def test_compile_and_inspect_need_no_device(command, model, tmp_path, monkeypatch):
    monkeypatch.setenv("VK_ICD_FILENAMES", str(tmp_path / "none.json"))
    module = tmp_path / "model.anyshape"
    assert command("compile", model, "-o", module, "--strip").stdout.endswith(", spirv\n")

    def facts(*words):
        return json.loads(command("inspect", module, "--target", "spirv", "--json", *words).stdout)

    assert facts("--dim", "batch=0")["dispatches"] == 0
    shown = facts("--dim", "batch=100", "--extract", tmp_path / "images")
    assert shown["target"] == "spirv" and 1 <= shown["dispatches"] <= len(shown["plan"])
    shaders = list(tmp_path.glob("images/spirv.*.spv"))
    assert len(shaders) == shown["kernels"]
    for shader in shaders:
        subprocess.run(["spirv-val", "--target-env", "vulkan1.2", shader], check=True)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("vulkan:99", "there is no device 'vulkan:99', only device 'vulkan:0'"),
        ("vulkan:", "device 'vulkan:' is not available"),
        ("vulkan:-1", "device 'vulkan:-1' is not available"),
        ("vulkan:0x", "device 'vulkan:0x' is not available"),
    ],
)
def test_a_wrong_name_is_refused(name, message, model):
    with pytest.raises(anyshape.Error, match=message) as caught:
        anyshape.InferenceSession(model, device=name)
    assert caught.value.code == "device_unavailable"


def test_without_a_loader_or_a_driver_only_the_cpu_is_left(command, model, tmp_path, monkeypatch):
    (tmp_path / "libvulkan.so.1").touch()
    for variable, path, message in [
        ("LD_LIBRARY_PATH", tmp_path, "error: there is no Vulkan loader"),
        ("VK_ICD_FILENAMES", tmp_path / "none.json", "error: there is no Vulkan device"),
    ]:
        with monkeypatch.context() as patch:
            patch.setenv(variable, str(path))
            assert message in command("run", model, "--device", "vulkan", status=1).stderr
            assert [line[:4] for line in command("devices").stdout.splitlines()] == ["cpu:"]


@pytest.fixture
def mock_loader(build_dir, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(build_dir / "tests/runtime/vulkan_mock"))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("old", ") lacks Vulkan 1.2"),
        ("no_64_bits", ") lacks the feature shaderFloat64, which the model needs"),
        ("no_memory", "the Vulkan device ran out of memory while allocating"),
        ("lost_on_submit", "the Vulkan device was lost"),
        ("misuse", "the Vulkan validation layer reports: "),
    ],
)
def test_a_fault_of_the_device_is_one_clear_error(
    fault, message, command, mock_loader, tmp_path, monkeypatch
):
    path = small.save(small.difference(element=onnx.TensorProto.DOUBLE), tmp_path)
    monkeypatch.setenv("VULKAN_MOCK_FAULT", fault)
    monkeypatch.setenv("ANYSHAPE_VULKAN_CHECK", "1")
    result = command("run", path, "--device", "vulkan", "--dim", "batch=2", status=1)
    assert message in result.stderr.splitlines()[-1]


def open_without_infinities():
    mask = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        masked (float[n] x, float[n] mask) => (float[n] y) { y = Add(x, mask) }""")
    with pytest.raises(anyshape.Error, match="shaderSignedZeroInfNanPreserveFloat32") as caught:
        on_vulkan(mask)
    assert caught.value.code == "unsupported"

    integers = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        squares (int32[n] x) => (int32[n] y) { y = Mul(x, x) }""")
    assert on_vulkan(integers).run(None, {"x": np.int32([3, -4])})[0].tolist() == [9, 16]


def test_a_driver_that_may_lose_infinities_takes_no_model_with_floats(mock_loader, monkeypatch):
    monkeypatch.setenv("VULKAN_MOCK_FAULT", "no_infinities")
    in_a_new_process(open_without_infinities)


def run_without_64_bits():
    features = anyshape.devices()[1].capabilities
    assert "shaderInt64" not in features and "shaderFloat64" not in features
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        mixed (int64[n] i, float[n] x) => (int64[n] q, int64[3] top, int64[3] at, float[n] p) {
          large = Constant<value = int64 {5000000011}>()
          three = Constant<value_ints = [3]>()
          product = Mul(i, large)
          q = Div(product, three)
          top, at = TopK(q, three)
          taken = Gather(x, i)
          p = Pow(taken, x)
        }""")
    i, x = np.int64([4, 0, 2, 1, 3]), np.float32([0.3, 7.5, 2, 3, 11])
    session = on_vulkan(model)
    q, top, at, p = session.run(None, {"i": i, "x": x})
    np.testing.assert_array_equal(q, i * 5000000011 // 3)
    assert at.tolist() == [0, 4, 2] and top.tolist() == q[at].tolist()
    np.testing.assert_array_equal(p, np.float32(np.float64(x[i]) ** x))
    with pytest.raises(anyshape.Error, match="index -1099511627776 is outside"):
        session.run(None, {"i": np.int64([0, 1, -(2**40), 2, 3]), "x": x})


def test_a_model_without_doubles_needs_no_64_bit_feature(mock_loader, monkeypatch):
    monkeypatch.setenv("VULKAN_MOCK_FAULT", "no_64_bits")
    in_a_new_process(run_without_64_bits)


def in_a_new_process(scenario):
    """The loader is chosen once in a process."""
    script = f"import {Path(__file__).stem} as tests; tests.{scenario.__name__}()"
    subprocess.run(
        [sys.executable, "-c", script], cwd=Path(__file__).parent, check=True, timeout=120
    )


def code_of_failure(session):
    with pytest.raises(anyshape.Error) as caught:
        check(session, 2)
    return caught.value.code


def lose_the_device():
    session = on_vulkan(small.perceptron())
    os.environ["VULKAN_MOCK_FAULT"] = "no_memory"
    assert code_of_failure(session) == "out_of_memory"
    os.environ["VULKAN_MOCK_FAULT"] = "lost_on_wait"
    assert code_of_failure(session) == "device_lost"
    del os.environ["VULKAN_MOCK_FAULT"]
    assert code_of_failure(session) == "device_lost"
    check(on_vulkan(small.perceptron()), 2)


def test_a_lost_device_stays_lost_until_it_is_opened_again(mock_loader):
    in_a_new_process(lose_the_device)


def repeat_shapes():
    session = on_vulkan(small.perceptron())
    recordings = ctypes.c_int64.in_dll(ctypes.CDLL("libvulkan.so.1"), "vulkan_mock_recordings")
    check(session, 9)
    for count in (5, 7):
        before = recordings.value
        check(session, count)
        assert recordings.value == before + 1
        for scale in (2, 3):
            x = scale * small.rows(count)
            small.assert_is_perceptron_of(x, *session.run(None, {"x": x}))
        assert recordings.value == before + 1


@pytest.mark.parametrize("staging", ["0", "1"])
def test_commands_are_recorded_only_when_the_shape_changes(staging, mock_loader, monkeypatch):
    monkeypatch.setenv("ANYSHAPE_VULKAN_STAGING", staging)
    in_a_new_process(repeat_shapes)


def fork():
    session = on_vulkan(small.perceptron())
    check(session, 2)
    if os.fork() == 0:
        code = code_of_failure(session)
        del session
        os._exit(0 if code == "device_unavailable" else 1)
    assert os.wait()[1] == 0
    check(session, 3)


def test_a_forked_child_gets_an_error_and_does_not_hang():
    in_a_new_process(fork)
