"""Runs each fuzz target for some minutes of processor time. `./dev fuzz` builds them first.

A finding is a sanitizer's report, an `internal` error, an exception that is no Error, 30 seconds
spent on one input, or one allocation of 512 MiB. build/fuzz/TARGET keeps the seeds, the corpus, the
log and the findings; delete it to start afresh.

`fuzz_TARGET FILE`, in build/sanitize/tests/fuzz or build/release/tests/fuzz, replays one input.
Keep each fixed finding as a unit test, or in tests/fuzz/findings/TARGET, which `./dev test`
replays.
"""

import argparse
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import seeds

BUILD = seeds.ROOT / "build/sanitize/tests/fuzz"
WORK = seeds.ROOT / "build/fuzz"
# The targets watch their own processor time, so libFuzzer's timeout is off.
FLAGS = ["-timeout=0", "-malloc_limit_mb=512", "-rss_limit_mb=3072", "-print_final_stats=1"]


def processor_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def prepare(name):
    """Gives the command. The seeds are made once, and the corpus grows from run to run."""
    folder = WORK / name
    for part in ("corpus", "findings"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    if not (folder / "seeds").exists():
        seeds.write(name, folder)
    return [
        BUILD / f"fuzz_{name}",
        *FLAGS,
        f"-max_len={seeds.TARGETS[name].most_bytes}",
        f"-dict={folder}/words",
        f"-artifact_prefix={folder}/findings/",
        folder / "corpus",
        folder / "seeds",
    ]


def fuzz(name, minutes):
    """Says whether the target ran for all that time without a finding."""
    command, log, seconds = prepare(name), WORK / name / "log", 0
    with log.open("w") as output, subprocess.Popen(command, stderr=output) as process:
        while process.poll() is None and (seconds := processor_seconds(process)) < 60 * minutes:
            time.sleep(0.5)
        process.send_signal(signal.SIGUSR1)
    text = log.read_text(errors="replace")
    progress = list(re.finditer(r"^#\d+\s.* cov: (\d+).*", text, re.MULTILINE))
    if process.returncode != 0:
        print(f"{name}: a finding{text[progress[-1].end() if progress else 0 :]}", flush=True)
        return False
    runs = int(re.search(r"number_of_executed_units: (\d+)", text)[1])
    edges = int(progress[-1][1]) if progress else 0
    print(f"{name}: {seconds / 60:.1f} minutes, {runs:,} runs, {edges:,} edges", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(seeds.TARGETS)}; default: all")
    parser.add_argument("--minutes", type=float, default=10, help="for each target; default: 10")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(seeds.TARGETS):
        parser.error(f"there is no target {unknown.pop()}")
    outcomes = [fuzz(name, arguments.minutes) for name in arguments.targets or seeds.TARGETS]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
