"""An engine in a process of its own, which is stopped whenever it is not being called.

Engines' threads spin for milliseconds after a run, and would slow whichever is timed next.
"""

import ctypes
import multiprocessing
import os
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Concatenate, ParamSpec, Self, TypeVar

from bench.engines import Engine

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_PR_SET_PDEATHSIG = 1


class EngineError(Exception):
    """An engine raised an error, gave a wrong answer, or its process died."""


def _serve(
    connection: Connection, kind: type[Engine], threads: int, environment: dict[str, str]
) -> None:
    # A stopped process cannot notice that its parent was killed, so the kernel has to end it.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ.update(environment)
    engine = None
    while True:
        function, arguments, keywords = connection.recv()
        try:
            engine = engine or kind(threads)
            connection.send((function(engine, *arguments, **keywords), None))
        except Exception as error:
            connection.send((None, f"{type(error).__name__}: {error}"))


def open_model(engine: Engine, path: Path) -> None:
    """`Engine.open` in the form that `Worker.call` takes."""
    engine.open(path)


class Worker:
    """A context manager; leaving it ends the process, stopped or not."""

    def __init__(
        self, kind: type[Engine], threads: int, environment: dict[str, str] | None = None
    ) -> None:
        self._title = kind.title
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(
            target=_serve, args=(theirs, kind, threads, environment or {})
        )
        self._process.start()
        theirs.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.kill()
        self._process.join()
        self._connection.close()

    def call(
        self,
        function: Callable[Concatenate[Engine, Parameters], Result],
        *arguments: Parameters.args,
        **keywords: Parameters.kwargs,
    ) -> Result:
        """Runs a module-level function on the engine, and returns once the process has stopped."""
        pid = self._process.pid
        assert pid is not None
        result: Result
        try:
            os.kill(pid, signal.SIGCONT)
            self._connection.send((function, arguments, keywords))
            result, error = self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            raise EngineError(f"{self._title} died with status {self._process.exitcode}") from None
        os.kill(pid, signal.SIGSTOP)
        os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if error is not None:
            raise EngineError(f"{self._title}: {error}")
        return result
