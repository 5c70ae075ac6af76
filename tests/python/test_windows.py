"""Modules that were compiled here, run by the Windows runtime under Wine. Run by ./dev windows."""

import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import small_models as small
from programs import output_of

sys.path.append(str(Path(__file__).parents[2]))

from bench.catalogue import MODELS

pytestmark = pytest.mark.windows


@pytest.fixture(scope="module")
def windows(build_dir):
    return build_dir.parent / "windows"


@pytest.fixture
def run(build_dir, windows, tmp_path):
    """Gives the first output on Linux, and on Windows."""

    def on_both(module, *words):
        environment = os.environ | {"WINEPATH": str(windows / "bin"), "ANYSHAPE_VULKAN_CHECK": "0"}
        outputs = []
        for program, path in [
            ([build_dir / "tests/c/run_threads"], str(module)),
            (["wine", windows / "tests/c/run_threads.exe"], "Z:" + str(module).replace("/", "\\")),
        ]:
            output_of(*program, *words, input=path, encoding="utf-8", cwd=tmp_path, env=environment)
            outputs.append(np.fromfile(tmp_path / "output", np.float32))
            (tmp_path / "output").unlink()
        return outputs

    return on_both


def test_the_dll_is_small_and_needs_only_windows(windows):
    library = windows / "bin/anyshape_runtime.dll"
    assert library.stat().st_size < 3_000_000
    needed = re.findall("DLL Name: (.*)", output_of("x86_64-w64-mingw32-objdump", "-p", library))
    assert needed and not [name for name in needed if name.startswith("lib")]


@pytest.mark.parametrize("targets", [[], ["--target=cpu"]])
@pytest.mark.parametrize(("name", "sizes"), [("minilm", [2, 19]), ("resnet18", [2, 96, 128])])
def test_a_real_model_gives_the_bits_of_linux(name, sizes, targets, command, run, tmp_path):
    module = tmp_path / "日本語のフォルダ" / "模型.anyshape"
    module.parent.mkdir()
    source = MODELS[name].require()
    command("compile", source, "-o", module, "--strip", *targets)
    assert targets or module.stat().st_size <= 1.1 * source.stat().st_size
    linux, wine = run(module, "cpu", *sizes)
    assert np.isfinite(linux).all() and linux.std() > 0.01
    assert linux.tobytes() == wine.tobytes()


@pytest.mark.parametrize("name", ["perceptron", "minilm"])
def test_vulkan_gives_the_bits_of_linux(name, command, run, tmp_path):
    is_small = name == "perceptron"
    source = small.save(small.perceptron(), tmp_path) if is_small else MODELS[name].require()
    command("compile", source, "-o", tmp_path / "m.anyshape", "--strip", "--target=spirv")
    linux, wine = run(tmp_path / "m.anyshape", "vulkan", 2, 7)
    assert linux.std() > 0.01 and linux.tobytes() == wine.tobytes()
