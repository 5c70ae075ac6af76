"""Races Anyshape against PyTorch on whole models, at shapes that change from run to run."""

from collections.abc import Sequence
from itertools import groupby

from bench.hardware.contest import Entrant, Result, Results, run_contest
from bench.hardware.models import HEADLINE
from bench.hardware.report import Report
from bench.hardware.settings import Settings
from bench.hardware.workloads import Row

PEERS = ("eager", "compile")
#: For each row of each engine.
SECONDS = 0.2


def _entrants(rows: list[Row], peers: Sequence[str], settings: Settings) -> list[Entrant]:
    """`rows` are of one model."""
    entrants = []
    for precision in settings.precisions:
        if "compile" in peers and rows[0].workload.name in HEADLINE:
            # It compiles again for a batch of 1, which another process can do meanwhile.
            for _, alike in groupby(rows, lambda row: row.shapes[0][0] == 1):
                entrants.append(Entrant.torch(settings, list(alike), "compile", precision))
        if "eager" in peers:
            entrants.append(Entrant.torch(settings, rows, "eager", precision))
        entrants += [Entrant.anyshape(settings, rows, each, precision) for each in settings.devices]
    return entrants


def cells(results: dict[str, Result], devices: list[str], peers: Sequence[str]) -> list[str]:
    def milliseconds(result: Result) -> str:
        return result.trouble or ("" if result.seconds is None else f"{1e3 * result.seconds:.3f}")

    def ratio(device: str, peer: str) -> str:
        ours, theirs = results[device].valid_seconds, results[peer].valid_seconds
        return f"{theirs / ours:.2f}x" if ours and theirs else ""

    return [
        *map(milliseconds, results.values()),
        *(ratio(device, peer) for device in devices for peer in peers),
        *("" if each.error is None else f"{each.error:.1e}" for each in results.values()),
    ]


def _tables(
    rows: list[Row], peers: Sequence[str], results: Results, settings: Settings, report: Report
) -> None:
    columns = [*settings.devices, *peers]
    ratios = [f"{peer}/{device}" for device in settings.devices for peer in peers]
    for precision in settings.precisions:
        report.heading(f"Race in {precision}: ms, ratios of time, and errors", 3)
        lines = []
        for row in rows:
            found = {each: results.get((row.label, precision, each), Result()) for each in columns}
            lines.append([row.label, *cells(found, settings.devices, peers)])
        report.table(["model", *columns, *ratios, *(f"Δ {each}" for each in columns)], lines)


def race(rows: list[Row], peers: Sequence[str], settings: Settings, report: Report) -> None:
    """The rows of a model are adjacent."""
    report.heading("Models")
    report.note(
        f"Each row goes through {len(rows[0].shapes)} shapes around its size in turn, and shows "
        "the mean of their median times. Weights are seeded. Inputs and outputs are on the device, "
        "and each run is waited for. PyTorch has SDPA and channels_last, and no TF32; `compile` is "
        "`torch.compile(dynamic=True)`. Above 1x, Anyshape is faster. Δ is the largest relative L2 "
        "error of the timed outputs, against PyTorch in float32."
    )
    entrants = [
        entrant
        for _, group in groupby(rows, lambda row: row.workload)
        for entrant in _entrants(list(group), peers, settings)
    ]
    entrants.sort(key=lambda entrant: entrant.column != "compile")  # The slowest to prepare.
    _tables(rows, peers, run_contest(entrants, SECONDS, settings, report), settings, report)
