"""Runs an object in a process of its own, so that its crash or hang costs nothing else."""

import faulthandler
import multiprocessing
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection
from typing import Any


class Failure(Exception):
    """A call raised an error, crashed or hung. Its process is gone, as the device may be lost."""


class OutOfTime(Failure):
    """The check's own time is up, which is no fault of the call."""


@dataclass(frozen=True)
class Clock:
    #: By `time.monotonic`.
    deadline: float
    #: The seconds after which a call counts as hung.
    patience: float
    #: Setting it ends the time at once.
    stopped: threading.Event = field(default_factory=threading.Event)

    def share(self, part: float) -> "Clock":
        """One that ends after that part of the time that is left."""
        now = time.monotonic()
        return replace(self, deadline=now + part * (self.deadline - now))

    def is_over(self) -> bool:
        return self.stopped.is_set() or time.monotonic() >= self.deadline


def _one_line(text: str) -> str:
    return " ".join(text.split())[:300]


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.killpg(0, signal.SIGKILL)


def _serve(make: Callable[[], object], connection: Connection, log: str) -> None:
    # A group of its own takes a compiler's subprocesses with it when it is killed.
    os.setpgid(0, 0)
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    faulthandler.enable()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    target = None
    while True:
        method, arguments = connection.recv()
        try:
            target = target or make()
            connection.send((getattr(target, method)(*arguments), None))
        except Exception as error:
            connection.send((None, _one_line(f"{type(error).__name__}: {error}")))


class Worker:
    """`make` is pickled. Its process starts with the first call, and again after a Failure."""

    def __init__(self, make: Callable[[], object], clock: Clock) -> None:
        self._make = make
        self.clock = clock
        self._process: multiprocessing.process.BaseProcess | None = None

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")  # No GPU driver survives a fork.
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self._connection, other_end = context.Pipe()
        process = context.Process(target=_serve, args=(self._make, other_end, self._log.name))
        process.start()
        self._process = process
        other_end.close()

    def call(self, method: str, *arguments: object) -> Any:
        try:
            return self._call(method, arguments)
        except BaseException:
            self.close()
            raise

    def _call(self, method: str, arguments: tuple[object, ...]) -> Any:
        start = time.monotonic()
        if self.clock.is_over():
            raise OutOfTime("time ran out")
        if self._process is None:
            self._start()
        assert self._process is not None
        try:
            self._connection.send((method, arguments))
            while not self._connection.poll(0.1):
                if self.clock.is_over():
                    raise OutOfTime("time ran out")
                if time.monotonic() - start > self.clock.patience:
                    raise Failure(f"no answer in {self.clock.patience:.0f} s")
            result, error = self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join(1)
            last_words = self._log.read().decode(errors="replace").partition("Fatal Python")
            words = _one_line(last_words[0][-150:] + "".join(last_words[1:]))
            raise Failure(f"its process ended with {self._process.exitcode}: {words}") from None
        if error is not None:
            raise Failure(error)
        return result

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None and process.pid is not None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            process.join(1)  # One that hangs inside a driver may never end.
            self._connection.close()
            self._log.close()
