"""How much of a model's arithmetic reaches each GPU's matrix units with precision="fp16"."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.disassembly import MATRIX
from bench.gpu_compilers import compiled_for, planned
from bench.report import markdown_table

TARGETS = ("sm_80", "sm_90", "gfx942", "gfx1100")
DEFAULT_CASES = ("minilm:1,128", "bert:1,128", "resnet50:1,224,224")
#: Those of an H100.
COMPUTE_UNITS = 132
LEAST_MATRIX_SHARE = 0.95

BANKS = 32
BANK_BYTES = 4


def bank_ways(target: str, pitch: int, runs_along_k: bool) -> int:
    """Returns the most words that the load of a 16 by 16 float16 operand wants from one bank.

    The operand's lines are `pitch` bytes apart. The banks serve 128 bytes of a load at a time, and
    at most 32 lanes.
    """
    if target.startswith("sm_") or (runs_along_k and target.startswith("gfx11")):
        # A row of `ldmatrix`, with or without transposition, or half of a lane's line in WMMA.
        starts, size = [line * pitch for line in range(8)], 16
    elif runs_along_k:
        # In MFMA each 16 lanes take the same four K indices of their lines.
        starts, size = [line * pitch for line in range(16)], 8
    else:
        # One element for each lane. In WMMA the second 16 lanes repeat the first.
        lines = [0] if target.startswith("gfx11") else [0, 4]
        starts, size = [line * pitch + 2 * lane for line in lines for lane in range(16)], 2
    words = {(start + byte) // BANK_BYTES for start in starts for byte in range(size)}
    return max(sum(word % BANKS == bank for word in words) for bank in range(BANKS))


@dataclass(frozen=True)
class Product:
    """The dispatches of a product, a convolution or attention, at one size."""

    kernel: str
    family: str
    count: int
    workgroups: int
    #: Of the run's arithmetic, in all `count` times.
    share: float
    #: Each of its kernels that sums products has matrix instructions.
    has_matrices: bool
    registers: int
    #: 0 if no operand comes from workgroup memory.
    bank_ways: int


@dataclass(frozen=True)
class MatrixReport:
    """`spills` has each kernel of the run that spills, whether or not it is a product's."""

    target: str
    products: list[Product]
    spills: dict[str, int]

    def matrix_share(self) -> float:
        return sum(product.share for product in self.products if product.has_matrices)

    def misses(self) -> list[str]:
        """Returns each figure that is beyond its limit."""
        found = [f"{name} spills {count}" for name, count in self.spills.items()]
        found += [
            f"{product.kernel} has {product.bank_ways}-way bank conflicts"
            for product in self.products
            if product.bank_ways > 1
        ]
        if self.matrix_share() < LEAST_MATRIX_SHARE:
            found.append(f"{self.matrix_share():.1%} of the FLOPs are on matrix instructions")
        return [f"{miss} on {self.target}" for miss in dict.fromkeys(found)]


def report_on(
    model: Path, shapes: Mapping[str, Sequence[int]], folder: Path, target: str
) -> MatrixReport:
    """Reports on all dispatches at these sizes. `folder` must be empty."""
    options = [f"--target={target}", f"--compute-units={COMPUTE_UNITS}", "--fp16", "--no-accesses"]
    facts = planned(model, shapes, folder, options=options)
    kernels = compiled_for(folder, target)
    groups = defaultdict(list)
    for dispatch in facts["dispatches"]:
        if dispatch["family"] in ("contraction", "attention"):
            groups[dispatch["group"]].append(dispatch)
    products = []
    for group in groups.values():
        first = group[0]
        multiplying = [kernels[own["kernel"]] for own in group if own["sums_products"]]
        ways = [
            bank_ways(target, operand["pitch_bytes"], operand["runs_along_k"])
            for own in group
            for operand in own["matrix_operands"]
        ]
        products.append(
            Product(
                first["kernel"],
                first["family"],
                first["count"],
                first["tasks"],
                first["operations"] / max(facts["operations"], 1),
                {MATRIX.search(kernel.assembly) is not None for kernel in multiplying} == {True},
                kernels[first["kernel"]].registers,
                max(ways, default=0),
            )
        )
    spills = {name: kernel.spills for name, kernel in kernels.items() if kernel.spills > 0}
    return MatrixReport(target, products, spills)


def describe(report: MatrixReport) -> str:
    """Returns the report as Markdown."""
    header = ["kernel", "family", "times", "workgroups", "FLOPs", "matrices", "registers"]
    rows = [
        [
            own.kernel,
            own.family,
            str(own.count),
            str(own.workgroups),
            f"{own.share:.1%}",
            "yes" if own.has_matrices else "no",
            str(own.registers),
            str(own.bank_ways or "-"),
        ]
        for own in report.products
    ]
    fewest = min((own.workgroups for own in report.products), default=0)
    lines = [
        markdown_table([*header, "bank ways"], rows),
        "",
        f"{report.matrix_share():.1%} of the FLOPs are on matrix instructions, and "
        f"{len(report.spills)} kernels spill. On {COMPUTE_UNITS} compute units, each product has "
        f"at least {fewest} workgroups.",
        *(f"MISS: {miss}" for miss in report.misses()),
    ]
    return "\n".join(lines)
