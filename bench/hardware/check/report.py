"""The report, in Markdown."""

import platform
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from .compare import Record
from .schedule import Lane

KINDS = ("passed", "failed", "refused", "skipped")


def _table(header: list[str], rows: Iterable[list[str]]) -> list[str]:
    return [*(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)), ""]


def _name(lane: Lane) -> str:
    return f"PyTorch on {lane.device}" if lane.section == "pytorch" else lane.device


def _figures(lanes: list[Lane], order: list[Record], show: Callable[[Record], str]) -> list[str]:
    """A line for each row, and a column for each lane and variant."""
    cells = {
        (job["row"], _name(lane), job["column"]): show(job)
        if job["kind"] == "passed"
        else job["kind"]
        for lane in lanes
        for job in lane.done
    }
    variants = dict.fromkeys(job["column"] for job in order)
    columns = [(_name(lane), variant) for lane in lanes for variant in variants]
    rows = dict.fromkeys(job["row"] for job in order)
    return _table(
        ["", *(variant if len(lanes) == 1 else f"{name}, {variant}" for name, variant in columns)],
        ([row, *(cells.get((row, *column), "") for column in columns)] for row in rows),
    )


def _reasons(lanes: list[Lane], kind: str) -> list[str]:
    names: dict[str, list[str]] = defaultdict(list)
    for lane in lanes:
        for job in lane.done:
            if job["kind"] == kind:
                name = job["row"] + (f" ({job['column']})" if "column" in job else "")
                names[f"{_name(lane)}, {lane.section}: {' '.join(job['reason'].split())}"] += [name]
    return [f"- {why}. {len(these)}: {', '.join(sorted(these))}" for why, these in names.items()]


def summary(lanes: list[Lane]) -> list[str]:
    counts = [(lane, Counter(job["kind"] for job in lane.done)) for lane in lanes]
    return _table(
        ["device", "section", *KINDS],
        ([_name(lane), lane.section, *(str(n[kind]) for kind in KINDS)] for lane, n in counts),
    )


def report(manifest: Record, devices: list[Record], lanes: list[Lane], seconds: float) -> str:
    def jobs_of(section: str) -> list[Record]:
        return [job for job in manifest["jobs"] if job["section"] == section]

    lines = [
        f"# Anyshape {manifest['version']}: hardware check\n",
        f"It took {seconds:.0f} s on {platform.platform()}, "
        f"with code for {', '.join(manifest['targets'])}.\n",
    ]
    checked = {lane.device for lane in lanes if lane.section != "pytorch"}
    lines += _table(
        ["device", "kind", "description", "checked"],
        ([*device.values(), "yes" if device["name"] in checked else "no"] for device in devices),
    )
    if any(device["kind"] == "software" and device["name"] in checked for device in devices):
        lines.append("**The times of a software device say nothing about a GPU's.**\n")
    lines += ["## Outcomes\n", *summary(lanes)]
    if manifest["only"]:
        lines.append(f"- The bundle has only what matches `{manifest['only']}`.")
    lines += [f"- The bundle leaves out {n} {what}." for what, n in manifest["left_out"].items()]
    if jobs_of("models"):
        lines += [
            "\n## Models\n",
            "Median milliseconds, with seeded weights, and inputs and outputs on the device. "
            "PyTorch is in eager mode, without TF32, and its outputs are not checked.\n",
        ]
        timed = [lane for lane in lanes if lane.section in ("models", "pytorch")]
        lines += _figures(timed, jobs_of("models"), lambda job: f"{job['milliseconds']:.3f}")
    for lane in (lane for lane in lanes if lane.section == "tiles"):
        lines += [
            f"\n## Tiles on {lane.device}\n",
            "GFLOP/s, by the input's shape. `fp32` and `fp16` are the compiler's own choice, and "
            "the others force a tile in float32. A cell is empty where that changes no code.\n",
        ]
        lines += _figures(
            [lane], jobs_of("tiles"), lambda j: f"{j['operations'] / j['milliseconds'] / 1e6:.1f}"
        )
    for kind in KINDS[1:]:
        if reasons := _reasons(lanes, kind):
            lines += [f"\n## {kind.capitalize()}\n", *reasons]
    return "\n".join(lines).replace("\n\n\n", "\n\n") + "\n"
