"""Checks and times Anyshape on each GPU of this machine, and writes one report.

The exit status is 1 if anything failed on Anyshape, or if nothing passed on one of the devices.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections import deque
from contextlib import closing
from pathlib import Path

from .compare import Record
from .pytorch import NETWORKS
from .report import report, summary
from .runtime import BUNDLE
from .schedule import JOB_SECONDS, Lane, Process, run_lanes

#: Of the limit, this is kept for starting, stopping the workers and writing the report.
CLOSING_SECONDS = 3


def list_devices(seconds: float) -> list[Record]:
    with closing(Process("cpu")) as process:
        outcome = process.ask({"section": "devices"}, seconds) or {"reason": "time ran out"}
    if "devices" not in outcome:
        sys.exit(f"error: cannot list the devices: {outcome['reason']}")
    return list(outcome["devices"])


def choose(devices: list[Record], wanted: list[str] | None) -> list[str]:
    """A software device is taken only if it is named, or there is no other."""
    names = [device["name"] for device in devices if device["kind"] != "cpu"]
    if not names:
        sys.exit("error: there is no Vulkan, CUDA or HIP device; is the GPU's driver installed?")
    for name in wanted or []:
        if name not in names:
            sys.exit(f"error: there is no device '{name}', only {', '.join(names)}")
    real = [device["name"] for device in devices if device["kind"] not in ("cpu", "software")]
    return list(dict.fromkeys(wanted or real or names))


def make_lanes(jobs: list[Record], devices: list[str], pytorch_device: str) -> list[Lane]:
    lanes = [
        Lane(device, section, deque(job for job in jobs if job["section"] == section))
        for section in ("cases", "models", "tiles")
        for device in devices
    ]
    peers = [job for job in jobs if job["section"] == "models" and job["network"][0] in NETWORKS]
    lanes.append(Lane(pytorch_device, "pytorch", deque(j | {"section": "pytorch"} for j in peers)))
    return [lane for lane in lanes if lane.waiting]


def main() -> int:
    start = time.monotonic()
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    option = parser.add_argument
    option("-o", "--output", type=Path, default=Path("report.md"), help="default: %(default)s")
    option("--seconds", type=float, default=450, help="the time limit; default: %(default)s")
    option("--device", action="append", help="as vulkan:0; repeatable; default: each GPU")
    option("--pytorch-device", default="cuda", choices=("cuda", "cpu"), help="default: cuda")
    arguments = parser.parse_args()
    if not 5 <= arguments.seconds <= 86400:
        parser.error("--seconds must be from 5 to 86400")
    deadline = start + arguments.seconds - CLOSING_SECONDS
    manifest = json.loads((BUNDLE / "manifest.json").read_text())
    # A path that cannot be written must show now, and not after the work.
    arguments.output.write_text("")
    with tempfile.TemporaryDirectory() as cache:
        os.environ |= {"ANYSHAPE_CACHE_DIR": cache, "HF_HUB_OFFLINE": "1"}
        devices = list_devices(min(deadline - time.monotonic(), JOB_SECONDS))
        chosen = choose(devices, arguments.device)
        lanes = make_lanes(manifest["jobs"], chosen, arguments.pytorch_device)
        run_lanes(lanes, deadline)
    arguments.output.write_text(report(manifest, devices, lanes, time.monotonic() - start))
    print(*summary(lanes), f"wrote {arguments.output}", sep="\n")
    ours = [lane for lane in lanes if lane.section != "pytorch"]
    found = {(lane.device, job["kind"]) for lane in ours for job in lane.done}
    return int(any((name, "failed") in found or (name, "passed") not in found for name in chosen))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as error:
        sys.exit(f"error: {error}")
