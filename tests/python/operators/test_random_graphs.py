import pytest
import random_graphs
from capped import capped


@pytest.mark.parametrize(("device", "count"), [("cpu", 200), ("vulkan", 20)])
def test_random_graphs_agree_with_onnx_runtime(device, count):
    counts, disagreements = random_graphs.compare_graphs(range(count), device)
    assert not disagreements, "\n".join(disagreements)
    assert counts["agree"] > 3 * count


@capped(seconds=60)
def test_kernels_of_random_graphs_stay_between_guard_pages(monkeypatch):
    monkeypatch.setenv("ANYSHAPE_GUARD_PAGES", "1")
    counts, disagreements = random_graphs.compare_graphs(range(200, 260))
    assert not disagreements, "\n".join(disagreements)
    assert counts["agree"] > 180
