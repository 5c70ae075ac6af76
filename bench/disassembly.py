"""Finds the loops in a GPU kernel's disassembly, and counts what is in them."""

import re
from collections import Counter
from collections.abc import Sequence

_LABEL = re.compile(r"^(?:[0-9a-f]+ )?<?(BB\d+|L\d+|\.L_x_\d+)>?:")
_INSTRUCTION = re.compile(r"^\s+(?:/\*[0-9a-f]+\*/\s+)?(?:@!?\w+ )?([A-Za-z].*)")
_JUMP = re.compile(r"(?:s_c?branch\w*|BRA)\b.*?(BB\d+|\bL\d+|\.L_x_\d+)")
_GLOBAL_LOAD = re.compile(r"LDG(?:STS)?\b\S*")
_HMMA_SHAPE = re.compile(r"HMMA\.(16)(8)(\d+)")

FMA = re.compile(r"v_(?:dual_|pk_)?fmac?_f32|\bFFMA\b")
PRODUCT = re.compile(r"\b(?:FFMA|FMUL)\b")
MATRIX = re.compile(r"\b(?:[HI]MMA|v_mfma_|v_wmma_)")
WARP_LANES = 32


def main_loop(assembly: str, work: re.Pattern[str]) -> list[str]:
    """Returns the instructions of the innermost loop that has most of those that match `work`.

    A dual-issue pair or a packed FMA is two. The list is empty if no loop has any.
    """
    instructions: list[str] = []
    labels: dict[str, int] = {}
    ends: dict[int, int] = {}
    for line in assembly.splitlines():
        if label := _LABEL.match(line):
            labels[label[1]] = len(instructions)
        elif found := _INSTRUCTION.match(line):
            instructions += [found[1]] * 2 if "v_pk_fma_f32" in line else found[1].split(" :: ")
            if (jump := _JUMP.search(line)) and jump[1] in labels:
                ends[labels[jump[1]]] = len(instructions)
    loops = [(first, end) for first, end in ends.items() if count(instructions[first:end], work)]
    # The last jump of a rotated inner loop may lie after that of the loop around it.
    bodies = [
        instructions[first:end]
        for first, end in loops
        if not any(first < other < end for other, _ in loops)
    ]
    return max(bodies, key=lambda body: count(body, work), default=[])


def count(instructions: Sequence[str], pattern: re.Pattern[str]) -> int:
    return sum(pattern.search(instruction) is not None for instruction in instructions)


def fma_share(assembly: str) -> float | None:
    """Returns the share of FMAs in the main loop. Waits, hints and branches all count."""
    loop = main_loop(assembly, FMA)
    return count(loop, FMA) / len(loop) if loop else None


def histogram(instructions: Sequence[str]) -> str:
    """Returns the opcodes with their numbers, the commonest first."""
    opcodes = Counter(re.split(r"[.\s;]", instruction)[0] for instruction in instructions)
    return ", ".join(f"{number} {opcode}" for opcode, number in opcodes.most_common())


def loaded_bytes(sass: Sequence[str]) -> list[int]:
    """Returns what a thread reads in each load or asynchronous copy from global memory."""
    loads = (found[0] for instruction in sass if (found := _GLOBAL_LOAD.match(instruction)))
    widths = (re.search(r"\.[US]?(8|16|64|128)\b", load) for load in loads)
    return [int(bits[1]) // 8 if bits else 4 for bits in widths]


def matrix_flops(sass: Sequence[str]) -> int:
    """Returns the FLOPs of a warp's HMMA instructions."""
    shapes = (found for instruction in sass if (found := _HMMA_SHAPE.match(instruction)))
    return sum(2 * int(shape[1]) * int(shape[2]) * int(shape[3]) for shape in shapes)
