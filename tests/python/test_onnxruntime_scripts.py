"""Scripts that were written for onnxruntime. Each runs on it, and on Anyshape in its place."""

import ctypes

import numpy as np
import onnxruntime
import pytest
import small_models as small
from onnx import TensorProto

import anyshape

CPU = "CPUExecutionProvider"


@pytest.fixture(params=[onnxruntime, anyshape], ids=lambda module: module.__name__)
def ort(request):
    return request.param


@pytest.fixture
def session(ort):
    return ort.InferenceSession(small.perceptron().SerializeToString(), providers=[CPU])


def check(session):
    x = small.rows(3)
    small.assert_is_perceptron_of(x, *session.run(None, {session.get_inputs()[0].name: x}))


def test_tuning_options_are_accepted(ort, tmp_path):
    ort.set_default_logger_severity(3)
    ort.disable_telemetry_events()
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 2
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(small.save(small.perceptron(), tmp_path), sess_options=options)
    session.disable_fallback()
    check(session)
    kept = session.get_session_options()
    assert kept.intra_op_num_threads == 1
    assert kept.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    assert session.get_overridable_initializers() == []
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1


def test_a_dimension_is_overridden_by_name(ort):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 3)
    session = ort.InferenceSession(small.perceptron().SerializeToString(), options)
    check(session)
    assert session.get_inputs()[0].shape == [3, 24]
    with pytest.raises(Exception, match="x"):
        session.run(None, {"x": small.rows(4)})


def test_run_options(ort, session):
    options = ort.RunOptions()
    options.log_severity_level = 4
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    assert session.run(["y"], {"x": small.rows(2)}, options)[0].shape == (2, 5)
    options.terminate = True
    with pytest.raises(Exception, match=r"terminate|cancelled"):
        session.run(["y"], {"x": small.rows(2)}, options)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"providers": []},
        {"providers": (CPU,)},
        {"providers": [(CPU, {"arena_extend_strategy": "kSameAsRequested"})]},
        {"providers": [CPU], "provider_options": [{}]},
    ],
)
def test_each_way_of_naming_the_cpu(ort, arguments):
    session = ort.InferenceSession(small.perceptron().SerializeToString(), **arguments)
    assert session.get_providers() == list(session.get_provider_options()) == [CPU]
    check(session)


def test_the_first_available_provider_wins(ort, session):
    assert CPU in ort.get_available_providers()
    assert "CoreMLExecutionProvider" not in ort.get_available_providers()
    assert "CUDAExecutionProvider" in ort.get_all_providers()
    assert ort.get_device() in ("CPU", "GPU")
    with pytest.warns(UserWarning, match="CoreMLExecutionProvider"):
        session.set_providers([("CoreMLExecutionProvider", {"ModelFormat": "MLProgram"}), CPU])
    assert session.get_providers() == [CPU]
    check(session)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64, np.uint8, np.bool_])
def test_a_value_describes_and_shares_its_array(ort, dtype):
    array = np.arange(6).reshape(2, 3).astype(dtype)
    value = ort.OrtValue.ortvalue_from_numpy(array)
    code = small.helper.np_dtype_to_tensor_dtype(array.dtype)
    assert (value.shape(), value.device_name(), value.element_type()) == ([2, 3], "cpu", code)
    assert value.data_type() == f"tensor({TensorProto.DataType.Name(code).lower()})"
    assert value.is_tensor() and value.has_value() and not value.is_tensor_sequence()
    assert (value.data_ptr(), value.tensor_size_in_bytes()) == (array.ctypes.data, array.nbytes)
    value.update_inplace(np.ones_like(array))
    np.testing.assert_array_equal(array, 1)
    np.testing.assert_array_equal(value.numpy(), array, strict=True)
    with pytest.raises(Exception, match=r"size|shape"):
        value.update_inplace(array[0])


def test_values_cross_by_dlpack(ort):
    array = small.rows(2)
    value = ort.OrtValue.from_dlpack(array)
    assert value.data_ptr() == np.from_dlpack(value).ctypes.data == array.ctypes.data
    assert value.__dlpack_device__() == (1, 0)


def test_a_value_of_a_type_that_numpy_lacks(ort):
    bits = np.uint16([0x3F80, 0x4000])
    value = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, TensorProto.BFLOAT16)
    assert (value.data_type(), value.shape()) == ("tensor(bfloat16)", [2])
    assert ctypes.string_at(value.data_ptr(), 4) == bits.tobytes()


def test_runs_take_values(ort, session):
    x = small.rows(4)
    feed = {"x": ort.OrtValue.ortvalue_from_numpy(x)}
    small.assert_is_perceptron_of(x, *session.run(["y"], feed))
    (y,) = session.run_with_ort_values(None, feed)
    small.assert_is_perceptron_of(x, y.numpy())


def test_a_binding_allocates_outputs_in_the_order_of_binding(ort):
    session = ort.InferenceSession(small.lookup().SerializeToString())
    binding = session.io_binding()
    for ids in ([3, 1], [7]):
        binding.clear_binding_inputs()
        binding.clear_binding_outputs()
        binding.bind_cpu_input("ids", np.int64(ids))
        binding.bind_output("/out/negated")
        binding.bind_output("rows", "cpu")
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        negated, rows = binding.copy_outputs_to_cpu()
        np.testing.assert_array_equal(rows, small.TABLE[ids])
        np.testing.assert_array_equal(negated, -rows)
        np.testing.assert_array_equal(binding.get_outputs()[1].numpy(), rows)


@pytest.mark.parametrize("element", [np.float32, TensorProto.FLOAT])
def test_a_binding_uses_the_callers_pointers(session, element):
    x, y = small.rows(3), np.zeros((3, 5), np.float32)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, element, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, element, y.shape, y.ctypes.data)
    for _ in range(2):
        x *= -2
        session.run_with_iobinding(binding)
        small.assert_is_perceptron_of(x, y)


def test_a_binding_uses_the_callers_values(ort, session):
    x = ort.OrtValue.ortvalue_from_numpy(small.rows(3))
    y = ort.OrtValue.ortvalue_from_shape_and_type([3, 5], np.float32)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    x.update_inplace(-small.rows(3))
    session.run_with_iobinding(binding)
    small.assert_is_perceptron_of(-small.rows(3), y.numpy())
    assert binding.get_outputs()[0].data_ptr() == y.data_ptr()

    binding.bind_cpu_input("x", small.rows(4))
    with pytest.raises(Exception, match=r"(?i)shape"):
        session.run_with_iobinding(binding)


def test_a_binding_belongs_to_its_session(ort, session):
    other = ort.InferenceSession(small.perceptron().SerializeToString())
    with pytest.raises(Exception, match="session"):
        other.run_with_iobinding(session.io_binding())


@pytest.mark.parametrize("name", ["GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"])
def test_constants_are_the_same(name):
    theirs = getattr(onnxruntime, name).__members__
    assert getattr(anyshape, name).__members__ == {key: int(it) for key, it in theirs.items()}


@pytest.mark.parametrize("name", ["SessionOptions", "RunOptions"])
def test_options_have_the_same_attributes_and_defaults(name):
    def attributes(options):
        found = {key: getattr(options, key) for key in dir(options) if not key.startswith("_")}
        return {key: getattr(it, "value", it) for key, it in found.items() if not callable(it)}

    assert attributes(getattr(anyshape, name)()) == attributes(getattr(onnxruntime, name)()) != {}
