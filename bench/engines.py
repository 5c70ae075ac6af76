"""The inference engines behind one interface: on the CPU, with a given thread count."""

import importlib
import sys
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from bench.catalogue import Array, Feed


class Engine(ABC):
    """Constructing an engine imports its library, so that timing `open` leaves imports out."""

    #: The name of the Python package, and of the engine on the command line.
    name: str
    #: The name in tables.
    title: str

    def __init__(self, threads: int) -> None:
        self.threads = threads
        #: Whether `open` lets the engine choose its arithmetic, which is otherwise float32.
        self.is_fast = False
        self.library: Any = importlib.import_module(self.name)

    @abstractmethod
    def open(self, path: Path) -> None:
        """Loads a model, keeping its dimensions symbolic."""

    @abstractmethod
    def run(self, feed: Feed) -> list[Array]:
        """Returns all outputs in the model's order. The next run may overwrite them."""


class Anyshape(Engine):
    name = "anyshape"
    title = "Anyshape"

    def open(self, path: Path) -> None:
        precision = "fast" if self.is_fast else "fp32"
        self._session = self.library.InferenceSession(
            str(path), threads=self.threads, precision=precision
        )

    def run(self, feed: Feed) -> list[Array]:
        return list(self._session.run(None, feed))


class OnnxRuntime(Engine):
    name = "onnxruntime"
    title = "ONNX Runtime"

    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        self.library.disable_telemetry_events()

    def open(self, path: Path) -> None:
        options = self.library.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.log_severity_level = 3
        self._session = self.library.InferenceSession(
            str(path), options, providers=["CPUExecutionProvider"]
        )

    def run(self, feed: Feed) -> list[Array]:
        return list(self._session.run(None, feed))


class OpenVino(Engine):
    name = "openvino"
    title = "OpenVINO"

    def __init__(self, threads: int) -> None:
        # Importing OpenVINO reports usage over the network unless this package fails to import.
        modules: dict[str, Any] = sys.modules
        modules["openvino_telemetry"] = None
        super().__init__(threads)
        self.settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": self.threads,
        }

    def open(self, path: Path) -> None:
        # The default is bfloat16 or float16 on CPUs that have them.
        precision = {} if self.is_fast else {"INFERENCE_PRECISION_HINT": "f32"}
        compiled = self.library.Core().compile_model(str(path), "CPU", self.settings | precision)
        self._request = compiled.create_infer_request()

    def run(self, feed: Feed) -> list[Array]:
        # OpenVINO's fastest call: it copies neither inputs nor outputs.
        return list(self._request.infer(feed, share_inputs=True, share_outputs=True).to_tuple())


ENGINES: dict[str, type[Engine]] = {
    Anyshape.name: Anyshape,
    OnnxRuntime.name: OnnxRuntime,
    OpenVino.name: OpenVino,
}
