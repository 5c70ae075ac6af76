"""Tensors stay on their device, and `out=` is safe whatever overlaps."""

import ml_dtypes
import numpy as np
import onnx
import pytest
import small_models as small

import anyshape
from anyshape import Tensor

TWO_OUTPUTS = """
two (float[n, n] a, float[n, n] b) => (float[n, n] product, float[n, n] turned) {
    product = MatMul(a, b)
    turned = Transpose(a)
}
"""
POSITIONS = "positions (float[n] x) => (int64[1, found] y) { y = NonZero(x) }"


def model_of(text):
    header = '<ir_version: 10, opset_import: ["" : 23, "com.microsoft" : 1]>'
    return onnx.parser.parse_model(header + text)


def session_of(text, device="cpu", **options):
    return anyshape.InferenceSession(model_of(text).SerializeToString(), device=device, **options)


def numbers(*shape):
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(np.float32)


@pytest.fixture(params=["cpu", "vulkan", "vulkan, staged"])
def device(request, monkeypatch):
    if request.param.endswith("staged"):
        monkeypatch.setenv("ANYSHAPE_VULKAN_STAGING", "1")
    return request.param.partition(",")[0]


@pytest.mark.parametrize("dtype", [np.float64, np.float16, np.int8, np.bool_, ml_dtypes.bfloat16])
def test_a_tensor_holds_a_copy_of_an_array(device, dtype):
    array = numbers(3, 4).astype(dtype).T
    tensor = Tensor(array, device)
    assert (tensor.shape, tensor.strides, tensor.dtype) == ((4, 3), (3, 1), array.dtype)
    assert tensor.device.startswith(device)
    tensor.numpy()[...] = 0
    assert np.asarray(tensor).tobytes() == array.tobytes()
    assert Tensor(tensor).numpy().tobytes() == array.tobytes()


def test_indexing_gives_views_as_in_numpy(device):
    array = numbers(4, 5, 6)
    tensor = Tensor(array, device)
    keys = np.s_[1, -1, 2], np.s_[..., ::-2], np.s_[1:3, None, 2], np.s_[:, 9:], np.s_[::3, ..., 1:]
    for step, key in enumerate((*keys, (), np.s_[3:0:-1], np.s_[:: 10**30])):
        np.testing.assert_array_equal(tensor[key].numpy(), array[key], strict=True)
        tensor[key] = array[key] = step + numbers(*array[key].shape[-1:])
        np.testing.assert_array_equal(tensor.numpy(), array)
    tensor[:, 1:] = tensor[::-1, :-1]
    array[:, 1:] = array[::-1, :-1]
    tensor[0][1] = array[0][1] = 7
    np.testing.assert_array_equal([row.numpy() for row in tensor], array)


def test_tensors_pass_between_models_and_outlive_them(device):
    first = anyshape.InferenceSession(small.difference().SerializeToString(), device=device)
    a, b = numbers(2, 2), numbers(5, 4)
    (y,) = first.run(None, {"a": a, "b": Tensor(b, device)[::4, 1:3]}, out={"y": None})
    first.run(None, {"a": a, "b": a}, out={"y": None})
    (empty,) = first.run(None, {"a": y[:0], "b": a[:0]}, out={"y": None})
    del first
    assert isinstance(y, Tensor) and empty.numpy().shape == (0, 2)
    product, turned = session_of(TWO_OUTPUTS, device).run(
        None, {"a": y, "b": y}, out={"turned": None}
    )
    expected = a - b[::4, 1:3]
    np.testing.assert_array_equal(product, expected @ expected, strict=True)
    np.testing.assert_array_equal(turned.numpy(), expected.T)


def test_a_run_reads_all_inputs_and_then_writes_each_output_whatever_overlaps(device):
    session = session_of(TWO_OUTPUTS, device)
    random = np.random.default_rng(0)
    windows = [np.s_[:3, :3], np.s_[1:4, :3], np.s_[3:, :3], np.s_[::2, :3], np.s_[4:1:-1, 2::-1]]
    for iteration in range(40):
        array = numbers(6, 3 + iteration % 2)
        tensor = Tensor(array, device)
        a, b, product, turned = (windows[i] for i in random.integers(0, len(windows), 4))
        out = {"turned": tensor[turned], "product": tensor[product]}
        session.run(None, {"a": tensor[a], "b": tensor[b]}, out=out)
        array[product], array[turned] = array[a] @ array[b], array[a].T.copy()
        np.testing.assert_array_equal(tensor.numpy(), array)


def test_an_output_whose_size_comes_from_data_needs_that_size(device):
    session = session_of(POSITIONS, device)
    feed = {"x": Tensor(np.float32([0, 1, 1, 0, 1]), device)}
    assert session.run(None, feed, out={"y": None})[0].numpy().tolist() == [[1, 2, 4]]
    room = Tensor(np.full((1, 5), 9), device)
    for wrong in (2, 4):
        with pytest.raises(anyshape.Error, match=r"'y' has the shape \[1, 3\], but the tensor"):
            session.run(None, feed, out={"y": room[:, :wrong]})
    session.run(None, feed, out={"y": room[:, 1:4]})
    assert room.numpy().tolist() == [[9, 1, 2, 4, 9]]


def test_mistakes_are_refused():
    session = session_of(TWO_OUTPUTS)
    tensor, elsewhere = Tensor(numbers(2, 2)), Tensor(numbers(2, 2), "vulkan")

    def run(a=tensor, **out):
        return lambda: session.run(None, {"a": a, "b": tensor}, out=out)

    for message, mistake in {
        "input 'a' is on 'vulkan:.', but is needed on 'cpu'": run(elsewhere),
        "output 'turned' is on 'vulkan": run(turned=elsewhere),
        "input 'a' has type double": run(Tensor(np.eye(2))),
        "has type double and rank 2": run(turned=Tensor(np.eye(2))),
        r"shape \[2, 2\], but the tensor for it has \[4, 1\]": run(turned=Tensor.empty((4, 1))),
        "no output 'z'": run(z=None),
        "must be a Tensor or None, not ndarray": run(turned=np.eye(2)),
        "2 is no index for axis 0": lambda: tensor[2],
        r"\[0\] is no index": lambda: tensor[[0]],
        "too many indices": lambda: tensor[0, 0, 0],
        "does not broadcast": lambda: tensor.__setitem__(0, [1, 2, 3]),
        "double.2. cannot be written into a tensor of float": lambda: tensor.__setitem__(
            0, np.ones(2)
        ),
        "an extent must be": lambda: Tensor.empty((-1,)),
        "no tensor can have the shape": lambda: Tensor.empty((2**62, 4)),
        "cannot have the type complex64": lambda: Tensor.empty((1,), np.complex64),
        "device 'tpu' is not available": lambda: Tensor([1], "tpu"),
    }.items():
        with pytest.raises(anyshape.Error, match=message):
            mistake()
    np.testing.assert_array_equal(tensor.numpy(), numbers(2, 2))
