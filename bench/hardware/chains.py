"""Small models that repeat a layer, so that a run's time is that of the layer's kernel."""

import importlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.catalogue import Array, Dims, Feed
from bench.hardware.workloads import Workload


@dataclass(frozen=True)
class Chain(Workload):
    """Products of rows, or convolutions of images, that go through `widths` again and again.

    Layers of one shape share their weights. With no layers, it only negates its input.
    """

    widths: tuple[int, ...]
    #: A convolution's side, or 0 for products.
    window: int = 0
    layers: int = 16

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"chain-{'-'.join(map(str, self.widths))}-{self.window}-{self.layers}"

    def _pairs(self) -> list[tuple[int, int]]:
        return list(zip(self.widths, (*self.widths[1:], self.widths[0]), strict=True))

    def _weights(self) -> list[Array]:
        """Scaled so that values keep their magnitude."""
        random = np.random.default_rng(0)
        side = self.window
        return [
            random.standard_normal((n, k, side, side) if side else (k, n), np.float32)
            / np.float32(math.sqrt(k) * max(side, 1))
            for k, n in self._pairs()
        ]

    def operations(self, dims: Dims) -> float:
        """Of one layer, on average."""
        weights = sum(k * n for k, n in self._pairs()) / len(self.widths)
        return 2 * math.prod(dims) * weights * max(self.window, 1) ** 2

    def inputs(self, dims: Dims) -> Feed:
        """`dims` are the rows, or the batch, height and width."""
        shape = (dims[0], self.widths[0], *dims[1:])
        return {"x": 2 * np.random.default_rng(dims).random(shape, np.float32) - 1}

    def write(self, path: Path, torch_device: str) -> Callable[[Feed], Array]:
        import onnxruntime
        from onnx import TensorProto, helper, numpy_helper

        shape: list[int | str] = ["batch", self.widths[0]]
        shape += ["height", "width"] if self.window else []
        names = ["x", *(f"hidden{layer}" for layer in range(1, self.layers)), "y"]
        operator = "Conv" if self.window else "MatMul"
        attributes: dict[str, Any] = {"pads": [self.window // 2] * 4} if self.window else {}
        nodes = [
            helper.make_node(
                operator, [names[n], f"w{n % len(self.widths)}"], [names[n + 1]], **attributes
            )
            for n in range(self.layers)
        ]
        weights = [numpy_helper.from_array(w, f"w{n}") for n, w in enumerate(self._weights())]
        x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in "xy")
        nodes = nodes or [helper.make_node("Neg", ["x"], ["y"])]
        graph = helper.make_graph(nodes, "chain", [x], [y], weights[: self.layers])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
        path.write_bytes(model.SerializeToString())
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        return lambda feed: session.run(None, feed)[0]

    def in_torch(self, device: str, dtype: Any) -> Callable[..., Any]:
        torch = importlib.import_module("torch")
        layout = torch.channels_last if self.window else torch.contiguous_format
        weights = [
            torch.from_numpy(weight).to(device, dtype, memory_format=layout)
            for weight in self._weights()
        ]

        def run(x: Any) -> Any:
            for layer in range(self.layers):
                weight = weights[layer % len(weights)]
                x = torch.conv2d(x, weight, padding=self.window // 2) if self.window else x @ weight
            return x if self.layers else -x

        return run
