"""What the tests of run-time compilation share."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import anyshape
from anyshape import Tensor, rtc

HOST = f"--offload-arch={anyshape.devices()[0].capabilities[0]}"
SPIRV = "--offload-arch=spirv"
# Native code, SPIR-V on Vulkan, and SPIR-V through the finaliser.
WAYS = [("cpu", HOST), ("vulkan", SPIRV), ("cpu", SPIRV)]
every_way = pytest.mark.parametrize(("device", "option"), WAYS, ids=["cpu", "vulkan", "finalised"])
PAGE = (Path(__file__).parents[3] / "docs/kernels.md").read_text()
ATTENTION = """kernel f(q: f32[b, n, 32], k: f32[b, n, 32], v: f32[b, n, 32]) -> y {
  dots[h < b, i < n, j < n] = sum(q[h, i, s] * k[h, j, s] for s < 32)
  scores[h < b, i < n, j < n] = select(j <= i, dots[h, i, j], -inf)
  top[h < b, i < n] = max(scores[h, i, j] for j < n)
  e[h < b, i < n, j < n] = exp(scores[h, i, j] - top[h, i])
  total[h < b, i < n] = sum(e[h, i, j] for j < n)
  p[h < b, i < n, j < n] = e[h, i, j] / total[h, i]
  y[h < b, i < n, s < 32] = sum(p[h, i, j] * v[h, j, s] for j < n)
}"""


def documented(name):
    return re.search(rf"^kernel {name}\(.*?^}}", PAGE, re.MULTILINE | re.DOTALL)[0]


def compiled(source, *options):
    program = rtc.Program(source, "k")
    program.compile(*(options or [HOST]))
    return program


def only_kernel(source, device="cpu", option=HOST):
    module = rtc.Module(compiled(source, option).code, device)
    (name,) = module.kernel_names
    return module.kernel(name)


def check(kernel, device, inputs, *expected):
    results = [Tensor(np.ones_like(array), device) for array in expected]
    kernel.launch(*(Tensor(array, device) for array in inputs), *results)
    for result, array in zip(results, expected, strict=True):
        if array.dtype.kind == "f":
            tolerance = 2e-3 if array.dtype == np.float16 else 1e-4
            np.testing.assert_allclose(result.numpy(), array, tolerance, tolerance)
        else:
            np.testing.assert_array_equal(result.numpy(), array)


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def failure(code, call, *arguments, **keywords):
    with pytest.raises(anyshape.Error) as caught:
        call(*arguments, **keywords)
    assert caught.value.code == code, str(caught.value)
    return str(caught.value)


def glsl(folder, text, environment="vulkan1.2", stage="comp"):
    source, code = folder / f"shader.{stage}", folder / "shader.spv"
    source.write_text("#version 450\n" + text)
    words = ["glslangValidator", "--quiet", "--target-env", environment, source, "-o", code]
    subprocess.run(words, check=True)
    return code.read_bytes()
