"""PyTorch as an engine. Only its workers import this."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch

from bench.catalogue import Array, Dims, Feed
from bench.hardware.engine import Engine, Run
from bench.hardware.workloads import Workload

_DTYPES = {"fp32": torch.float32, "fp16": torch.float16}


def set_up_torch() -> None:
    torch.set_grad_enabled(False)
    # Both would otherwise round float32 operands to 10 bits.
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False


def to_torch(feed: Feed, device: str, dtype: Any) -> list[Any]:
    def convert(array: Array) -> Any:
        tensor = torch.from_numpy(array).to(device)
        tensor = tensor.to(dtype) if tensor.is_floating_point() else tensor
        return tensor.contiguous(memory_format=torch.channels_last) if array.ndim == 4 else tensor

    return [convert(array) for array in feed.values()]


def _captured(function: Callable[[], Any]) -> Callable[[], Any]:
    """As a CUDA graph, whose time is that of the libraries' kernels and not of Python."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        function()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        output = function()

    def replay() -> Any:
        graph.replay()
        return output

    # The graph has only the addresses of the function's inputs.
    replay.__dict__["captured"] = function
    return replay


class TorchRun(Run):
    def __init__(self, function: Callable[[], Any], device: str) -> None:
        self._function = function
        self._wait = torch.get_device_module(device).synchronize
        self._output: Any = None

    def __call__(self) -> None:
        self._output = self._function()
        self._wait()

    def spoil_output(self) -> None:
        self._output.fill_(torch.nan)
        self._wait()

    def output(self) -> Array:
        array: Array = self._output.float().cpu().numpy()
        return array


class Torch(Engine):
    """`mode` is "eager", "compile" or "graph"."""

    def __init__(self, mode: str, device: str, precision: str) -> None:
        super().__init__()
        set_up_torch()
        self._mode, self._device, self._dtype = mode, device, _DTYPES[precision]
        self._function = cache(self._load)

    def _load(self, workload: Workload) -> Callable[..., Any]:
        function = workload.in_torch(self._device, self._dtype)
        if self._mode == "compile":
            function = torch.compile(function, dynamic=True)
            # Past this limit, it would otherwise run eagerly.
            torch._dynamo.config.fail_on_recompile_limit_hit = True
            torch._dynamo.config.recompile_limit = 64
        return function

    def bind(self, workload: Workload, dims: Dims) -> Run:
        inputs = to_torch(workload.inputs(dims), self._device, self._dtype)
        call: Callable[[], Any] = partial(self._function(workload), *inputs)
        is_captured = self._mode == "graph" and self._device != "cpu"
        return TorchRun(_captured(call) if is_captured else call, self._device)
