"""Memory crosses to and from another library on the `cuda` device, uncopied and in stream order.

The recording driver runs a stream only when something waits for it, so a missing wait reads NaNs.
"""

import ctypes
import functools
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import other_library as other
import pytest
import small_models as small

import anyshape
from anyshape import Tensor

A, B = np.arange(12, dtype=np.float32).reshape(2, 3, 2) ** 2


def start(driver, folder):
    os.environ.update(
        MOCK_GPUS="sm_80", MOCK_LOG=f"{folder}/log", ANYSHAPE_CACHE_DIR=f"{folder}/cache"
    )
    ctypes.CDLL(driver)  # The runtime then finds it by its name.
    other.start()


@pytest.fixture(scope="module")
def with_gpu(build_dir, tmp_path_factory):
    """Calls a function in a process that has a GPU, which this one must not."""
    driver = str(build_dir / "tests/runtime/driver_mock/libcuda.so.1")
    context, folder = multiprocessing.get_context("spawn"), tmp_path_factory.mktemp("gpu")
    with ProcessPoolExecutor(1, context, start, (driver, folder)) as process:
        yield lambda *call: process.submit(*call).result()


def calls():
    """The names of the driver's calls since this was last called."""
    log = Path(os.environ["MOCK_LOG"])
    text = log.read_text()
    log.write_text("")
    assert "MISUSE" not in text
    return [line.split()[0] for line in text.splitlines() if not line.startswith(" ")]


@functools.cache
def difference():
    return anyshape.InferenceSession(small.difference().SerializeToString(), device="cuda")


def feed_arrays(kind, has_own_stream):
    session = difference()
    stream = other.made("cuStreamCreate") if has_own_stream else None
    a, b = kind(A, stream), kind(B, stream)
    calls()
    (y,) = session.run(None, {"a": a, "b": b})
    assert not {"upload", "copy", "wait_for_default_stream", "wait_for_all"} & set(calls())
    np.testing.assert_array_equal(y, A - B)
    assert a.streams_given == ([] if kind is other.QuickArray and not has_own_stream else [1])
    assert not other.exported


@pytest.mark.parametrize("has_own_stream", [False, True])
@pytest.mark.parametrize("kind", [other.Array, other.OldArray, other.QuickArray])
def test_an_input_is_read_in_place_once_its_stream_has_filled_it(kind, has_own_stream, with_gpu):
    with_gpu(feed_arrays, kind, has_own_stream)


def keep_tensors():
    a = other.Array(A)
    tensor = Tensor.from_dlpack(a)
    assert (tensor.device, tensor.shape, len(other.exported)) == ("cuda:0", (3, 2), 1)
    np.testing.assert_array_equal(tensor[::-1].numpy(), A[::-1])
    a.write(2 * A)
    difference().run(None, {"a": tensor, "b": B}, out={"y": Tensor.from_dlpack(a)})
    np.testing.assert_array_equal(a.numpy(), 2 * A - B)
    a.write(A)
    tensor[0] = 7
    np.testing.assert_array_equal(Tensor(a).numpy(), [[7, 7], *A[1:]])
    del tensor
    assert not other.exported


def test_a_borrowed_tensor_follows_later_work_on_the_default_stream(with_gpu):
    with_gpu(keep_tensors)


def overwrite_an_input():
    a = other.Array(np.concatenate([A, B[:1]]))
    first, second = Tensor.from_dlpack(a), Tensor.from_dlpack(a)
    difference().run(None, {"a": first[:3], "b": B}, out={"y": second[1:]})
    np.testing.assert_array_equal(a.numpy()[1:], A - B)


def test_an_output_may_overwrite_an_input_that_has_another_owner(with_gpu):
    with_gpu(overwrite_an_input)


def export_an_output(has_own_stream):
    session = difference()
    stream = other.made("cuStreamCreate") if has_own_stream else None
    (y,) = session.run(None, {"a": A, "b": B}, out={"y": None})
    assert y.__dlpack_device__() == (other.CUDA, 0)
    capsule = y.__dlpack__(stream=stream.value if has_own_stream else 1)
    seen = other.description_in(capsule)
    address, got = seen.data + seen.byte_offset, np.zeros_like(A)
    assert (seen.device_type, seen.shape[:2], address) == (
        other.CUDA,
        [3, 2],
        anyshape.rtc.address(y),
    )
    other.download(address, got, stream)
    del y, capsule
    (z,) = session.run(None, {"a": B, "b": A}, out={"y": None})
    assert anyshape.rtc.address(z) == address
    other.call("cuStreamSynchronize", stream)
    np.testing.assert_array_equal(got, A - B)


@pytest.mark.parametrize("has_own_stream", [False, True])
def test_an_exported_output_is_not_reused_before_it_has_been_read(has_own_stream, with_gpu):
    with_gpu(export_an_output, has_own_stream)


def export_copies():
    tensor = Tensor(A, "cuda")
    np.testing.assert_array_equal(np.from_dlpack(tensor, device="cpu"), A)
    capsule = tensor.__dlpack__(copy=True)
    assert other.description_in(capsule).device_type == other.CUDA
    assert other.description_in(capsule).data != anyshape.rtc.address(tensor)


def test_a_consumer_may_ask_for_a_copy(with_gpu):
    with_gpu(export_copies)


def bind_pointers():
    session = difference()
    a, b, y = other.Array(A), other.Array(B), other.Array(A)
    binding = session.io_binding()
    binding.bind_input("a", "cuda", 0, np.float32, A.shape, a.address)
    binding.bind_input("b", "cuda", 0, np.float32, B.shape, b.address)
    binding.bind_output("y", "cuda", 0, np.float32, A.shape, y.address)
    for scale in (1, 2):
        a.write(scale * A)
        session.run_with_iobinding(binding)
        np.testing.assert_array_equal(y.numpy(), scale * A - B)
    calls()
    session.run_with_iobinding(binding)
    assert calls() == ["poll", "launch", "wait"]
    assert binding.get_outputs()[0].data_ptr() == y.address


def test_a_binding_takes_pointers(with_gpu):
    with_gpu(bind_pointers)


class Unwilling(other.Array):
    def __dlpack__(self, **options):
        raise BufferError("it needs its gradient")


def make_mistakes():
    binding = difference().io_binding()
    with pytest.raises(anyshape.Error, match="is not in the memory of 'cuda:0'"):
        binding.bind_input("a", "cuda", 0, np.float32, A.shape, A.ctypes.data)
    with pytest.raises(anyshape.Error, match="'cuda:1' is not available"):
        binding.bind_input("a", "cuda", 1, np.float32, A.shape, other.Array(A).address)
    with pytest.raises(anyshape.Error, match="Unwilling gives no elements by DLPack: it needs its"):
        difference().run(None, {"a": Unwilling(A), "b": B})
    on_cpu = anyshape.InferenceSession(small.difference().SerializeToString())
    with pytest.raises(anyshape.Error, match="input 'a' is on 'cuda:0', but is needed on 'cpu'"):
        on_cpu.run(None, {"a": other.Array(A), "b": B})
    assert not other.exported


def test_an_error_says_what_is_wrong(with_gpu):
    with_gpu(make_mistakes)


def repeat_a_run():
    session = anyshape.InferenceSession(small.perceptron().SerializeToString(), device="cuda")
    for _ in range(3):
        calls()
        for count in (9, 2, 5):
            x = small.rows(count)
            (y,) = session.run(None, {"x": x})
            small.assert_is_perceptron_of(x, y)
    assert calls() == ["upload", "launch_graph", "download", "wait"] * 3


def test_a_repeated_run_makes_one_launch_call_and_no_allocation(with_gpu):
    with_gpu(repeat_a_run)
