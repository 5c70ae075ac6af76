"""Measures the values that describe a device: its units, bandwidth and costs of launching."""

from collections.abc import Mapping

from bench.hardware.chains import Chain
from bench.hardware.contest import Entrant, run_contest
from bench.hardware.dispatches import bench
from bench.hardware.report import Report
from bench.hardware.settings import Settings
from bench.hardware.workloads import Row

SECONDS = 0.1

_WIDTH, _LAYERS = 1024, 64
#: Of the input and of the output. That is well beyond any GPU's cache.
_STREAM_BYTES = 1 << 28

_NEGATION = Chain((_WIDTH,), layers=0)
_IDLE = Row("one small dispatch", _NEGATION, ((1,),))
_STREAM = Row("a stream through memory", _NEGATION, ((_STREAM_BYTES // (4 * _WIDTH),),))
_SHORT = Row("a short chain", Chain((8,), layers=_LAYERS // 4), ((1,),))
_LONG = Row("a long chain", Chain((8,), layers=_LAYERS), ((1,),))
_ROWS = (_IDLE, _STREAM, _SHORT, _LONG)


def measure(peaks: Mapping[tuple[str, str], float], settings: Settings, report: Report) -> None:
    """`peaks` are the sweep's, if it has run."""
    report.heading("Machine")
    report.note(
        "Compute units are as the runtime counts them. Bandwidth counts bytes read and written, "
        f"{_STREAM_BYTES >> 20} MiB of each. A run is one small dispatch, with Python and the wait "
        "for it. A dispatch is what one more adds to a chain of tiny products. The peak rates are "
        "the highest of the sweep."
    )
    entrants = [Entrant.anyshape(settings, _ROWS, device, "fp32") for device in settings.devices]
    results = run_contest(entrants, SECONDS, settings, report)
    precisions = [each for each in settings.precisions if peaks]
    lines = []
    for device in settings.devices:
        idle, stream, short, long = (results[r.label, "fp32", device].valid_seconds for r in _ROWS)
        record = bench(_IDLE, ["--device", device], settings, report)
        lines.append(
            [
                device,
                str(record["threads"]) if record else "",
                f"{2 * _STREAM_BYTES / (stream - idle) / 1e9:.1f}" if stream and idle else "",
                f"{1e6 * idle:.1f}" if idle else "",
                f"{1e6 * (long - short) / (_LAYERS - _LAYERS // 4):.2f}" if long and short else "",
                *(f"{peaks[device, precision]:.3g}" for precision in precisions),
            ]
        )
    header = ["device", "compute units", "GB/s", "µs a run", "µs a dispatch"]
    report.table([*header, *(f"{precision} TFLOP/s" for precision in precisions)], lines)
