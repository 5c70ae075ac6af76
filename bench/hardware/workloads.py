"""What is timed: a model at some sizes, with the outputs that it must give."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.catalogue import Array, Dims, Feed, relative_error

#: Of an output's first axis, at most this many entries are compared.
SAMPLES = 256


class Workload(ABC):
    """A float32 model with symbolic sizes, one output, and a batch along each first axis."""

    name: str

    @abstractmethod
    def inputs(self, dims: Dims) -> Feed:
        """They depend only on the dimensions."""

    @abstractmethod
    def write(self, path: Path, torch_device: str) -> Callable[[Feed], Array]:
        """Writes the ONNX file. Returns another engine's way of computing its output."""

    @abstractmethod
    def in_torch(self, device: str, dtype: Any) -> Callable[..., Any]:
        """The same function, of tensors in the order of `inputs`."""

    def path(self, folder: Path) -> Path:
        return folder / f"{self.name}.onnx"

    def expected_path(self, folder: Path, dims: Dims) -> Path:
        return folder / f"{self.name}.{'x'.join(map(str, dims))}.npy"


@dataclass(frozen=True)
class Row:
    """A line of a table. Its runs go through the shapes in turn."""

    label: str
    workload: Workload
    shapes: tuple[Dims, ...]


def _sample(array: Array) -> Array:
    if len(array) <= SAMPLES:
        return array
    random = np.random.default_rng(0)
    return array[[-1, *random.choice(len(array) - 1, SAMPLES - 1, replace=False)]]


def error_of(output: Array, expected_path: Path) -> float:
    """The relative L2 error of a sample, or infinity if any element at all is not finite."""
    if not np.isfinite(output).all():
        return float("inf")
    return relative_error(_sample(output).astype(np.float32), np.load(expected_path))


@dataclass(frozen=True)
class Oracle:
    """Writes the files of rows into a folder, unless they are there."""

    folder: Path
    torch_device: str

    def write(self, rows: list[Row]) -> None:
        """`rows` are of one workload."""
        workload = rows[0].workload
        paths = {dims: workload.expected_path(self.folder, dims) for r in rows for dims in r.shapes}
        if all(path.exists() for path in (workload.path(self.folder), *paths.values())):
            return
        compute = workload.write(workload.path(self.folder), self.torch_device)
        for dims, path in paths.items():
            np.save(path, compute({name: _sample(x) for name, x in workload.inputs(dims).items()}))
