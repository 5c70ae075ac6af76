import numpy as np
import pytest
import random_graphs
from capped import capped
from checked_session import CheckedSession
from onnx_models import Input, Model, ints


@pytest.mark.parametrize(("device", "count"), [("cpu", 200), ("vulkan", 20)])
def test_random_graphs_agree_with_onnx_runtime(device, count):
    counts, disagreements = random_graphs.compare_graphs(range(count), device)
    assert not disagreements, "\n".join(disagreements)
    assert counts["agree"] > 3 * count


@capped(seconds=60)
def test_kernels_of_random_graphs_stay_between_guard_pages():
    counts, disagreements = random_graphs.compare_graphs(range(200, 260), "guard-pages")
    assert not disagreements, "\n".join(disagreements)
    assert counts["agree"] > 180


@capped()
def test_spare_lanes_do_not_read_an_empty_tensor_behind_a_border():
    body = "tiled = Tile(x, repeats)\ny = Pad(tiled, pads)"
    model = Model(body, x=Input("m n"), repeats=ints(1, 2), pads=ints(0, 2, 0, 0))
    session = CheckedSession(model.bytes, "guard-pages")
    for columns in (0, 3):
        x = np.ones((13, columns), np.float32)
        expected = np.pad(np.tile(x, (1, 2)), ((0, 0), (2, 0)))
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], expected)
