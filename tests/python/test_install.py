"""Projects outside the checkout build against what `cmake --install` gives."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import small_models as small
from programs import assert_runs_the_perceptron, output_of

import anyshape

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    """An installation, which has been moved since."""
    folder = tmp_path_factory.mktemp("installed")
    output_of("cmake", "--install", build_dir, "--prefix", folder / "first")
    yield (folder / "first").rename(folder / "second")
    shutil.rmtree(folder)


@pytest.fixture
def model(tmp_path):
    return small.save(small.perceptron(), tmp_path)


@pytest.fixture
def module(prefix, model):
    path = model.with_suffix(".anyshape")
    output_of(prefix / "bin/anyshape", "compile", model, "-o", path, "--strip")
    return path


def configure(source, build, *options):
    words = ["cmake", "-G", "Ninja", "-S", source, "-B", build, *options]
    return subprocess.run(words, capture_output=True, text=True, check=False)


def project(folder, *lines):
    """A CMake project in C alone."""
    start = ["cmake_minimum_required(VERSION 3.25)", "project(user LANGUAGES C)"]
    (folder / "CMakeLists.txt").write_text("\n".join([*start, *lines]))
    return folder


def pkg_config(prefix, *words):
    (folder,) = prefix.glob("**/pkgconfig")
    return output_of("pkg-config", *words, env={**os.environ, "PKG_CONFIG_PATH": folder}).split()


@pytest.mark.parametrize("linkage", ["shared", "static"])
def test_the_examples_build_with_find_package(linkage, prefix, model, module, cache, tmp_path):
    source, build = shutil.copytree(CHECKOUT / "examples", tmp_path / "source"), tmp_path / "build"
    flags = "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Wpedantic -Werror"
    result = configure(
        source, build, f"-DCMAKE_PREFIX_PATH={prefix}", f"-DLINKAGE={linkage}", flags
    )
    assert result.returncode == 0, result.stderr
    output_of("cmake", "--build", build)

    assert_runs_the_perceptron(build / "run_module", module)
    assert "LLVM" not in output_of("ldd", build / "run_module")
    for device in ("cpu", "vulkan"):
        assert_runs_the_perceptron(build / "run_onnx", model, device)
    assert any(cache.iterdir())
    for program in ("run_module", "run_onnx"):
        libraries = output_of("ldd", build / program)
        assert ("libanyshape_runtime.so.0 " in libraries) == (linkage == "shared")


def test_a_project_in_c_alone_links_the_static_runtime(prefix, module, tmp_path):
    source = project(
        tmp_path,
        "find_package(anyshape REQUIRED COMPONENTS static)",
        f"add_executable(program {CHECKOUT}/examples/run_module.c)",
        "target_link_libraries(program PRIVATE anyshape::runtime)",
    )
    assert configure(source, tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}").returncode == 0
    output_of("cmake", "--build", tmp_path / "build")
    assert_runs_the_perceptron(tmp_path / "build/program", module)


@pytest.mark.parametrize(
    ("wanted", "message"),
    [("99", "compatible"), ("COMPONENTS trainer", "lacks the component 'trainer'")],
)
def test_find_package_refuses_what_is_not_there(wanted, message, prefix, tmp_path):
    source = project(tmp_path, f"find_package(anyshape {wanted} REQUIRED)")
    result = configure(source, tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    assert result.returncode != 0 and message in result.stderr


@pytest.mark.parametrize("linkage", ["shared", "static"])
def test_the_examples_build_with_pkg_config(linkage, prefix, model, module, tmp_path):
    def build(compiler, source, package):
        if linkage == "shared":
            flags = pkg_config(prefix, "--cflags", "--libs", package)
            flags += [f"-Wl,-rpath,{pkg_config(prefix, '--variable=libdir', package)[0]}"]
        else:
            flags = pkg_config(prefix, "--static", "--cflags", "--libs", package)
            flags = [f"-l:lib{flag[2:]}.a" if "-lanyshape" in flag else flag for flag in flags]
        output_of(*compiler, CHECKOUT / "examples" / source, "-o", tmp_path / package, *flags)
        return tmp_path / package

    assert pkg_config(prefix, "--modversion", "anyshape") == [anyshape.__version__]
    assert_runs_the_perceptron(build(["cc"], "run_module.c", "anyshape"), module)
    program = build(["c++", "-std=c++20"], "run_onnx.cpp", "anyshape-compiler")
    assert_runs_the_perceptron(program, model, "cpu")


def test_the_stripped_runtime_is_under_two_megabytes(prefix, tmp_path):
    (library,) = prefix.glob("**/libanyshape_runtime.so")
    output_of("strip", library, "-o", tmp_path / "stripped.so")
    assert (tmp_path / "stripped.so").stat().st_size < 2_000_000


def test_without_llvm_the_error_says_what_to_install_and_the_runtime_configures(tmp_path):
    no_llvm = f"-DANYSHAPE_LLVM_ROOT={tmp_path}/none"
    result = configure(CHECKOUT, tmp_path, no_llvm)
    assert result.returncode != 0
    assert "apt-get install llvm-19-dev liblld-19-dev\n" in result.stderr

    assert configure(CHECKOUT, tmp_path, "-DANYSHAPE_BUILD_COMPILER=OFF").returncode == 0
    commands = output_of("ninja", "-C", tmp_path, "-t", "commands")
    assert "libanyshape_runtime.so" in commands
    assert "LLVM" not in commands and f"{tmp_path}/none" not in commands
