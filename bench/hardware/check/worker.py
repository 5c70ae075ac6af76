"""A process that does jobs on one device, so that a crash or a hang costs only its own job.

It reads a job from each line of its input, and answers with a line. Both are JSON.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from ctypes import c_void_p
from statistics import median

from . import pytorch, runtime
from .compare import Record, difference

WARM_UP_SECONDS = 0.1
TIMED_SECONDS = 0.2


def milliseconds_of(run: Callable[[], None]) -> float:
    """The warm-up compiles the pipelines, and raises the clocks."""
    for duration in (WARM_UP_SECONDS, TIMED_SECONDS):
        samples: list[float] = []
        deadline = time.perf_counter() + duration
        while not samples or time.perf_counter() < deadline:
            start = time.perf_counter()
            run()
            samples.append(time.perf_counter() - start)
    return 1000 * median(samples)


class Device:
    def __init__(self, name: str) -> None:
        self._name = name
        # While this lasts, the driver's device is not made again for each model.
        self._lasting = ExitStack()
        runtime.new_tensor(self._lasting, name, {"type": 1, "shape": [1]})
        self._loaded = ExitStack()
        self._module, self._model = "", c_void_p()

    def do(self, job: Record) -> Record:
        if job["module"] != self._module:
            self._loaded.close()
            self._module = ""
            path = runtime.BUNDLE / "modules" / job["module"]
            self._model = runtime.open_model(self._loaded, path, self._name)
            self._module = job["module"]
        is_timed = job["section"] != "cases"
        outcome: Record = {"kind": "passed"}
        for trial in json.loads((runtime.BUNDLE / "data" / job["sets"]).read_text()):
            with ExitStack() as stack:
                run = runtime.Run(stack, self._model, trial, self._name if is_timed else "")
                if is_timed:
                    outcome["milliseconds"] = milliseconds_of(run.execute)
                else:
                    run.execute()
                for expected in trial["outputs"]:
                    if wrong := difference(run.output(expected), expected, job.get("tolerance")):
                        return {"kind": "failed", "reason": f"output '{expected['name']}' {wrong}"}
        return outcome


def time_pytorch(job: Record, device: str) -> Record:
    name, dims = job["network"]
    milliseconds = milliseconds_of(pytorch.prepare(name, dims, job["column"], device))
    return {"kind": "passed", "milliseconds": milliseconds}


def serve(name: str) -> None:
    # Whatever a driver prints must not pass for an answer.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    device = None
    for job in map(json.loads, sys.stdin):
        try:
            if job["section"] == "devices":
                outcome: Record = {"kind": "passed", "devices": runtime.devices()}
            elif job["section"] == "pytorch":
                outcome = time_pytorch(job, name)
            else:
                device = device or Device(name)
                outcome = device.do(job)
        except pytorch.Unavailable as error:
            outcome = {"kind": "skipped", "reason": str(error)}
        except Exception as error:
            if isinstance(error, runtime.Error) and error.code == runtime.UNSUPPORTED:
                outcome = {"kind": "refused", "reason": str(error)}
            else:  # The device may be lost.
                outcome = {"kind": "failed", "reason": str(error), "needs_restart": True}
        print(json.dumps(outcome), file=answers, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
