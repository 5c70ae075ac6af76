"""Counts what decides the speed of a model's GPU kernels, without a GPU.

The checking interpreter gives the memory accesses, and real GPU compilers the registers and the
instructions. The exit status is 1 if a figure misses its limit in docs/gpu-performance.md.

- Bytes used and bank conflicts are those of the first and the last workgroup, with no cache
  assumed. Traffic in tools/interpreter/interpret.h defines them.
- FLOP/byte is the first workgroup's arithmetic, padding included, over the bytes that it loads
  from device memory up to its last multiply-add.
- Only RADV reports occupancy. For other compilers it follows from registers and workgroup memory.
- The FMA share is of all instructions in the innermost loop, where a dual-issue pair or a packed
  FMA counts as two. AMD's compilers unroll the whole K tile, so their loop includes the loads and
  barriers, while that of ptxas has only the arithmetic. sm_90 needs nvdisasm.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from bench import main_loops, matrix_report
from bench.catalogue import MODELS, SUITES
from bench.gpu_compilers import COMPILERS, Compiled, MissingToolError, planned
from bench.report import markdown_table, run_main

DEFAULT_CASES = ("minilm:1,128", "bert:1,128", "resnet50:1,224,224", "distilgpt2:1,64")

LEAST_BYTES_USED = 0.9
MOST_BANK_WAYS = 2
LEAST_FLOP_PER_BYTE = 16
LEAST_FMA_SHARE = 0.7
SECTOR_BYTES = 32
# A product is large if a workgroup has at least 64 by 64 float32 results.
LARGE_TILE_BYTES = 64 * 64 * 4


@dataclass(frozen=True)
class Dispatch:
    """One kernel at one size."""

    kernel: str
    family: str
    count: int
    workgroups: int
    #: Of the run's arithmetic, in all `count` times.
    share: float
    sectors_per_access: float
    bytes_used: float
    bank_ways: int
    flop_per_byte: float | None
    is_large: bool


@dataclass(frozen=True)
class Report:
    """`compiled` goes by compiler and then by kernel. `missing` has why a compiler is absent."""

    dispatches: list[Dispatch]
    compiled: dict[str, dict[str, Compiled]]
    missing: dict[str, str]

    def misses(self) -> list[str]:
        """Returns each figure that is beyond its limit."""
        found = [
            f"{name} spills {kernel.spills} on {compiler}"
            for compiler, kernels in self.compiled.items()
            for name, kernel in kernels.items()
            if kernel.spills > 0
        ]
        for own in self.dispatches:
            if own.bytes_used < LEAST_BYTES_USED:
                found.append(f"{own.kernel} uses {own.bytes_used:.1%} of the bytes that it fetches")
            if own.bank_ways > MOST_BANK_WAYS:
                found.append(f"{own.kernel} has {own.bank_ways}-way bank conflicts")
            if not own.is_large:
                continue
            if (own.flop_per_byte or 0) < LEAST_FLOP_PER_BYTE:
                found.append(f"{own.kernel} does {own.flop_per_byte or 0:.1f} FLOP per byte")
            for compiler, kernels in self.compiled.items():
                share = kernels[own.kernel].fma_share
                if share is not None and share < LEAST_FMA_SHARE:
                    found.append(f"{own.kernel} has {share:.1%} FMAs on {compiler}")
        return found


def report_on(
    model: Path,
    shapes: Mapping[str, Sequence[int]],
    folder: Path,
    percent: int = 90,
    all_kernels: bool = False,
    compilers: Iterable[str] = COMPILERS,
) -> Report:
    """Reports on the dispatches that hold `percent` of the arithmetic. `folder` must be empty."""
    facts = planned(model, shapes, folder, percent, all_kernels)
    dispatches = []
    for own in facts["dispatches"]:
        first = own["workgroups"][0]
        total = {key: sum(workgroup[key] for workgroup in own["workgroups"]) for key in first}
        intensity = 2 * first["multiply_adds"] / max(first["operand_bytes"], 1)
        dispatches.append(
            Dispatch(
                own["kernel"],
                own["family"],
                own["count"],
                own["tasks"],
                own["operations"] / max(facts["operations"], 1),
                total["bytes_fetched"] / SECTOR_BYTES / total["accesses"],
                total["bytes_used"] / total["bytes_fetched"],
                max(workgroup["bank_ways"] for workgroup in own["workgroups"]),
                intensity or None,
                own["family"] == "contraction" and first["bytes_stored"] >= LARGE_TILE_BYTES,
            )
        )
    compiled, missing = {}, {}
    for compiler in compilers if dispatches else ():
        try:
            compiled[compiler] = COMPILERS[compiler](folder)
        except MissingToolError as error:
            missing[compiler] = str(error)
    return Report(dispatches, compiled, missing)


def _cell(kernel: Compiled) -> str:
    share = "-" if kernel.fma_share is None else f"{kernel.fma_share:.0%}"
    return f"{kernel.registers} / {kernel.spills} / {kernel.occupancy} / {share}"


def describe(report: Report) -> str:
    """Returns the report as Markdown."""
    header = ["kernel", "family", "times", "workgroups", "FLOPs", "sectors an access", "bytes used"]
    rows = [
        [
            own.kernel,
            own.family + (", large" if own.is_large else ""),
            str(own.count),
            str(own.workgroups),
            f"{own.share:.1%}",
            f"{own.sectors_per_access:.1f}",
            f"{own.bytes_used:.1%}",
            str(own.bank_ways),
            "-" if own.flop_per_byte is None else f"{own.flop_per_byte:.1f}",
            *(_cell(kernels[own.kernel]) for kernels in report.compiled.values()),
        ]
        for own in report.dispatches
    ]
    counts = {len(kernels) for kernels in report.compiled.values()}
    lines = [
        markdown_table([*header, "bank ways", "FLOP/byte", *report.compiled], rows),
        "",
        "For each compiler: registers / spills / subgroups a SIMD unit / FMAs in the inner loop.",
        f"These hold {sum(own.share for own in report.dispatches):.1%} of the FLOPs. "
        f"{max(counts, default=0)} kernels were checked for spills.",
        *(f"Not measured on {name}: {reason}." for name, reason in report.missing.items()),
        *(f"MISS: {miss}" for miss in report.misses()),
    ]
    return "\n".join(lines)


def _case(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.partition(":")
    if name not in MODELS:
        raise argparse.ArgumentTypeError(f"'{name}' is none of {', '.join(MODELS)}")
    usual = next(row.dims for row in SUITES["all"] if row.model == name)
    dims = tuple(map(int, sizes.split(","))) if sizes else usual[: len(MODELS[name].check_dims[0])]
    if len(dims) != len(MODELS[name].check_dims[0]):
        raise argparse.ArgumentTypeError(f"{name} takes {len(MODELS[name].check_dims[0])} sizes")
    return name, dims


def _shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.rpartition("=")
    return name, tuple(map(int, sizes.split(",")))


def _report_models(arguments: argparse.Namespace, folder: Path) -> list[str]:
    misses = []
    usual = matrix_report.DEFAULT_CASES if arguments.matrices else DEFAULT_CASES
    for name, dims in arguments.cases or map(_case, usual):
        label = f"{name}-{'x'.join(map(str, dims))}"
        model = MODELS[name].require()
        shapes = {key: value.shape for key, value in MODELS[name].inputs(dims).items()}
        if arguments.matrices:
            for target in arguments.target or matrix_report.TARGETS:
                own = matrix_report.report_on(model, shapes, folder / f"{label}-{target}", target)
                print(f"## {label}, {target}\n\n{matrix_report.describe(own)}\n", flush=True)
                misses += own.misses()
        else:
            own_folder = folder / label
            report = report_on(model, shapes, own_folder, arguments.percent, arguments.all_kernels)
            print(f"## {label}\n\n{describe(report)}\n", flush=True)
            misses += report.misses()
    return misses


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", type=_case, metavar="MODEL[:N,N...]")
    parser.add_argument("--percent", type=int, default=90, help="of the FLOPs to cover")
    parser.add_argument("--all-kernels", action="store_true", help="look for spills in every one")
    parser.add_argument("--keep", type=Path, help="a new folder for the code and its disassembly")
    other = parser.add_argument_group("other reports").add_mutually_exclusive_group()
    other.add_argument("--matrices", action="store_true", help="the use of matrix units in fp16")
    other.add_argument("--triton", action="store_true", help="main loops beside Triton's")
    other.add_argument("--loops", type=Path, metavar="FILE", help="an ONNX file's, in fp16")
    parser.add_argument(
        "--target", action="append", choices=matrix_report.TARGETS, help="for --matrices"
    )
    parser.add_argument(
        "--shape", action="append", type=_shape, metavar="INPUT=N,N...", help="for --loops"
    )
    arguments = parser.parse_args()
    if arguments.keep is not None and arguments.keep.exists():
        parser.error(f"{arguments.keep} exists")
    if arguments.cases and (arguments.triton or arguments.loops):
        parser.error("--triton and --loops take no MODEL")
    if (arguments.target and not arguments.matrices) or (arguments.shape and not arguments.loops):
        parser.error("--target needs --matrices, and --shape needs --loops")
    return arguments


def main() -> int:
    arguments = _parse_arguments()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or Path(temporary)
        if arguments.loops:
            loops = main_loops.matrix_loops(arguments.loops, dict(arguments.shape or ()), folder)
            print(main_loops.describe(loops) if loops else "No loop has matrix instructions.")
            return 0
        if arguments.triton:
            misses = main_loops.compare(folder)
            print(*(f"MISS: {miss}" for miss in misses), sep="\n")
            return int(bool(misses))
        return int(bool(_report_models(arguments, folder)))


if __name__ == "__main__":
    run_main(main, MissingToolError, RuntimeError)
