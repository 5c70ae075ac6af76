"""The engines that run on Vulkan, in float32, from arrays on the host to arrays on the host.

The peers convert a model for the very shapes of its first run. The results are kept beside the
models, since that takes minutes.
"""

import hashlib
import importlib.metadata
import subprocess
import sys
import tempfile
from abc import abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from bench.catalogue import Array, Feed, models_folder
from bench.engines import Anyshape, Engine


class AnyshapeOnVulkan(Anyshape):
    def open(self, path: Path) -> None:
        self._session = self.library.InferenceSession(str(path), device="vulkan")


def _call(folder: Path, *words: object) -> None:
    result = subprocess.run(list(map(str, words)), cwd=folder, capture_output=True, text=True)
    if result.returncode != 0:
        lines = result.stderr.splitlines() or [f"exit status {result.returncode}"]
        reason = next((line for line in lines if "error" in line.lower()), lines[-1])
        raise RuntimeError(f"{Path(str(words[0])).name}: {reason[:300]}")


class Peer(Engine):
    #: The package on PyPI that converts models.
    converter: str
    options: tuple[str, ...]

    def open(self, path: Path) -> None:
        self._path = path
        self._shapes: dict[str, tuple[int, ...]] = {}

    def run(self, feed: Feed) -> list[Array]:
        shapes = {name: array.shape for name, array in feed.items()}
        if shapes != self._shapes:
            self.load(self._converted(shapes))
            self._shapes = shapes
        return self.execute(feed)

    def _converted(self, shapes: dict[str, tuple[int, ...]]) -> Path:
        version = importlib.metadata.version(self.converter)
        key = repr((version, self.options, shapes, self._path.stat().st_mtime_ns))
        name = f"{self._path.stem}.{self.title}.{hashlib.sha256(key.encode()).hexdigest()[:8]}"
        folder = models_folder() / name
        if folder.exists():
            return folder
        model = onnx.load(self._path)
        assert [port.name for port in model.graph.input] == list(shapes)
        for port in model.graph.input:
            for axis, size in zip(port.type.tensor_type.shape.dim, shapes[port.name], strict=True):
                axis.dim_value = size
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as staging:
            onnx.save(model, Path(staging, "model.onnx"))
            Path(staging, "kept").mkdir()
            self.convert(Path(staging))
            Path(staging, "kept").rename(folder)
        return folder

    @abstractmethod
    def convert(self, folder: Path) -> None:
        """Turns model.onnx in `folder` into files in its folder kept/."""

    @abstractmethod
    def load(self, folder: Path) -> None: ...

    @abstractmethod
    def execute(self, feed: Feed) -> list[Array]: ...


class Iree(Peer):
    name = "iree.runtime"
    title = "IREE"
    converter = "iree-base-compiler"
    # Its portable target has no 64-bit integers.
    options = ("--iree-hal-target-device=vulkan", "--iree-input-demote-i64-to-i32")

    def convert(self, folder: Path) -> None:
        tools = Path(sys.executable).parent
        _call(folder, tools / "iree-import-onnx", "model.onnx", "--opset-version=17", "-o", "mlir")
        command = (tools / "iree-compile", "mlir", *self.options, "-o", "kept/model.vmfb")
        try:
            _call(folder, *command, "--iree-opt-level=O3")
        except RuntimeError as error:
            print(f"IREE keeps its default level, since O3 fails: {error}", file=sys.stderr)
            _call(folder, *command)

    def load(self, folder: Path) -> None:
        module = self.library.load_vm_flatbuffer_file(str(folder / "model.vmfb"), driver="vulkan")
        names = module.vm_module.function_names
        self._main = module[next(n for n in names if not n.startswith("__") and "$" not in n)]

    def execute(self, feed: Feed) -> list[Array]:
        results = self._main(*map(self._demoted, feed.values()))
        return [self._to_host(x) for x in (results if type(results) is tuple else [results])]

    @staticmethod
    def _demoted(array: Array) -> Array:
        """The module still asks for 64-bit integers, but reads 32-bit ones from their memory."""
        if array.dtype != np.int64:
            return array
        return np.resize(array.astype(np.int32), 2 * array.size).view(np.int64).reshape(array.shape)

    def _to_host(self, array: Any) -> Array:
        """Its own `to_host` fails on lavapipe: it imports host memory that is not page-aligned."""
        iree, device, view = self.library, array._device, array._buffer_view
        staging = device.allocator.allocate_buffer(
            memory_type=int(iree.MemoryType.HOST_LOCAL | iree.MemoryType.DEVICE_VISIBLE),
            allowed_usage=int(iree.BufferUsage.TRANSFER_TARGET | iree.BufferUsage.MAPPING_SCOPED),
            allocation_size=view.get_buffer().byte_length(),
        )
        semaphore = device.create_semaphore(0)
        before, after = (iree.HalFence.create_at(semaphore, value) for value in (0, 1))
        device.queue_copy(view.get_buffer(), staging, before, after)
        after.wait()
        return np.array(staging.map().asarray(view.shape, array.dtype))


class Ncnn(Peer):
    """For models of one input and one output, with a batch of 1, which ncnn leaves out."""

    name = "ncnn"
    title = "ncnn"
    converter = "pnnx"
    options = ("fp16=0", "ncnnparam=kept/model.param", "ncnnbin=kept/model.bin")

    def convert(self, folder: Path) -> None:
        # The program itself, since the package around it imports PyTorch.
        program = importlib.metadata.distribution(self.converter).locate_file("pnnx/pnnx")
        _call(folder, program, "model.onnx", *self.options)

    def load(self, folder: Path) -> None:
        net: Any = self.library.Net()
        net.opt.use_vulkan_compute = True
        net.opt.num_threads = self.threads
        for narrowing in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
            setattr(net.opt, f"use_{narrowing}", False)
        if net.load_param(str(folder / "model.param")) or net.load_model(str(folder / "model.bin")):
            raise RuntimeError("it cannot load the converted model")
        # Without a device it turns this off, and runs its CPU kernels.
        if not net.opt.use_vulkan_compute:
            raise RuntimeError("it finds no Vulkan device")
        self._net = net

    def execute(self, feed: Feed) -> list[Array]:
        [[image]] = feed.values()
        with self._net.create_extractor() as extractor:
            extractor.input("in0", self.library.Mat(image))
            status, output = extractor.extract("out0")
            if status != 0:
                raise RuntimeError(f"a run ended with status {status}")
            return [np.array(output)[None]]
