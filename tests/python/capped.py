"""Caps on memory and time, for tests of what could run away or crash."""

import contextlib
import functools
import multiprocessing
import os
import re
import resource
import signal
import traceback
from pathlib import Path

import pytest

# The clock only catches a test that waits for ever, so it allows for a busy machine.
_CLOCK_SECONDS_PER_CPU_SECOND = 20


def capped(*, megabytes=1024, seconds=20):
    """Runs the decorated test in a forked process, so that a crash or a runaway fails only it.

    The test may allocate `megabytes` (files that it maps do not count), and use `seconds` of CPU
    time. The programs that it starts inherit the caps. Use a GPU only from such a program.
    """

    def decorate(test):
        @functools.wraps(test)
        def in_child(*args, **kwargs):
            context = multiprocessing.get_context("fork")
            receiver, sender = context.Pipe(duplex=False)
            body = functools.partial(test, *args, **kwargs)
            child = context.Process(target=_run, args=(body, megabytes, seconds, sender))
            child.start()
            sender.close()
            try:
                if not receiver.poll(seconds * _CLOCK_SECONDS_PER_CPU_SECOND):
                    pytest.fail("the test hangs")
                failure = receiver.recv()
            except EOFError:
                child.join()
                failure = _cause_of_death(child.exitcode, seconds)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                child.join()
            if failure:
                pytest.fail(failure, pytrace=False)

        return in_child

    return decorate


def _run(body, megabytes, seconds, sender):
    os.setpgid(0, 0)
    in_use = int(re.search(r"VmData:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) << 10
    resource.setrlimit(resource.RLIMIT_DATA, (in_use + (megabytes << 20),) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        body()
    except BaseException:  # What pytest.raises and pytest.fail raise is no Exception.
        sender.send(traceback.format_exc())
    else:
        sender.send(None)


def _cause_of_death(status, seconds):
    if status == -signal.SIGXCPU:
        return f"the test used more than {seconds} s of CPU time"
    if status < 0:
        return f"the test was killed by {signal.Signals(-status).name}"
    return f"the test exited with status {status}"
