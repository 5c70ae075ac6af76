#!/usr/bin/env python3
"""The kit's `run`. It unpacks Anyshape into a temporary folder, for the time of one command.

    run [OPTIONS]          the hardware check
    run COMMAND [ARGS]     any command, with the package and the `anyshape` command on its paths

It needs only Python's standard library.
"""

import json
import lzma
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

#: Where containers get NVIDIA's driver. No loader looks there.
NVIDIA = Path("/usr/local/nvidia/share")


def installed_libraries() -> dict[str, Path]:
    """Those in the dynamic linker's cache, by name."""
    ldconfig = shutil.which("ldconfig") or "/sbin/ldconfig"
    listing = subprocess.check_output([ldconfig, "-p"], text=True)
    entries = re.findall(r"(\S+) \(libc6,(?:x86-64|AArch64).*\) => (\S+)", listing)
    return {name: Path(path) for name, path in reversed(entries)}


def unpack(kit: Path, root: Path) -> None:
    manifest: dict[str, list[str]] = json.loads((kit / "manifest.json").read_text())
    if f"build/python/anyshape/_native{sysconfig.get_config_var('EXT_SUFFIX')}" not in manifest:
        version = sysconfig.get_python_version()
        sys.exit(f"error: the kit is not for Python {version}; pack it with --python {version}")
    # The system's libraries come first, but not its LLVM, which may have other back ends.
    for name in installed_libraries():
        if not name.startswith("libLLVM"):
            manifest.pop(f"system/{name}", None)

    def read(piece: str) -> bytes:
        return lzma.decompress((kit / "pieces" / piece).read_bytes())

    with ThreadPoolExecutor() as pool:
        contents = {name: pool.map(read, pieces) for name, pieces in manifest.items()}
        for name, pieces in contents.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(b"".join(pieces))
    for program in root.glob("build/bin/*"):
        program.chmod(0o755)
    (root / "build/lib/libanyshape_compiler.so").symlink_to("libanyshape_compiler.so.0")
    for folder in ("bin", "lib"):
        (root / "build/python/anyshape" / folder).symlink_to(f"../../{folder}")


def nvidia_drivers() -> dict[str, str]:
    """Names NVIDIA's Vulkan driver, if it is there and the loader would not find it."""
    driver = NVIDIA / "vulkan/icd.d/nvidia_icd.json"
    usual = (Path(folder, "vulkan/icd.d") for folder in ("/etc", "/usr/share", "/usr/local/share"))
    is_named = "VK_DRIVER_FILES" in os.environ or "VK_ICD_FILENAMES" in os.environ
    if is_named or not driver.exists() or any(any(each.glob("nvidia*")) for each in usual):
        return {}
    vendor = NVIDIA / "glvnd/egl_vendor.d/10_nvidia.json"
    return {"VK_DRIVER_FILES": str(driver), "__EGL_VENDOR_LIBRARY_FILENAMES": str(vendor)}


def environment(root: Path) -> dict[str, str]:
    def path(variable: str, *folders: str) -> dict[str, str]:
        entries = [*(str(root / folder) for folder in folders), os.environ.get(variable)]
        return {variable: ":".join(filter(None, entries))}

    return {
        **os.environ,
        **nvidia_drivers(),
        **path("PATH", "build/bin"),
        **path("PYTHONPATH", "build/python", "source"),
        **path("LD_LIBRARY_PATH", "build/lib", "system"),
        "ANYSHAPE_BUILD_DIR": str(root / "build"),
        "PYTHONUNBUFFERED": "1",
    }


def main() -> int:
    command = sys.argv[1:]
    if not command or command[0].startswith("-"):
        command = [sys.executable, "-m", "bench.hardware", *command]
    with tempfile.TemporaryDirectory(prefix="anyshape-kit-") as root:
        unpack(Path(__file__).resolve().parent, Path(root))
        process = subprocess.Popen(command, env=environment(Path(root)))
        signal.signal(signal.SIGTERM, lambda *_: process.terminate())
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # A terminal sends it to the command too.
        status = process.wait()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, lzma.LZMAError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
