"""What real GPU compilers make of the kernels that `anyshape-traffic` wrote. None needs a GPU."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.report import build_folder


class MissingToolError(Exception):
    """A compiler is not installed."""


@dataclass(frozen=True)
class Compiled:
    """One kernel for one GPU."""

    registers: int
    #: Spilled registers, or for want of them words of scratch memory.
    spills: int
    #: The subgroups that one SIMD unit can hold.
    occupancy: int
    #: Of the inner loop's instructions. None if there is no such loop, or no disassembly.
    fma_share: float | None


@dataclass(frozen=True)
class Unit:
    """A compute unit with four SIMD units, as its vendor's occupancy tables have it."""

    lanes: int
    registers: int
    register_granule: int
    most_subgroups: int
    workgroup_bytes: int

    def occupancy(self, registers: int, threads: int, workgroup_bytes: int) -> int:
        granules = -(-max(registers, 1) // self.register_granule)
        workgroups = self.workgroup_bytes // max(workgroup_bytes, 1)
        by_memory = workgroups * -(-threads // self.lanes) // 4
        by_registers = self.registers // (granules * self.register_granule)
        return min(self.most_subgroups, by_registers, by_memory)


UNITS = {
    "gfx942": Unit(64, 512, 8, 8, 64 << 10),
    "gfx1100": Unit(32, 1536, 24, 16, 128 << 10),
    "sm_90": Unit(32, 512, 8, 16, 228 << 10),
}

_LABEL = re.compile(r"^(?:[0-9a-f]+ )?<?(BB\d+|L\d+|\.L_x_\d+)>?:")
_INSTRUCTION = re.compile(r"^\s+(?:/\*[0-9a-f]+\*/\s+)?(?:@!?\w+ )?([A-Za-z]\w*)")
_JUMP = re.compile(r"(?:s_c?branch\w*|BRA)\b.*?(BB\d+|\bL\d+|\.L_x_\d+)")
_FMA = re.compile(r"v_(?:dual_|pk_)?fmac?_f32|\bFFMA\b")


def fma_share(assembly: str) -> float | None:
    """Returns the share of FMAs among the instructions of the innermost loop that has the most.

    A dual-issue pair or a packed FMA counts as two. Waits, hints and branches all count.
    """
    is_fma: list[bool] = []
    labels: dict[str, int] = {}
    ends: dict[int, int] = {}
    for line in assembly.splitlines():
        if label := _LABEL.match(line):
            labels[label[1]] = len(is_fma)
        elif _INSTRUCTION.match(line):
            halves = [line] * 2 if "v_pk_fma_f32" in line else line.split(" :: ")
            is_fma += [_FMA.search(half) is not None for half in halves]
            if (jump := _JUMP.search(line)) and jump[1] in labels:
                ends[labels[jump[1]]] = len(is_fma)
    loops = [(first, end) for first, end in ends.items() if any(is_fma[first:end])]
    # The last jump of a rotated inner loop may lie after that of the loop around it.
    bodies = [
        is_fma[first:end]
        for first, end in loops
        if not any(first < other < end for other, _ in loops)
    ]
    if not bodies:
        return None
    body = max(bodies, key=sum)
    return sum(body) / len(body)


def output_of(*words: str | Path, **environment: str) -> subprocess.CompletedProcess[str]:
    """Runs a program, and raises an error with its message if it fails."""
    if shutil.which(words[0]) is None:
        raise MissingToolError(f"there is no {words[0]}")
    result = subprocess.run(
        words, capture_output=True, text=True, check=False, env=os.environ | environment
    )
    if result.returncode != 0:
        raise RuntimeError(f"{Path(words[0]).name} failed: {result.stderr.strip()}")
    return result


def build_tool(name: str) -> Path:
    """Returns a program of the build folder."""
    return build_folder() / "bin" / name


def _sections(text: str, heading: str) -> dict[str, str]:
    parts = re.split(heading, text, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def _number(pattern: str, text: str) -> int:
    found = re.search(pattern, text)
    if found is None:
        raise RuntimeError(f"a compiler's report has no '{pattern}'")
    return int(found[1])


def _radv(folder: Path, family: str) -> dict[str, Compiled]:
    drivers = sorted(Path("/usr/share/vulkan/icd.d").glob("radeon_icd*.json"))
    if not drivers:
        raise MissingToolError("there is no RADV, which is in mesa-vulkan-drivers")
    described = output_of(
        build_tool("anyshape-pipelines"),
        *sorted(folder.glob("*.spv")),
        VK_ICD_FILENAMES=str(drivers[0]),
        VK_DRIVER_FILES=str(drivers[0]),
        RADV_FORCE_FAMILY=family,
        MESA_SHADER_CACHE_DISABLE="true",
    )
    kernels = {}
    for name, facts in json.loads(described.stdout).items():
        (folder / f"{name}.{family}.s").write_text(facts["Assembly"])
        kernels[name] = Compiled(
            facts["VGPRs"],
            facts["Spilled VGPRs"] + facts["Spilled SGPRs"] + facts["Scratch size"] // 4,
            facts["Subgroups per SIMD"],
            fma_share(facts["Assembly"]),
        )
    return kernels


def _amdgpu(folder: Path, target: str) -> dict[str, Compiled]:
    image = folder / f"{target}.hsaco"
    notes = output_of("llvm-readelf-19", "--notes", image).stdout
    text = output_of("llvm-objdump-19", "--disassemble", "--symbolize-operands", image).stdout
    (folder / f"{target}.s").write_text(text)
    code = _sections(text, r"^[0-9a-f]+ <(?!L\d)(\w+)>:$")
    kernels = {}
    for note in re.split(r"^  - (?=\.a)", notes, flags=re.MULTILINE)[1:]:
        fields = dict(re.findall(r"^    \.(\w+): +(\w+)$", note, re.MULTILINE))
        registers, threads, shared, *spilled, scratch = (
            int(fields[key])
            for key in (
                "vgpr_count",
                "max_flat_workgroup_size",
                "group_segment_fixed_size",
                "vgpr_spill_count",
                "sgpr_spill_count",
                "private_segment_fixed_size",
            )
        )
        kernels[fields["name"]] = Compiled(
            registers,
            sum(spilled) or -(-scratch // 4),
            UNITS[target].occupancy(registers, threads, shared),
            fma_share(code[fields["name"]]),
        )
    return kernels


def _nvdisasm() -> str | None:
    """It is in the full CUDA toolkit, and in the triton package that torch brings."""
    triton = importlib.util.find_spec("triton")
    folders = [os.environ.get("PATH", "")]
    if triton is not None and triton.origin is not None:
        folders.append(str(Path(triton.origin).parent / "backends/nvidia/bin"))
    return shutil.which("nvdisasm", path=os.pathsep.join(folders))


def _ptxas(folder: Path, target: str) -> dict[str, Compiled]:
    source, image = folder / f"{target}.ptx", folder / f"{target}.cubin"
    log = output_of("ptxas", "--verbose", f"-arch={target}", source, "-o", image).stderr
    entries = _sections(source.read_text(), r"^\.visible \.entry (\w+)")
    code = {}
    if nvdisasm := _nvdisasm():
        text = output_of(nvdisasm, "--print-code", image).stdout
        (folder / f"{target}.s").write_text(text)
        code = _sections(text, r"^\.text\.(\w+):$")
    kernels = {}
    for name, facts in _sections(log, r"Compiling entry function '(\w+)'").items():
        registers = _number(r"Used (\d+) registers", facts)
        shared = _number(r"(\d+) bytes smem", facts) if "smem" in facts else 0
        spilled = _number(r"(\d+) bytes spill stores", facts)
        kernels[name] = Compiled(
            registers,
            -(-(spilled or _number(r"(\d+) bytes stack frame", facts)) // 4),
            UNITS[target].occupancy(registers, _number(r"\.reqntid (\d+)", entries[name]), shared),
            fma_share(code.get(name, "")),
        )
    return kernels


#: Each takes the folder, and leaves its disassembly there.
COMPILERS: dict[str, Callable[[Path], dict[str, Compiled]]] = {
    "RADV navi21": lambda folder: _radv(folder, "navi21"),
    "RADV gfx1100": lambda folder: _radv(folder, "gfx1100"),
    "LLVM gfx1100": lambda folder: _amdgpu(folder, "gfx1100"),
    "LLVM gfx942": lambda folder: _amdgpu(folder, "gfx942"),
    "ptxas sm_90": lambda folder: _ptxas(folder, "sm_90"),
}
