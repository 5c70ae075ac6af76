import re
import sys

import pytest
import soak
from capped import capped
from programs import output_of


@pytest.mark.parametrize(("device", "runs"), [("cpu", 3000), ("vulkan", 1000)])
@capped(megabytes=4096, seconds=60)
def test_a_short_soak_has_right_answers_and_flat_memory(device, runs, monkeypatch):
    # The validation layer keeps records of its own.
    monkeypatch.delenv("ANYSHAPE_VULKAN_CHECK")
    report = output_of(sys.executable, soak.__file__, "--device", device, "--runs", runs)
    assert f"{runs // 100} right after a load" in report
    assert re.search(r"\d+ refused", report)
