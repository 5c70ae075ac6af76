"""What real GPU compilers make of the kernels that `anyshape-traffic` wrote. None needs a GPU."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.disassembly import fma_share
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
    #: Empty if there is no disassembler.
    assembly: str = field(repr=False)

    @property
    def fma_share(self) -> float | None:
        """Of the inner loop's instructions. None if there is no such loop, or no disassembly."""
        return fma_share(self.assembly)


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
    "sm_80": Unit(32, 512, 8, 16, 164 << 10),
    "sm_90": Unit(32, 512, 8, 16, 228 << 10),
}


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


def ptx_tools() -> Path:
    """Returns the environment that has requirements-ptx.txt."""
    return Path(os.environ.get("ANYSHAPE_PTX_TOOLS") or build_folder().parent / "ptx-tools")


def planned(
    model: Path,
    shapes: Mapping[str, Sequence[int]],
    folder: Path,
    percent: int = 100,
    all_kernels: bool = False,
    options: Sequence[str] = (),
) -> Any:
    """Runs `anyshape-traffic`, which writes the kernels into `folder`, and returns its JSON."""
    words = [f"{name}={','.join(map(str, shape))}" for name, shape in shapes.items() if shape]
    tool, scope = build_tool("anyshape-traffic"), "all" if all_kernels else "heavy"
    return json.loads(output_of(tool, model, folder, str(percent), scope, *options, *words).stdout)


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
            facts["Assembly"],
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
            code[fields["name"]],
        )
    return kernels


def nvdisasm() -> str | None:
    """Returns that program, which is in the full CUDA toolkit and in the triton package."""
    packages = list(ptx_tools().glob("lib/*/site-packages/triton"))
    triton = importlib.util.find_spec("triton")
    if triton is not None and triton.origin is not None:
        packages.append(Path(triton.origin).parent)
    folders = [str(package / "backends/nvidia/bin") for package in packages]
    return shutil.which("nvdisasm", path=os.pathsep.join([os.environ.get("PATH", ""), *folders]))


def assemble(source: Path, target: str) -> tuple[str, str]:
    """Returns what ptxas reports on a PTX file, and the SASS if there is nvdisasm."""
    image = source.with_suffix(".cubin")
    log = output_of("ptxas", "--verbose", f"-arch={target}", source, "-o", image).stderr
    if (disassembler := nvdisasm()) is None:
        return log, ""
    text = output_of(disassembler, "--print-code", image).stdout
    source.with_suffix(".s").write_text(text)
    return log, text


def _ptxas(folder: Path, target: str) -> dict[str, Compiled]:
    source = folder / f"{target}.ptx"
    log, text = assemble(source, target)
    entries = _sections(source.read_text(), r"^\.visible \.entry (\w+)")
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
            code.get(name, ""),
        )
    return kernels


def compiled_for(folder: Path, target: str) -> dict[str, Compiled]:
    """Returns the kernels that were finalised for `target`, each with its disassembly."""
    if target.startswith("gfx"):
        return _amdgpu(folder, target)
    if nvdisasm() is None:
        raise MissingToolError("there is no nvdisasm, which comes with requirements-ptx.txt")
    return _ptxas(folder, target)


#: Each takes the folder, and leaves its disassembly there.
COMPILERS: dict[str, Callable[[Path], dict[str, Compiled]]] = {
    "RADV navi21": lambda folder: _radv(folder, "navi21"),
    "RADV gfx1100": lambda folder: _radv(folder, "gfx1100"),
    "LLVM gfx1100": lambda folder: _amdgpu(folder, "gfx1100"),
    "LLVM gfx942": lambda folder: _amdgpu(folder, "gfx942"),
    "ptxas sm_90": lambda folder: _ptxas(folder, "sm_90"),
}
