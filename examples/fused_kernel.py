"""Compiles a fused RMS norm with its own schedules, prints its loops, and runs it on a device.

python examples/fused_kernel.py [DEVICE]
"""

import sys

import numpy as np

from anyshape import Tensor, rtc

SOURCE = """
kernel rms_norm(x: f32[n, k], weight: f32[k]) -> y {
  squares[i < n] = sum(x[i, j] * x[i, j] for j < k)
  scale[i < n] = 1 / sqrt(squares[i] / k + 1e-6)
  y[i < n, j < k] = x[i, j] * scale[i] * weight[j]

  # A row is a task, and both passes over it take 8 elements at a time.
  schedule cpu {
    bind y.i to tasks
    compute_at squares, y.i
    compute_at scale, y.i
    split squares.j by 8 into step, lane
    vectorize squares.lane
    rfactor squares.step keeping lane
    split y.j by 8 into step, lane
    vectorize y.lane
  }

  # A row is a workgroup. Its 64 threads add up the squares together, and share the scale.
  schedule gpu {
    bind y.i to workgroups
    compute_at squares, y.i
    compute_at scale, y.i
    store_in scale, workgroup
    split squares.j by 64 into step, lane
    reorder squares.lane, step
    bind squares.lane to threads
    rfactor squares.lane
    split y.j by 64 into step, lane
    reorder y.lane, step
    bind y.lane to threads
  }
}
"""


def main(device: str = "cpu") -> None:
    program = rtc.Program(SOURCE, "rms_norm")
    program.compile("--offload-arch=cpu", "--offload-arch=spirv")
    print(program.loops)

    kernel = rtc.Module(program.code, device).kernel("rms_norm")
    random = np.random.default_rng(0)
    for shape in [(3, 384), (100, 77), (1, 1)]:
        x = random.standard_normal(shape, np.float32)
        weight = random.standard_normal(shape[1], np.float32)
        y = Tensor.empty(shape, np.float32, device)
        kernel.launch(Tensor(x, device), Tensor(weight, device), y)

        expected = x / np.sqrt(np.mean(x * x, axis=1, keepdims=True) + 1e-6) * weight
        difference = np.abs(y.numpy() - expected).max()
        print(f"{shape} on {y.device}: differs from NumPy by {difference:.1e}")


if __name__ == "__main__":
    main(*sys.argv[1:])
