import pytest
import random_graphs


@pytest.mark.parametrize(("device", "count"), [("cpu", 200), ("vulkan", 20)])
def test_random_graphs_agree_with_onnx_runtime(device, count):
    counts, disagreements = random_graphs.compare_graphs(range(count), device)
    assert not disagreements, "\n".join(disagreements)
    assert counts["agree"] > 3 * count
