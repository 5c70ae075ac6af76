"""Shares the time among the devices and sections, and stops whatever outlasts its share."""

import json
import os
import select
import subprocess
import sys
import tempfile
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field

from .compare import Record

SHARES = {"cases": 4, "models": 3, "tiles": 2, "pytorch": 3}
#: A job that takes longer is given up. For a case, which is tiny, that is a failure.
JOB_SECONDS = 60.0


class Process:
    """A worker, which starts when it is needed, and again after it has ended."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._process: subprocess.Popen[bytes] | None = None
        self._log = tempfile.TemporaryFile()  # noqa: SIM115

    def ask(self, job: Record, seconds: float) -> Record | None:
        """Returns the outcome, or None if there was none in time."""
        pipe = subprocess.PIPE
        command = [sys.executable, "-B", "-m", f"{__package__}.worker", self._device]
        process = self._process = self._process or subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=self._log, bufsize=0
        )
        assert process.stdin is not None and process.stdout is not None
        with suppress(BrokenPipeError):
            process.stdin.write(json.dumps(job).encode() + b"\n")
        if not select.select([process.stdout], [], [], max(seconds, 0))[0]:
            self._stop()
            return None
        if line := process.stdout.readline():
            outcome: Record = json.loads(line)
            if outcome.pop("needs_restart", False):
                self._stop()
            return outcome
        self._stop()
        self._log.seek(0)
        last_words = " ".join(self._log.read().decode(errors="replace").split())[-200:]
        reason = f"the process ended with status {process.returncode}: {last_words}"
        return {"kind": "failed", "reason": reason}

    def _stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            # One that hangs inside a driver may never end.
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(0.5)
        self._process = None

    def close(self) -> None:
        self._stop()
        self._log.close()


@dataclass
class Lane:
    """The jobs of one section on one device."""

    device: str
    section: str
    waiting: deque[Record]
    #: Each job, with its outcome.
    done: list[Record] = field(default_factory=list)

    def work(self, deadline: float) -> None:
        with closing(Process(self.device)) as process:
            while (left := deadline - time.monotonic()) > 0:
                try:
                    job = self.waiting.popleft()
                except IndexError:
                    return
                outcome = process.ask(job, min(left, JOB_SECONDS))
                if outcome is None and left < JOB_SECONDS:
                    # The others come first in the next pass, since this one may be the slowest.
                    self.waiting.append(job)
                    return
                kind = "failed" if self.section == "cases" else "skipped"
                late = {"kind": kind, "reason": f"it took over {JOB_SECONDS:.0f} s"}
                self.done.append(job | (outcome or late))


def run_lanes(lanes: list[Lane], deadline: float) -> None:
    """What one lane leaves of its share goes to the later ones, and then to further passes."""
    while (unfinished := [lane for lane in lanes if lane.waiting]) and (
        deadline - time.monotonic() > 0.1
    ):
        for position, lane in enumerate(unfinished):
            shares = [SHARES[later.section] for later in unfinished[position:]]
            now = time.monotonic()
            end = now + (deadline - now) * shares[0] / sum(shares)
            print(f"{lane.device}: {lane.section}, {len(lane.waiting)} to do", file=sys.stderr)
            # A case's time goes to the driver's compiler. What is timed has the device to itself.
            count = min(max((os.cpu_count() or 1) // 2, 1), 4) if lane.section == "cases" else 1
            with ThreadPoolExecutor(count) as pool:
                list(pool.map(lane.work, [end] * count))
    for lane in lanes:
        lane.done += [job | {"kind": "skipped", "reason": "time ran out"} for job in lane.waiting]
        lane.waiting.clear()
