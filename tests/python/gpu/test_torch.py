"""PyTorch's and CuPy's arrays on a real CUDA device: run with `pytest -m gpu`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import small_models as small
from onnx import TensorProto

import anyshape
from anyshape import Tensor

pytestmark = pytest.mark.gpu

# About 50 ms, which is far longer than a run that wrongly did not wait would take.
DELAY_CYCLES = 100_000_000


@pytest.fixture
def torch():
    library = pytest.importorskip("torch")
    if not library.cuda.is_available() or library.version.hip:
        pytest.skip("PyTorch sees no CUDA device")
    return library


@pytest.fixture
def cupy():
    library = pytest.importorskip("cupy")
    if not library.cuda.is_available():
        pytest.skip("CuPy sees no CUDA device")
    return library


@pytest.fixture(params=["default stream", "own stream"])
def stream(request, torch):
    chosen = torch.cuda.Stream() if request.param == "own stream" else torch.cuda.default_stream()
    with torch.cuda.stream(chosen):
        yield
    torch.cuda.synchronize()


def session_of(model):
    return anyshape.InferenceSession(model.SerializeToString(), device="cuda")


def test_a_run_waits_for_the_stream_that_fills_its_input(torch, stream):
    session = session_of(small.difference())
    a, b = torch.zeros(2, 1000, 2, device="cuda")
    for value in (1, 2, 3):
        torch.cuda._sleep(DELAY_CYCLES)
        a.fill_(value)
        np.testing.assert_array_equal(session.run(None, {"a": a, "b": b})[0], value)


def test_an_output_is_not_reused_while_pytorch_may_read_it(torch, stream):
    session = session_of(small.difference())
    ones, copies = np.ones((1000, 2), np.float32), []
    for value in range(4):
        (y,) = session.run(None, {"a": value * ones, "b": ones}, out={"y": None})
        shared = torch.from_dlpack(y)
        assert shared.is_cuda and shared.data_ptr() == anyshape.rtc.address(y)
        torch.cuda._sleep(DELAY_CYCLES)
        copies.append(shared.clone())
        del y, shared
    assert [copy.unique().tolist() for copy in copies] == [[-1], [0], [1], [2]]


@pytest.mark.parametrize(
    ("element", "name"),
    [
        (TensorProto.FLOAT16, "float16"),
        (TensorProto.BFLOAT16, "bfloat16"),
        (TensorProto.INT64, "int64"),
    ],
)
def test_types_strides_and_offsets_cross(torch, element, name):
    session = session_of(small.difference(element=element))
    values = torch.arange(41, device="cuda").to(getattr(torch, name))
    a, b = values[1:21].view(10, 2), values[21:].view(2, 10).T
    y = torch.empty_like(a)
    session.run(None, {"a": a, "b": b}, out={"y": Tensor.from_dlpack(y)})
    assert torch.equal(y, a - b)
    assert session.run(None, {"a": a[:0], "b": a[:0]})[0].shape == (0, 2)


def test_a_binding_takes_pytorchs_pointers(torch):
    session = session_of(small.perceptron())
    x, y = torch.zeros(7, 24, device="cuda"), torch.zeros(7, 5, device="cuda")
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, tuple(x.shape), x.data_ptr())
    binding.bind_output("y", "cuda", 0, np.float32, tuple(y.shape), y.data_ptr())
    for _ in range(3):
        torch.cuda._sleep(DELAY_CYCLES)
        x.normal_()
        session.run_with_iobinding(binding)
        small.assert_is_perceptron_of(x.cpu().numpy(), y.cpu().numpy())
    with pytest.raises(anyshape.Error, match="is not in the memory of 'cuda:0'"):
        binding.bind_input("x", "cuda", 0, np.float32, [7, 24], small.FIRST.ctypes.data)


def test_graphs_replay_at_changing_shapes_and_addresses_in_several_threads(torch):
    session = session_of(small.perceptron())

    def work(counts):
        inputs = [torch.randn(count, 24, device="cuda") for count in counts * 4]
        outputs = [session.run(None, {"x": x}, out={"y": None})[0] for x in inputs]
        for x, y in zip(inputs, outputs, strict=True):
            small.assert_is_perceptron_of(x.cpu().numpy(), torch.from_dlpack(y).cpu().numpy())

    work([1, 5, 70, 300])
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(work, [[2, 9, 100]] * 3))


def test_a_bad_index_is_reported_and_the_next_run_works(torch):
    session = session_of(small.lookup())
    with pytest.raises(anyshape.Error, match="index 31000 is outside its table of 10"):
        session.run(None, {"ids": torch.tensor([1, 31000], device="cuda")})
    (rows,) = session.run(["rows"], {"ids": torch.tensor([9, 2], device="cuda")})
    np.testing.assert_array_equal(rows, small.TABLE[[9, 2]])


def test_a_transfer_larger_than_the_staging_memory(torch):
    values = np.arange(20_000_003, dtype=np.int32)
    tensor = Tensor(values, "cuda")
    np.testing.assert_array_equal(torch.from_dlpack(tensor).cpu().numpy(), values)
    np.testing.assert_array_equal(tensor.numpy(), values)


@pytest.mark.parametrize("has_own_stream", [False, True])
def test_cupys_arrays_cross_both_ways(cupy, has_own_stream):
    session = session_of(small.perceptron())
    with cupy.cuda.Stream(non_blocking=True) if has_own_stream else cupy.cuda.Stream.null:
        for count in (3, 50, 3, 3):
            x = small.rows(count)
            (y,) = session.run(None, {"x": cupy.asarray(x)}, out={"y": None})
            shared = cupy.from_dlpack(y)
            assert shared.data.ptr == anyshape.rtc.address(y)
            small.assert_is_perceptron_of(x, shared.get())
