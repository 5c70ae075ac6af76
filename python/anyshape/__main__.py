"""The `anyshape` command, which is a native program inside this package."""

import os
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).parent / "bin" / "anyshape"
    if not program.exists():
        sys.exit("error: this build of anyshape has no compiler, and so no command")
    os.environ.setdefault("ANYSHAPE_PYTHON", sys.executable)  # For `verify --against onnxruntime`.
    os.execv(program, ["anyshape", *sys.argv[1:]])


if __name__ == "__main__":
    main()
