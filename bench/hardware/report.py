"""The report, which is printed as it grows, and kept in Markdown."""

import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

#: Of the problems, and of the names for each, so many are printed. The file has all.
PRINTED_PROBLEMS, PRINTED_NAMES = 15, 3


class Report:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._start = time.monotonic()
        self._blocks: list[str] = []
        self._problems: dict[str, list[str]] = defaultdict(list)
        #: Whether anything of Anyshape's failed, or was left undone.
        self.has_faults = False
        self.has_tables = False
        path.write_text("")  # A path that cannot be written must show before the work.

    def _keep(self, block: str) -> None:
        self._blocks.append(block)
        self._path.write_text("\n\n".join(self._blocks) + "\n")

    def progress(self, text: str) -> None:
        print(f"[{time.monotonic() - self._start:.0f} s] {text}", flush=True)

    def heading(self, text: str, level: int = 2) -> None:
        print(f"\n{text}", flush=True)
        self._keep(f"{'#' * level} {text}")

    def note(self, text: str) -> None:
        """It goes only to the file."""
        self._keep(text)

    def line(self, text: str) -> None:
        print(text, flush=True)
        self._keep(text)

    def table(self, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        first, *widths = (max(map(len, column)) for column in zip(header, *rows, strict=True))
        for label, *cells in (header, *rows):
            print(label.ljust(first), *map(str.rjust, cells, widths), flush=True)
        self.has_tables = True
        rule = ["---", *["--:"] * len(widths)]
        self._keep("\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows)))

    def problem(self, what: str, name: str, *, is_fault: bool) -> None:
        """Any thread may call this."""
        self._problems[what].append(name)
        self.has_faults |= is_fault

    def close(self) -> None:
        if self._problems:
            self.heading("Problems")
            problems = list(self._problems.items())
            self._keep("\n".join(f"- {what} ({', '.join(names)})" for what, names in problems))
            for what, names in problems[:PRINTED_PROBLEMS]:
                print(f"- {what} ({len(names)}: {', '.join(names[:PRINTED_NAMES])})")
            if len(problems) > PRINTED_PROBLEMS:
                print(f"- and {len(problems) - PRINTED_PROBLEMS} more")
        self.note(f"The check took {time.monotonic() - self._start:.0f} s.")
        self.progress(f"wrote {self._path}")
