"""One module on other processors, under qemu, with the runtime library alone."""

import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import small_models as small

pytestmark = pytest.mark.emulated

RUN_MODULE = Path(__file__).parents[2] / "examples/run_module.c"


@pytest.fixture(scope="module")
def machines(build_dir, tmp_path_factory):
    """For each target, the words that start run_module on a processor that runs nothing better."""
    libraries = build_dir.parent / "aarch64/lib"
    program = tmp_path_factory.mktemp("aarch64") / "run_module"
    words = [
        "aarch64-linux-gnu-gcc",
        RUN_MODULE,
        "-o",
        program,
        f"-I{RUN_MODULE.parents[1]}/include",
    ]
    words += [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lanyshape_runtime"]
    subprocess.run(words, check=True)
    return {
        "aarch64": ["qemu-aarch64", "-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu", program],
        "x86-64-v2": ["qemu-x86_64", "-cpu", "Nehalem", build_dir / "tests/c/run_module"],
    }


@pytest.fixture
def model(tmp_path):
    return small.save(small.classifier(), tmp_path)


def run(*words):
    return subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False)


def check(machine, module, model):
    counts = (1, 7, 2)
    result = run(*machine, module, *counts)
    assert result.returncode == 0, result.stderr
    reference = onnxruntime.InferenceSession(model)
    for count, line in zip(counts, result.stdout.splitlines(), strict=True):
        x = np.arange(count * small.PIXELS, dtype=np.float32).reshape(count, -1) / 8
        (expected,) = reference.run(None, {"x": x})
        np.testing.assert_allclose(np.float32(line.split()), expected.ravel(), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("target", ["aarch64", "x86-64-v2"])
def test_each_processor_takes_its_own_code(target, machines, command, model, tmp_path):
    command("compile", model, "-o", tmp_path / "module", "--target", "cpu", "--target", "aarch64")
    check(machines[target], tmp_path / "module", model)


@pytest.mark.parametrize("target", ["aarch64", "x86-64-v2"])
def test_portable_code_can_be_finalised_for_it(target, machines, command, model, tmp_path):
    module = tmp_path / "model.anyshape"
    command("compile", model, "-o", module, "--target", "spirv", "--strip")
    assert (
        f"anyshape finalize MODULE -o OUT --target {target}"
        in run(*machines[target], module).stderr
    )
    command("finalize", module, "-o", module, "--target", target)
    check(machines[target], module, model)


@pytest.mark.parametrize("target", ["aarch64", "x86-64-v2"])
def test_avx2_code_is_refused_and_not_tried(target, machines, command, model, tmp_path):
    command("compile", model, "-o", tmp_path / "module", "--target", "x86-64-v3")
    result = run(*machines[target], tmp_path / "module", 1)
    assert result.returncode == 1
    assert f"has code for x86-64-v3, but the device needs {target} or spirv" in result.stderr
