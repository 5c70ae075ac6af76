"""What a worker does with an engine: it prepares rows, times them, and checks the timed outputs."""

import os
import time
from abc import ABC, abstractmethod
from functools import cache
from pathlib import Path
from statistics import fmean, median

import numpy as np

import anyshape
from bench.catalogue import Array, Dims
from bench.hardware.workloads import Row, Workload, error_of

#: Of a row's time, this much more goes before it, to raise the clocks.
WARM_UP_SHARE = 0.25


class Run(ABC):
    """A workload at one shape, with its inputs and its output on the device."""

    @abstractmethod
    def __call__(self) -> None:
        """Returns when the device has finished."""

    @abstractmethod
    def spoil_output(self) -> None:
        """So that what an earlier run wrote cannot pass for a later one's answer."""

    @abstractmethod
    def output(self) -> Array: ...


def _seconds_of(runs: list[Run], duration: float) -> float:
    samples: list[list[float]] = [[] for _ in runs]
    end = time.perf_counter() + duration
    while not samples[0] or time.perf_counter() < end:
        for run, times in zip(runs, samples, strict=True):
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
    return fmean(map(median, samples))


class Engine(ABC):
    def __init__(self) -> None:
        self._runs: dict[Row, list[Run]] = {}

    @abstractmethod
    def bind(self, workload: Workload, dims: Dims) -> Run: ...

    def prepare(self, row: Row) -> None:
        """Does all compiling, the driver's too."""
        self._runs[row] = [self.bind(row.workload, dims) for dims in row.shapes]
        for run in self._runs[row]:
            run()

    def time(self, row: Row, duration: float) -> float:
        """The mean, over the row's shapes, of the median seconds of a run."""
        _seconds_of(self._runs[row], WARM_UP_SHARE * duration)
        for run in self._runs[row]:
            run.spoil_output()
        return _seconds_of(self._runs[row], duration)

    def check(self, row: Row, folder: Path) -> float:
        """The largest error of the latest outputs."""
        return max(
            error_of(run.output(), row.workload.expected_path(folder, dims))
            for dims, run in zip(row.shapes, self._runs[row], strict=True)
        )


class AnyshapeRun(Run):
    def __init__(self, session: anyshape.InferenceSession, feed: dict[str, anyshape.Tensor]):
        self._session, self._feed = session, feed
        name = session.get_outputs()[0].name
        (self._output,) = session.run(None, feed, out={name: None})
        self._out = {name: self._output}

    def __call__(self) -> None:
        self._session.run(None, self._feed, out=self._out)

    def spoil_output(self) -> None:
        self._output[...] = np.nan

    def output(self) -> Array:
        return np.asarray(self._output)


class Anyshape(Engine):
    """`tiles` is a value of ANYSHAPE_GPU_TILES, or empty for the compiler's own choice."""

    def __init__(self, folder: Path, device: str, precision: str, tiles: str = "") -> None:
        super().__init__()
        os.environ["ANYSHAPE_GPU_TILES"] = tiles
        self._folder, self._device, self._precision = folder, device, precision
        self._session = cache(self._open)

    def _open(self, workload: Workload) -> anyshape.InferenceSession:
        path = workload.path(self._folder)
        return anyshape.InferenceSession(path, device=self._device, precision=self._precision)

    def bind(self, workload: Workload, dims: Dims) -> Run:
        feed = {name: anyshape.Tensor(x, self._device) for name, x in workload.inputs(dims).items()}
        return AnyshapeRun(self._session(workload), feed)


def torch_engine(mode: str, device: str, precision: str) -> Engine:
    from bench.hardware.pytorch import Torch

    return Torch(mode, device, precision)
