"""Builds the extension module for another version of Python, from the build's own commands."""

import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def _headers(version: str, folder: Path) -> Path:
    include = folder / f"conda/include/python{version}"
    if not (include / "Python.h").exists():
        if shutil.which("micromamba") is None:
            raise FileNotFoundError("--python needs micromamba: https://mamba.readthedocs.io")
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(folder / "conda")]
        subprocess.run([*create, "--channel", "conda-forge", f"python={version}"], check=True)
    return include


def build_extension(build: Path, version: str) -> Path:
    """Links with the libraries in `build`, and writes nothing there. `version` is as "3.12"."""
    folder = ROOT / f"build/python-{version}"
    folder.mkdir(parents=True, exist_ok=True)
    include = _headers(version, folder)
    listing = ["ninja", "-C", str(build), "-t", "commands", "anyshape_python"]
    commands = []
    for line in subprocess.check_output(listing, text=True).splitlines():
        if " python/CMakeFiles/" in line:
            line = re.sub(r"-isystem \S+/include/python3\.\d+(?= )", f"-isystem {include}", line)
            line = re.sub(r"cpython-3\d+", f"cpython-{version.replace('.', '')}", line)
            commands.append(line.replace(" python/", f" {folder}/"))
    outputs = [Path(path) for line in commands for path in re.findall(r" -o (\S+)", line)]
    for output in outputs:
        output.parent.mkdir(parents=True, exist_ok=True)

    def run(command: str) -> None:
        # As in the release preset.
        environment = os.environ | {"CCACHE_BASEDIR": str(ROOT), "CCACHE_NOHASHDIR": "1"}
        subprocess.run(command, shell=True, cwd=build, env=environment, check=True)

    jobs = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or os.cpu_count() or 1)
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(run, [command for command in commands if " -c " in command]))
    for command in commands:
        if " -c " not in command:
            run(command)
    return outputs[-1]
