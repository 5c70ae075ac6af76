"""Packs the kit: a folder with the whole of Anyshape, for a machine that has a GPU and Python.

There, KIT/run starts the hardware check, and KIT/run COMMAND any command that uses Anyshape.
"""

import argparse
import hashlib
import json
import lzma
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.hardware.extension import ROOT, build_extension
from bench.hardware.launcher import installed_libraries
from bench.report import build_folder, run_main

#: Files are compressed in pieces, so that every core can unpack some.
PIECE_BYTES = 16 << 20
#: Of xz. The system's libraries are compressed once, but the product after every build.
THOROUGH, QUICK = 6, 1

_OPERATORS = "tests/python/operators"
_SOURCES = (
    "bench/*.py",
    "bench/hardware/*.py",
    f"{_OPERATORS}/expected_failures/*",
    f"{_OPERATORS}/conformance.py",
    f"{_OPERATORS}/node_tests.py",
)
#: Every system has these, and its GPU driver may need its own newer ones.
_BASIC = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+))\.so")
#: Vulkan's loader, and what NVIDIA's Vulkan driver needs even without a display.
_FOR_VULKAN = ("libvulkan.so.1", "libEGL.so.1", "libGL.so.1", "libXext.so.6")


def product_files(build: Path, versions: list[str]) -> dict[str, Path]:
    """By their paths in the unpacked kit, whose folder `build` is laid out as a build's is."""
    package = build / "python/anyshape"
    needed = [build / "bin/anyshape", build / "lib/libanyshape_compiler.so.0"]
    extensions = sorted(package.glob("_native.*.so"))
    if not extensions or not all(path.exists() for path in needed):
        raise FileNotFoundError(f"{build} is not built; run: ./dev build anyshape anyshape_python")
    paths = [*needed, *build.glob("bin/anyshape-runner"), *extensions]
    paths += [*package.glob("*.py"), *package.glob("_ort/*.py")]
    files = {f"build/{path.relative_to(build)}": path for path in paths}
    for version in versions:
        if not any(f"-{version.replace('.', '')}-" in path.name for path in extensions):
            extension = build_extension(build, version)
            files[f"build/python/anyshape/{extension.name}"] = extension
    sources = (path for pattern in _SOURCES for path in ROOT.glob(pattern))
    return files | {f"source/{path.relative_to(ROOT)}": path for path in sources}


def system_files(product: Iterable[Path]) -> dict[str, Path]:
    """The shared libraries that the other machine may lack."""
    installed = installed_libraries()
    found = {name: installed[name] for name in _FOR_VULKAN if name in installed}
    binaries = [path for path in product if ".so" in path.suffixes or path.parent.name == "bin"]
    listing = subprocess.check_output(["ldd", *binaries, *found.values()], text=True)
    found |= {name: Path(path) for name, path in re.findall(r"(\S+) => (/\S+)", listing)}
    return {
        f"system/{name}": path
        for name, path in found.items()
        if not _BASIC.match(name) and not name.startswith("libanyshape")
    }


def _pieces(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while piece := file.read(PIECE_BYTES):
            yield piece


def store(piece: bytes, folder: Path, preset: int) -> str:
    """A piece is named by its hash, so one that an earlier kit left is used again."""
    path = folder / f"{hashlib.sha256(piece).hexdigest()[:24]}.xz"
    if not path.exists():
        filters = [{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2, "preset": preset}]
        partial = path.with_suffix(f".{id(piece)}")
        partial.write_bytes(lzma.compress(piece, filters=filters))
        partial.replace(path)
    return path.name


def pack(files: dict[str, Path], kit: Path, preset: int) -> None:
    folder = kit / "pieces"
    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(2) as pool:
        stored = {
            name: [
                pool.submit(store, piece, folder, preset if name.startswith("system/") else QUICK)
                for piece in _pieces(path)
            ]
            for name, path in files.items()
        }
    manifest = {name: [piece.result() for piece in pieces] for name, pieces in stored.items()}
    (kit / "manifest.json").write_text(json.dumps(manifest))
    used = {piece for pieces in manifest.values() for piece in pieces}
    for path in folder.iterdir():
        if path.name not in used and re.fullmatch(r"[0-9a-f]{24}\.\w+", path.name):
            path.unlink()
    shutil.copyfile(Path(__file__).with_name("launcher.py"), kit / "run")
    (kit / "run").chmod(0o755)


def python_version(text: str) -> str:
    if not re.fullmatch(r"3\.\d+", text) or int(text[2:]) < 11:
        raise argparse.ArgumentTypeError("must be 3.11 or later, as 3.12")
    return text


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev hardware --pack", description=__doc__)
    option = parser.add_argument
    option("-o", "--output", type=Path, default=ROOT / "dist/kit", help="default: dist/kit")
    option("--build", type=Path, default=build_folder(), help="default: %(default)s")
    option(
        "--python",
        nargs="+",
        type=python_version,
        default=[],
        metavar="VERSION",
        help="further versions to serve; their headers come from conda-forge",
    )
    option("--level", type=int, choices=range(10), default=THOROUGH, help="xz's; default: 6")
    arguments = parser.parse_args()
    files = product_files(arguments.build.absolute(), arguments.python)
    pack(files | system_files(files.values()), arguments.output, arguments.level)
    size = sum(path.stat().st_size for path in arguments.output.rglob("*"))
    print(f"wrote {arguments.output}, {size / 1e6:.1f} MB")


if __name__ == "__main__":
    run_main(main, OSError, subprocess.CalledProcessError)
