"""The fenced blocks of a page. As a program, runs those of the page that it is given, in order, in
the working folder. docs/development.md says what each language and note means."""

import os
import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import anyshape

ROOT = Path(__file__).resolve().parents[3]

FENCE = re.compile(
    r"^(?: *<!-- (?P<note>[a-z ]+): (?P<subject>[^\n]+?) -->\n+)?"
    r"(?P<indent> *)```(?P<language>\S*)\n(?P<code>.*?)^(?P=indent)```$",
    re.MULTILINE | re.DOTALL,
)
NOT_CODE = ("", "text", "json")

# What Python blocks may use without defining it.
GIVEN = {
    "anyshape": anyshape,
    "np": np,
    "ids": np.int64([[3, 1, 4, 1, 5]]),
    "mask": np.ones((1, 5), np.int64),
    "x": np.ones((3, 24), np.float32),
}


@dataclass
class Block:
    line: int
    language: str
    code: str
    note: str | None
    subject: str | None

    @property
    def is_run(self):
        return self.note == "file" or (self.note is None and self.language not in NOT_CODE)


def blocks_of(text):
    return [
        Block(
            text.count("\n", 0, found.start("code")),
            found["language"],
            textwrap.dedent(found["code"]),
            found["note"],
            found["subject"],
        )
        for found in FENCE.finditer(text)
    ]


def run_native(block):
    """A program is linked and run. Anything less is only compiled."""
    source = Path(f"block.{block.language}")
    source.write_text(block.code)
    compiler = ["cc", "-std=c11"] if block.language == "c" else ["c++", "-std=c++20"]
    command = [*compiler, "-Wall", "-Werror", f"-I{ROOT / 'include'}", source]
    if not re.search(r"\bmain\(", block.code):
        subprocess.run([*command, "-fsyntax-only"], check=True)
        return
    libraries = Path(os.environ["ANYSHAPE_BUILD_DIR"], "lib")
    link = [
        f"-L{libraries}",
        f"-Wl,-rpath,{libraries}",
        "-lanyshape_compiler",
        "-lanyshape_runtime",
    ]
    subprocess.run([*command, *link, "-o", "block"], check=True)
    subprocess.run(["./block"], check=True)


def pattern_of(shown):
    """On a line of its own, an ellipsis stands for any lines; elsewhere, for a part of its line."""
    return "".join(
        r"(?:.*\n)*?" if line.strip() == "…" else ".*".join(map(re.escape, line.split("…"))) + "\n"
        for line in shown.splitlines()
    )


def run_console(block):
    command, shown = block.code.removeprefix("$ ").split("\n", 1)
    printed = subprocess.check_output(["bash", "-o", "pipefail", "-c", command], text=True)
    if not re.fullmatch(pattern_of(shown), printed):
        sys.exit(f"`{command}` prints:\n{printed}")


def run(page):
    names = {**GIVEN, "__name__": "__main__"}
    for block in filter(lambda block: block.is_run, blocks_of(page.read_text())):
        print(f"{page}:{block.line}", file=sys.stderr, flush=True)
        if block.note == "file":
            Path(block.subject).write_text(block.code)
        elif block.language == "python":
            exec(compile("\n" * block.line + block.code, page, "exec"), names)
        elif block.language == "sh":
            subprocess.run(["bash", "-euo", "pipefail", "-c", block.code], check=True)
        elif block.language == "console":
            run_console(block)
        elif block.language in ("c", "cpp"):
            run_native(block)
        elif block.language == "kernel":
            anyshape.rtc.Program(block.code).compile("--offload-arch=cpu", "--offload-arch=spirv")
        else:
            sys.exit(f"a block of {block.language} cannot be run, so it needs a note")


if __name__ == "__main__":
    run(Path(sys.argv[1]))
