"""Times products and convolutions with each configuration forced, beside the vendor's libraries."""

from collections.abc import Mapping, Sequence

from bench.hardware.chains import Chain
from bench.hardware.contest import Entrant, Result, run_contest
from bench.hardware.report import Report
from bench.hardware.settings import Settings
from bench.hardware.workloads import Row

#: The values of ANYSHAPE_GPU_TILES for each precision.
TILES = {
    "fp32": ("1", "8", "64", "128", "split"),
    "fp16": ("128x128x32/4", "128x64x64/3", "64x64x64/3", "32x32x128/3", "16x16x128/4"),
}
#: For each row of each engine.
SECONDS = 0.02


def _products(widths: tuple[int, ...], *rows: int) -> list[Row]:
    name = ":".join(map(str, widths))
    return [Row(f"gemm {count}x{name}", Chain(widths), ((count,),)) for count in rows]


def _convolutions(widths: tuple[int, ...], window: int, side: int) -> list[Row]:
    name, chain = ":".join(map(str, widths)), Chain(widths, window)
    return [
        Row(f"conv{window} {batch}x{side}x{side}x{name}", chain, ((batch, side, side),))
        for batch in (1, 8, 32)
    ]


#: The layers of MiniLM, BERT and ResNet-50, and a product that is large in every way.
ROWS = (
    *_products((384,), 32, 128, 1024, 4096),
    *_products((384, 1536), 32, 128, 1024, 4096),
    *_products((768,), 1, 32, 128, 1024, 4096),
    *_products((768, 3072), 1, 32, 128, 1024, 4096),
    *_products((4096,), 1, 128, 4096),
    *_convolutions((64,), 3, 56),
    *_convolutions((256,), 3, 14),
    *_convolutions((512,), 3, 7),
    *_convolutions((64, 256), 1, 56),
    *_convolutions((256, 1024), 1, 14),
)


def _rate(row: Row, result: Result) -> float | None:
    """In TFLOP/s."""
    chain = row.workload
    assert isinstance(chain, Chain)
    seconds = result.valid_seconds
    return seconds and chain.layers * chain.operations(row.shapes[0]) / seconds / 1e12


def _line(row: Row, ours: list[Result], peers: list[Result]) -> list[str]:
    """The compiler's own choice is the first of `ours`."""
    chain = row.workload
    assert isinstance(chain, Chain)

    def microseconds(result: Result) -> str:
        return result.trouble or f"{1e6 * (result.seconds or 0) / chain.layers:.1f}"

    default, rate = ours[0].valid_seconds, _rate(row, ours[0])
    times = [result.valid_seconds for result in ours if result.valid_seconds]
    return [
        row.label,
        *map(microseconds, (*ours, *peers)),
        f"{default / min(times):.2f}" if default else "",
        f"{rate:.3g}" if rate else "",
    ]


def sweep(
    rows: list[Row],
    tiles: Mapping[str, Sequence[str]],
    has_peer: bool,
    settings: Settings,
    report: Report,
) -> dict[tuple[str, str], float]:
    """Returns the highest TFLOP/s by device and precision."""
    report.heading("Sweep")
    report.note(
        "Microseconds for each layer of a chain of 16, whose weights stay in the cache. A row "
        "names the input's shape; with two widths, layers go from one to the other and back. "
        "`default` is the compiler's own choice, which also runs where a forced configuration does "
        "not apply. `torch` is cuBLAS or cuDNN, in a CUDA graph. `/best` is the default's time "
        "over the least of Anyshape's, and the rate is the default's."
    )
    ours = {
        (device, precision): [
            Entrant.anyshape(settings, rows, device, precision, name)
            for name in ("", *tiles[precision])
        ]
        for device in settings.devices
        for precision in settings.precisions
    }
    peers = {
        precision: [Entrant.torch(settings, rows, "graph", precision)] * has_peer
        for precision in settings.precisions
    }
    entrants = [entrant for group in (*peers.values(), *ours.values()) for entrant in group]
    results = run_contest(entrants, SECONDS, settings, report)

    def found(row: Row, group: list[Entrant]) -> list[Result]:
        return [results[row.label, entrant.precision, entrant.column] for entrant in group]

    peaks = {}
    for (device, precision), group in ours.items():
        report.heading(f"Sweep on {device} in {precision}: µs a layer", 3)
        report.table(
            ["layer", "default", *tiles[precision], *["torch"] * has_peer, "/best", "TFLOP/s"],
            [_line(row, found(row, group), found(row, peers[precision])) for row in rows],
        )
        rates = [_rate(row, result) for row in rows for result in found(row, group)]
        peaks[device, precision] = max(filter(None, rates), default=0.0)
    return peaks
