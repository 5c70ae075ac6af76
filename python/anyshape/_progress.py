"""Draws the progress bar of a long compilation, on a terminal or in a notebook."""

import contextlib
import os
import shutil
import sys

_WIDEST = 79


def _is_watched() -> bool:
    if type(sys.stderr).__module__.startswith("ipykernel."):
        return True
    return sys.stderr is not None and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def draw(text: str) -> None:
    """Writes over the last line that it drew. Empty text takes the bar away."""
    with contextlib.suppress(AttributeError, OSError, ValueError):  # Standard error may be closed.
        if _is_watched():
            width = min(shutil.get_terminal_size().columns - 1, _WIDEST)
            sys.stderr.write(f"\r{text[:width]:{width}}" + ("" if text else "\r"))
            sys.stderr.flush()
