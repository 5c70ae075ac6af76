"""What the layer for onnxruntime's scripts does that onnxruntime does not."""

import os
import queue
import subprocess
import sys
import textwrap

import numpy as np
import onnxruntime
import pytest
import small_models as small
from onnx import helper
from test_session import failure, session_of

import anyshape as ort

CPU, VULKAN = "CPUExecutionProvider", "VulkanExecutionProvider"


def output_of(script, *arguments, **environment):
    words = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    return subprocess.check_output(words, text=True, env=os.environ | environment).split()


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("add_session_config_entry", ("optimization.enable_gelu_approximation", "1")),
        ("add_initializer", ("first", None)),
        ("add_external_initializers", (["first"], [None])),
        ("add_external_initializers_from_files_in_memory", (["weights"], [b""], [0])),
        ("add_free_dimension_override_by_denotation", ("DATA_BATCH", 1)),
        ("register_custom_ops_library", ("operators.so",)),
    ],
)
def test_an_option_that_would_change_results_is_refused(method, arguments):
    assert failure(getattr(ort.SessionOptions(), method), *arguments).startswith("unsupported")


@pytest.mark.parametrize(
    ("option", "value"), [("enable_profiling", True), ("optimized_model_filepath", "out.onnx")]
)
def test_an_option_that_asks_for_a_file_warns(option, value):
    options = ort.SessionOptions()
    setattr(options, option, value)
    with pytest.warns(UserWarning, match=option):
        session_of(small.difference(), sess_options=options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"providers": ["DmlExecutionProvider"]}, "device_unavailable: 'DmlExecutionProvider'"),
        ({"providers": [(VULKAN, {"device_id": 99}), CPU]}, "device_unavailable"),
        ({"providers": [(VULKAN, {"user_compute_stream": 1}), CPU]}, "unsupported: the option"),
        ({"providers": CPU}, "invalid_input: providers must be a list"),
        ({"providers": [(CPU,)]}, "invalid_input"),
        ({"providers": [CPU], "provider_options": [{}, {}]}, "invalid_input"),
        ({"sess_options": [CPU]}, "invalid_input: sess_options"),
    ],
)
def test_a_wrong_argument_never_falls_back(arguments, message):
    assert failure(session_of, small.difference(), **arguments).startswith(message)


def test_intra_op_num_threads_is_honoured(tmp_path):
    script = """
        import os, sys, numpy, anyshape as ort
        before = len(os.listdir("/proc/self/task"))
        for threads in (1, 3):
            options = ort.SessionOptions()
            options.intra_op_num_threads = threads
            session = ort.InferenceSession(sys.argv[1], options)
            session.run(None, {"x": numpy.ones((20000, 24), "f")})
            print(len(os.listdir("/proc/self/task")) - before + 1)
    """
    module = tmp_path / "model.anyshape"
    ort.compile(small.perceptron().SerializeToString(), module, ort.devices()[0].capabilities[:1])
    assert output_of(script, module) == ["1", "3"]


def test_a_software_device_comes_after_the_cpu():
    available = ort.get_available_providers()
    kinds = {device.kind for device in ort.devices() if device.name.startswith("vulkan")}
    assert (available.index(CPU) < available.index(VULKAN)) == (kinds == {"software"})


@pytest.mark.parametrize(
    ("gpu", "provider", "device"),
    [("sm_86", "CUDAExecutionProvider", "cuda"), ("gfx942", "ROCMExecutionProvider", "hip")],
)
def test_a_gpus_provider_names_its_device(gpu, provider, device, build_dir, tmp_path):
    script = """
        import sys, anyshape as ort
        providers = [(sys.argv[2], {"device_id": 0, "arena_extend_strategy": "kSameAsRequested"})]
        print(ort.get_device(), sys.argv[2] in ort.get_available_providers())
        try:
            ort.InferenceSession(sys.argv[1], providers=providers, allow_compile=False)
        except ort.Error as error:
            print(error)
        print(ort.OrtValue.ortvalue_from_shape_and_type([2], 1, sys.argv[3]).device_name())
    """
    driver = {"LD_LIBRARY_PATH": str(build_dir / "tests/runtime/driver_mock"), "MOCK_GPUS": gpu}
    words = output_of(script, small.save(small.lookup(), tmp_path), provider, device, **driver)
    assert words[:2] == ["GPU", "True"] and words[-1] == device
    assert gpu in " ".join(words)


def test_set_providers_moves_the_model(tmp_path, monkeypatch):
    small.save(small.perceptron(), tmp_path)
    monkeypatch.chdir(tmp_path)
    session = ort.InferenceSession("model.onnx")
    monkeypatch.chdir("/")
    x = small.rows(3)
    for provider, device in ((VULKAN, "vulkan"), (CPU, "cpu")):
        session.set_providers([provider])
        assert failure(session.set_providers, ["Other"]).startswith("device_unavailable")
        assert session.get_providers() == [provider]
        (y,) = session.run(None, {"x": x}, out={"y": None})
        assert y.device.startswith(device)
        small.assert_is_perceptron_of(x, y.numpy())


@pytest.mark.parametrize("provider", [CPU, VULKAN])
def test_a_binding_takes_values_on_either_device(provider):
    session, x = session_of(small.perceptron(), providers=[provider]), small.rows(3)
    for device in ("cpu", "vulkan"):
        given = ort.OrtValue.ortvalue_from_numpy(x, device)
        y = ort.OrtValue.ortvalue_from_shape_and_type([3, 5], np.float32, device)
        binding = session.io_binding()
        binding.bind_input("x", device, 0, np.float32, x.shape, given.data_ptr())
        for place in ((np.float32, y.shape(), y.data_ptr()), ()):
            binding.bind_output("y", device, 0, *place)
            session.run_with_iobinding(binding)
            (result,) = binding.get_outputs()
            assert result.device_name() == device
            assert (result.data_ptr() == y.data_ptr()) == bool(place)
            small.assert_is_perceptron_of(x, result.numpy())


def test_a_binding_names_what_is_wrong():
    session = session_of(small.perceptron())
    binding = session.io_binding()
    assert "no input 'y'; its inputs are 'x'" in failure(binding.bind_cpu_input, "y", [])
    assert "no output is bound" in failure(session.run_with_iobinding, binding)
    assert "null" in failure(binding.bind_input, "x", "cpu", 0, np.float32, [1, 24], 0)
    assert "data_ptr()" in failure(binding.bind_input, "x", "vulkan", 0, np.float32, [1, 24], 64)
    binding.bind_output("y")
    assert "before run_with_iobinding" in failure(binding.get_outputs)
    assert "input 'x' is missing" in failure(session.run_with_iobinding, binding)


def test_one_call_gives_libraries_this_layer(tmp_path):
    script = """
        import importlib.util, sys, anyshape
        anyshape.replace_onnxruntime()
        anyshape.replace_onnxruntime()

        import onnxruntime
        from onnxruntime import InferenceSession
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

        assert InferenceSession is anyshape.InferenceSession
        assert importlib.util.find_spec("onnxruntime")
        assert importlib.util.find_spec("onnxruntime.quantization")
        session = InferenceSession(sys.argv[1], onnxruntime.SessionOptions())
        try:
            session.run(None, {"ids": [10]})
        except InvalidArgument:
            print(onnxruntime.__version__, "onnxruntime" in open("/proc/self/maps").read())
    """
    printed = output_of(script, small.save(small.lookup(), tmp_path))
    assert printed == [onnxruntime.__version__, "False"]


def test_the_installed_tools_go_on_working(tmp_path):
    script = """
        import sys, anyshape, numpy, onnx
        anyshape.replace_onnxruntime()

        import onnxruntime
        from onnxruntime.capi._pybind_state import quantize_matmul_4bits
        from onnxruntime.quantization import quantize_dynamic

        quantize_dynamic(sys.argv[1], sys.argv[2])
        assert "MatMulInteger" in [node.op_type for node in onnx.load(sys.argv[2]).graph.node]
        session = onnxruntime.InferenceSession(sys.argv[2])
        print(type(session).__module__, len(session.run(None, {"x": numpy.ones((3, 24), "f")})[0]))
    """
    path = small.save(small.perceptron(), tmp_path)
    assert output_of(script, path, tmp_path / "int8.onnx") == ["anyshape", "3"]


def test_fallback_opens_only_a_refused_model_in_onnxruntime(tmp_path):
    script = """
        import sys, warnings, anyshape
        anyshape.replace_onnxruntime(fallback=True)
        import onnxruntime

        with warnings.catch_warnings(record=True) as caught:
            assert isinstance(onnxruntime.InferenceSession(sys.argv[1]), anyshape.InferenceSession)
            assert not caught
            session = onnxruntime.InferenceSession(sys.argv[2], onnxruntime.SessionOptions())
        assert "runs in onnxruntime" in str(caught[0].message)
        print("SampleOp" in str(caught[0].message), *session.run(None, {"x": [2.5]})[0])
    """
    node = helper.make_node("SampleOp", ["x"], ["y"], domain="com.microsoft")
    refused = small.model_of([node], *([small.tensor(name, ["n"])] for name in "xy"))
    refused.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    (tmp_path / "refused.onnx").write_bytes(refused.SerializeToString())
    paths = small.save(small.lookup(), tmp_path), tmp_path / "refused.onnx"
    assert output_of(script, *paths) == ["True", "2.5"]


def test_what_libraries_reach_for(tmp_path):
    path, options = small.save(small.perceptron(), tmp_path), ort.SessionOptions()
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    session = ort.InferenceSession(path, options, disabled_optimizers=["ConstantFolding"])
    session.enable_fallback()
    assert (session._model_path, session.end_profiling()) == (str(path), "")
    x, answers = small.rows(3), queue.Queue()
    session.run_async(None, {"x": x}, lambda *answer: answers.put(answer), "mine")
    (y,), data, message = answers.get(timeout=60)
    small.assert_is_perceptron_of(x, y)
    assert (data, message) == ("mine", "")
    session.run_async(None, {}, lambda *answer: answers.put(answer), None)
    assert "'x'" in answers.get(timeout=60)[2]


def test_replacing_it_too_late_is_an_error():
    assert "imported already" in failure(ort.replace_onnxruntime)
