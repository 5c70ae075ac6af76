"""Ctrl-C ends a shader that never would on a CPU."""

import numpy as np
import pytest
from capped import capped
from kernel_checks import glsl
from test_threads import ctrl_c

from anyshape import Tensor, rtc

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.mark.parametrize("wait", ["", "barrier();"])
@capped()
def test_ctrl_c_stops_it_and_the_next_launch_works(wait, tmp_path):
    text = f"""
        layout(local_size_x = 20) in;
        layout(binding = 0) buffer Numbers {{ uint step; uint sums[]; }};
        void main() {{
            for (uint i = 0; i < 10; i += step) {{ sums[gl_LocalInvocationIndex] += 1; {wait} }}
        }}"""
    kernel = rtc.Module(glsl(tmp_path, text)).kernel("main")
    with ctrl_c():
        kernel.launch(Tensor(np.zeros(21, np.uint32)), grid=(1, 1, 1))
    numbers = Tensor(np.uint32([2] + [0] * 20))
    kernel.launch(numbers, grid=(1, 1, 1))
    assert numbers.numpy().tolist() == [2] + [5] * 20
