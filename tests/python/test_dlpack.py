"""On the CPU, memory crosses by DLPack in both directions, and is never copied."""

import gc
import weakref

import ml_dtypes
import numpy as np
import pytest
import small_models as small
from onnx import TensorProto
from test_session import failure, session_of
from test_tensor import TWO_OUTPUTS, model_of, numbers

from anyshape import Tensor


class Foreign:
    """Another library's array, which offers nothing but DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.mark.parametrize("key", [..., np.s_[::-1, 1::2], np.s_[1, 2, ...], np.s_[:0]])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64, np.uint8, np.bool_])
def test_a_tensor_shares_memory_both_ways(key, dtype):
    array = numbers(3, 4).astype(dtype)[key]
    for source in (array, Foreign(array)):
        tensor = Tensor.from_dlpack(source)
        np.testing.assert_array_equal(tensor.numpy(), array, strict=True)
        back = np.from_dlpack(tensor[...])
        np.testing.assert_array_equal(back, array, strict=True)
        assert array.size == 0 or back.ctypes.data == array.ctypes.data
    tensor[...] = np.ones((), dtype)
    assert array.all()


def test_each_side_keeps_the_memory_alive_and_no_longer():
    array = numbers(4)
    alive = weakref.ref(array)
    back = np.from_dlpack(Tensor.from_dlpack(array)[1:])
    del array
    gc.collect()
    assert alive() is not None and back.tolist() == numbers(4)[1:].tolist()
    del back
    assert alive() is None


def test_inputs_and_outputs_are_not_copied():
    # Each array has 2 MiB, so the limit leaves no room for a copy beside the output.
    session = session_of(small.difference(), threads=1, memory_limit=3 * 2**20)
    a, b, y = numbers(3, 2**18, 2)
    b.flags.writeable = False
    feed = {"a": Foreign(a), "b": Foreign(b)}
    session.run(None, feed, out={"y": Tensor.from_dlpack(Foreign(y))})
    np.testing.assert_array_equal(y, a - b)
    assert failure(session.run, None, feed | {"a": Foreign(a[::-1])}).startswith("out_of_memory")

    (result,) = session.run(None, {"a": a[:9], "b": b[:9]})
    assert np.shares_memory(np.from_dlpack(Foreign(result)), result)


def test_a_type_that_numpy_lacks_crosses():
    array = numbers(3, 2).astype(ml_dtypes.bfloat16)
    shared = Tensor.from_dlpack(Foreign(Tensor.from_dlpack(array)))
    shared[0] = array[1]
    assert shared.dtype == array.dtype and array[0].tolist() == array[1].tolist()
    session = session_of(small.difference(element=TensorProto.BFLOAT16))
    (y,) = session.run(None, {"a": Foreign(shared), "b": -array})
    np.testing.assert_array_equal(y, array + array, strict=True)


@pytest.mark.parametrize("wrap", [np.asarray, Foreign, Tensor.from_dlpack])
def test_an_output_may_overwrite_an_input_that_has_another_owner(wrap):
    a, b = numbers(2, 40, 40)
    expected = a @ b, a.T.copy()
    out = {"product": Tensor.from_dlpack(b), "turned": Tensor.from_dlpack(a)}
    session_of(model_of(TWO_OUTPUTS)).run(None, {"a": wrap(a), "b": wrap(b)}, out=out)
    np.testing.assert_array_equal((b, a), expected)


@pytest.mark.parametrize("wrap", [np.asarray, Tensor.from_dlpack])
def test_a_tensor_may_be_assigned_its_own_elements(wrap):
    array = numbers(50)
    Tensor.from_dlpack(array)[...] = wrap(array[::-1])
    np.testing.assert_array_equal(array, numbers(50)[::-1])


@pytest.mark.parametrize(
    "array",
    [
        np.frombuffer(bytes(8), np.float32),
        np.frombuffer(bytearray(9), np.float32, offset=1),
        np.zeros(2, ">f4"),
        np.zeros(2, object),
        Foreign(np.zeros(2, np.complex64)),
        [1.0],
        None,
    ],
)
def test_what_cannot_be_written_in_place_is_refused(array):
    assert "Tensor(array) makes a copy" in failure(Tensor.from_dlpack, array)


def test_a_vulkan_tensor_is_copied_only_on_request():
    array = numbers(2, 3)
    tensor = Tensor(array, "vulkan")
    assert tensor.__dlpack_device__()[0] == 7
    with pytest.raises(BufferError, match="whose memory is not shared"):
        np.from_dlpack(tensor)
    with pytest.raises(BufferError):
        np.from_dlpack(tensor, device="cpu", copy=False)
    np.testing.assert_array_equal(np.from_dlpack(tensor, device="cpu"), array)
    assert not np.shares_memory(np.from_dlpack(Tensor.from_dlpack(array), copy=True), array)
