"""Times engines against each other. They prepare at once, and then have the device in turn."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial

from bench.catalogue import TOLERANCE
from bench.hardware.engine import Anyshape, Engine, torch_engine
from bench.hardware.report import Report
from bench.hardware.settings import Settings
from bench.hardware.workers import Clock, Failure, OutOfTime, Worker
from bench.hardware.workloads import Oracle, Row, Workload

#: The largest relative L2 error at each precision.
TOLERANCES = {"fp32": TOLERANCE, "fp16": 2e-2}
#: So many rows may fail in Anyshape's preparation before it is given up. A peer has one try.
MOST_FAILURES = 3
#: torch.compile and exporting have this many times the patience.
COMPILE_PATIENCE = 4
#: Of the time that is left, preparing and then timing may take these parts.
PREPARING_SHARE, TIMING_SHARE = 0.75, 0.85


@dataclass(frozen=True)
class Entrant:
    """An engine in one process, and the rows that it runs."""

    column: str
    precision: str
    rows: Sequence[Row]
    make: Callable[[], Engine]
    is_ours: bool = True
    patience: float = 1

    @staticmethod
    def anyshape(
        settings: Settings, rows: Sequence[Row], device: str, precision: str, tiles: str = ""
    ) -> "Entrant":
        make = partial(Anyshape, settings.folder, device, precision, tiles)
        return Entrant(f"{device} {tiles}".strip(), precision, rows, make)

    @staticmethod
    def torch(settings: Settings, rows: Sequence[Row], mode: str, precision: str) -> "Entrant":
        make = partial(torch_engine, mode, settings.torch_device, precision)
        patience = COMPILE_PATIENCE if mode == "compile" else 1
        return Entrant(mode, precision, rows, make, is_ours=False, patience=patience)


@dataclass
class Result:
    seconds: float | None = None
    error: float | None = None
    #: "failed", "wrong" or "no time". The time of such a run counts for nothing.
    trouble: str = ""

    @property
    def valid_seconds(self) -> float | None:
        return None if self.trouble else self.seconds


#: By the row's label, the precision and the column.
Results = dict[tuple[str, str, str], Result]


class _Turn:
    """An entrant's way through the contest."""

    def __init__(self, entrant: Entrant, settings: Settings, report: Report) -> None:
        self.entrant, self._settings, self._report = entrant, settings, report
        self.worker = Worker(entrant.make, settings.clock)
        self.results = {row: Result() for row in entrant.rows}

    def go_by(self, clock: Clock) -> None:
        self.worker.clock = replace(clock, patience=self.entrant.patience * clock.patience)

    def _left(self) -> list[Row]:
        return [row for row, result in self.results.items() if not result.trouble]

    def drop(self, rows: Sequence[Row], failure: Failure, trouble: str = "failed") -> None:
        entrant, is_late = self.entrant, isinstance(failure, OutOfTime)
        for row in rows:
            self.results[row].trouble = "no time" if is_late else trouble
            what = f"{entrant.column} {entrant.precision}: {failure}"
            self._report.problem(what, row.label, is_fault=entrant.is_ours)

    def prepare(self) -> None:
        """A failure ends the process, so a new one starts again without that row."""
        for _ in range(MOST_FAILURES if self.entrant.is_ours else 1):
            try:
                for row in self._left():
                    self.worker.call("prepare", row)
                return
            except Failure as failure:
                self.drop([row], failure)
                last = failure
        self.drop(self._left(), last if isinstance(last, OutOfTime) else Failure("given up"))

    def time(self, duration: float) -> None:
        while waiting := [row for row in self._left() if self.results[row].seconds is None]:
            try:
                self.results[waiting[0]].seconds = self.worker.call("time", waiting[0], duration)
            except Failure as failure:
                self.drop(waiting[:1], failure)
                self.prepare()

    def check(self) -> None:
        for row in self._left():
            try:
                error = self.worker.call("check", row, self._settings.folder)
            except Failure as failure:
                self.drop(self._left()[self._left().index(row) :], failure)
                return
            self.results[row].error = error
            if not error <= (tolerance := TOLERANCES[self.entrant.precision]):
                self.drop([row], Failure(f"the relative error is over {tolerance:g}"), "wrong")
        self.worker.close()


def run_contest(
    entrants: Sequence[Entrant], duration: float, settings: Settings, report: Report
) -> Results:
    """Times each row of each entrant for `duration` seconds."""
    rows_of: dict[Workload, list[Row]] = defaultdict(list)
    for row in dict.fromkeys(row for entrant in entrants for row in entrant.rows):
        rows_of[row.workload].append(row)
    cores = threading.Semaphore(settings.jobs)
    patience = COMPILE_PATIENCE * settings.clock.patience
    writing = replace(settings.clock.share(PREPARING_SHARE), patience=patience)

    def write(rows: list[Row]) -> None:
        oracle = partial(Oracle, settings.folder, settings.torch_device)
        with cores, closing(Worker(oracle, writing)) as worker:
            worker.call("write", rows)

    def drop_unwritten(turn: _Turn) -> None:
        for row in turn.entrant.rows:
            if not turn.results[row].trouble and (failure := files[row.workload].exception()):
                if not isinstance(failure, Failure):
                    raise failure
                turn.drop([row], type(failure)(f"making the model: {failure}"))

    def prepare(turn: _Turn) -> None:
        if turn.entrant.is_ours:  # PyTorch needs no file to start with.
            drop_unwritten(turn)
        with cores:
            turn.prepare()
        drop_unwritten(turn)

    turns = [_Turn(entrant, settings, report) for entrant in entrants]
    with ThreadPoolExecutor(len(rows_of) + len(turns)) as pool, ExitStack() as stack:
        for turn in turns:
            stack.callback(turn.worker.close)
        files: dict[Workload, Future[None]] = {
            workload: pool.submit(write, rows) for workload, rows in rows_of.items()
        }
        for first in range(0, len(turns), settings.residents):
            group = turns[first : first + settings.residents]
            start = time.monotonic()
            for turn in group:
                turn.go_by(settings.clock.share(PREPARING_SHARE))
            list(pool.map(prepare, group))
            for file in files.values():
                with suppress(Failure):
                    file.result()
            ready = time.monotonic()
            timing = settings.clock.share(TIMING_SHARE)
            for turn in group:
                turn.go_by(timing)
                turn.time(duration)
                turn.go_by(settings.clock)
            list(pool.map(_Turn.check, group))
            report.progress(
                f"{len(group)} engines: {ready - start:.0f} s to prepare, "
                f"{time.monotonic() - ready:.0f} s to time and check"
            )
    return {
        (row.label, turn.entrant.precision, turn.entrant.column): result
        for turn in turns
        for row, result in turn.results.items()
    }
