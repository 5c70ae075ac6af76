"""An x86 processor's level follows from its features, whoever made it."""

import json
import os
import platform
import shutil

import pytest
import small_models as small
from programs import assert_runs_the_perceptron, output_of

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64" or shutil.which("qemu-x86_64") is None,
    reason="needs qemu-x86_64 on an x86 machine",
)

# The two vendors with spaces and "Centaur" are Zhaoxin's.
PROCESSORS = {
    "Dhyana": "x86-64-v3",
    "Haswell,vendor=CentaurHauls": "x86-64-v3",
    "Haswell,vendor=  Shanghai  ": "x86-64-v3",
    "Nehalem,vendor=CentaurHauls": "x86-64-v2",
    "Haswell": "x86-64-v3",
    "Haswell,-fma": "x86-64-v2",
    # It has AVX2, but the system does not save the registers.
    "Haswell,-xsave": "x86-64-v2",
}


@pytest.mark.parametrize("processor", PROCESSORS)
def test_a_processor_gets_the_best_code_that_it_runs(processor, build_dir, command, tmp_path):
    qemu, target = ["qemu-x86_64", "-cpu", processor], PROCESSORS[processor]
    no_vulkan = os.environ | {"VK_ICD_FILENAMES": os.devnull, "VK_DRIVER_FILES": os.devnull}
    listed = output_of(*qemu, build_dir / "bin/anyshape", "devices", "--json", env=no_vulkan)
    assert json.loads(listed)["devices"][0]["capabilities"][0] == target

    model, module = small.save(small.perceptron(), tmp_path), tmp_path / "model.anyshape"
    command("compile", model, "-o", module, "--target", target)
    assert_runs_the_perceptron(*qemu, build_dir / "tests/c/run_module", module)
