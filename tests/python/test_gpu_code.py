"""Every kernel of a `spirv` module finalises for AMD's and NVIDIA's GPUs. None is run here."""

import re
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import small_models as small
from onnx import TensorProto, helper

import anyshape

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from bench.catalogue import MODELS

# Of module::LaunchHeader: the offset and size of each field.
HEADER = [(0, 8), (8, 4), (12, 4)]
HEADER_BYTES, MOST_PUSHED_BYTES = 16, 128


def awkward_arguments():
    """One kernel has scalars of mixed widths and reports a bad index; the other's do not fit."""
    names = [f"term{i}" for i in range(16)]
    nodes = [
        helper.make_node("Gather", ["table", "ids"], ["rows"]),
        helper.make_node("Slice", ["x", "zero", "nine", "zero"], ["head"]),
        helper.make_node("Relu", ["head"], ["active"]),
        helper.make_node("Sum", names, ["sum"]),
    ]
    inputs = [small.tensor("ids", ["length"], TensorProto.INT64), small.tensor("x", ["a", "b"])]
    outputs = [("rows", ["length", 4]), ("active", [None, "b"]), ("sum", [5])]
    return small.model_of(
        nodes,
        inputs + [small.tensor(name, [5]) for name in names],
        [small.tensor(*output) for output in outputs],
        table=small.TABLE,
        zero=np.int64([0]),
        nine=np.int64([9]),
    )


SMALL = {"classifier": small.classifier, "awkward_arguments": awkward_arguments}
REAL = [pytest.param(name, marks=pytest.mark.models) for name in ("minilm", "resnet18")]


def output_of(*words):
    result = subprocess.run(words, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module", params=[*SMALL, *REAL])
def module(request, tmp_path_factory):
    name, folder = request.param, tmp_path_factory.mktemp("portable")
    model = small.save(SMALL[name](), folder) if name in SMALL else MODELS[name].require()
    anyshape.compile(model, folder / "model.anyshape", ["spirv"])
    yield folder / "model.anyshape"
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def layouts(module, build_dir):
    """By symbol, the offset and size of all that a launch passes."""
    kernels = {}
    for line in output_of(build_dir / "tests/print_layouts", module).splitlines():
        symbol, size, *places = line.split()
        fits = HEADER_BYTES + int(size) <= MOST_PUSHED_BYTES
        own = [map(int, place.split(":")) for place in places] if fits else [(0, 8)]
        kernels[symbol] = HEADER + [(HEADER_BYTES + offset, size) for offset, size in own]
    assert len(kernels) >= 3
    return kernels


@pytest.fixture
def finalized(module, command, tmp_path):
    def image(target, extension):
        command("finalize", module, "--target", target, "-o", tmp_path / "finalized.anyshape")
        command(
            "inspect", tmp_path / "finalized.anyshape", "--target", target, "--extract", tmp_path
        )
        (tmp_path / "finalized.anyshape").unlink()
        return tmp_path / f"{target}.{extension}"

    return image


def assert_parameters_match(parameters, layout):
    """Each argument is a parameter. Any other is padding, up to the block's multiple of 8."""
    assert [place for place in parameters if place in layout] == layout
    assert sum(parameters[-1]) == (sum(layout[-1]) + 7) // 8 * 8


@pytest.mark.parametrize(("target", "lanes"), [("gfx90a", 64), ("gfx942", 64), ("gfx1100", 32)])
def test_a_code_object_has_every_kernel_with_the_modules_layout(target, lanes, finalized, layouts):
    options = ["--elf-output-style=LLVM", "--file-header", "--notes", "--dyn-syms", "--relocs"]
    text = output_of("llvm-readelf-19", *options, finalized(target, "hsaco"))
    for fact in ("EM_AMDGPU", "AMDGPU_HSA", "SharedObject", f"MACH_AMDGCN_{target.upper()} "):
        assert fact in text
    assert "R_AMDGPU" not in text

    notes = text.split("amdhsa.kernels:")[1:]
    by_symbol = {re.search(r"\.name: +(\w+)", note)[1]: note for note in notes}
    assert by_symbol.keys() == layouts.keys()
    for symbol, note in by_symbol.items():
        places = re.findall(r"\.offset: +(\d+)\s+\.size: +(\d+)", note)
        assert_parameters_match([tuple(map(int, place)) for place in places], layouts[symbol])
        assert re.search(rf"\.wavefront_size: {lanes}\n", note)
        assert f"Name: {symbol}.kd " in text


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_ptx_has_every_kernel_with_the_modules_layout_and_assembles(target, finalized, layouts):
    path = finalized(target, "ptx")
    assert re.findall(r"^\.target (.*)", path.read_text(), re.MULTILINE) == [target]
    entries = dict(re.findall(r"\.visible \.entry (\w+)\(([^)]*)\)", path.read_text()))
    assert entries.keys() == layouts.keys()
    for symbol, declarations in entries.items():
        parameters, end = [], 0
        for bits in re.findall(r"\.param \.u(\d+)", declarations):
            size = int(bits) // 8
            parameters.append((end + -end % size, size))
            end = sum(parameters[-1])
        assert_parameters_match(parameters, layouts[symbol])

    if shutil.which("ptxas") is None:
        warnings.warn("there is no ptxas on the PATH, so the PTX was not assembled", stacklevel=1)
        pytest.skip("there is no ptxas")
    output_of("ptxas", "--warning-as-error", f"-arch={target}", path, "-o", path.with_suffix(".o"))
