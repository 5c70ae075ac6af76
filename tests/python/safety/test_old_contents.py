"""No caller sees what an earlier tensor or run left in memory."""

import numpy as np
import pytest
import small_models as small
from test_tensor import device  # noqa: F401

import anyshape
from anyshape import Tensor

SECRET = 12345.0


@pytest.mark.parametrize("count", [1, 1001, 16_384, 100_003, 3_000_001])
def test_an_empty_tensor_is_zeros_where_another_has_been(device, count):  # noqa: F811
    # It keeps a GPU's block of memory from going back to the driver.
    neighbour = Tensor(np.float32([SECRET]), device)
    for dtype in (np.float32, np.uint8):
        Tensor(np.full(count, SECRET, np.float32), device)
        assert not Tensor.empty([count], dtype, device).numpy().any()
    assert neighbour.numpy() == SECRET


def test_an_ort_value_is_zeros_where_another_has_been():
    neighbour = Tensor(np.float32([SECRET]), "vulkan")
    Tensor(np.full(1000, SECRET, np.float32), "vulkan")
    value = anyshape.OrtValue.ortvalue_from_shape_and_type([1000], np.float32, "vulkan")
    assert not value.numpy().any()
    assert neighbour.numpy() == SECRET


def test_an_empty_tensor_is_zeros_where_a_run_has_been(device):  # noqa: F811
    session = anyshape.InferenceSession(small.perceptron().SerializeToString(), device=device)
    session.run(None, {"x": small.rows(1000)}, out={"y": None})
    session.release_memory()
    assert not Tensor.empty([100_000], device=device).numpy().any()


def test_no_view_reaches_the_room_after_an_output(device):  # noqa: F811
    model = small.parsed("g (float[n] x) => (float[n] y) { y = Neg(x) }")
    session = anyshape.InferenceSession(model.SerializeToString(), device=device)
    session.run(None, {"x": np.full(50_000, SECRET, np.float32)}, out={"y": None})
    (y,) = session.run(None, {"x": np.ones(40_000, np.float32)}, out={"y": None})
    # What anyshape_tensor_view does, since indexing cannot ask for this.
    with pytest.raises(anyshape.Error, match="leaves its tensor's 160000 bytes"):
        y._native.view(0, [40_001], [1])
