"""The wheels in dist/, and the last commit by its git URL, each in an empty environment.

Run by ./dev wheel, which also sets the variables that let the second build use ccache.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import small_models as small
from huggingface_hub import hf_hub_download
from programs import assert_runs_the_perceptron, output_of

pytestmark = pytest.mark.wheel

CHECKOUT = Path(__file__).parents[2]
TOOLS = CHECKOUT / "build/wheel-tools"

MINILM = """
import os, sys, numpy as np, anyshape
model, device, folder = sys.argv[1:]
session = anyshape.InferenceSession(model, device=device)
(states,) = session.run(["last_hidden_state"], dict(np.load(folder + "/feed.npz")))
np.save(folder + "/states.npy", states)
print(open("/proc/self/maps").read())
"""

REFUSAL = """
import sys, anyshape
try:
    anyshape.InferenceSession(sys.argv[1])
except anyshape.Error as error:
    print(error)
"""

NEIGHBOURS = """
import ctypes, importlib, os, sys
model, site, *order = sys.argv[1:]
sys.path.append(site)
import numpy as np
x = np.arange(72, dtype=np.float32).reshape(3, 24)

def use_anyshape(device):
    import anyshape
    assert anyshape.__file__.startswith(sys.prefix)
    return anyshape.InferenceSession(model, device=device).run(None, {"x": x})[0]

def use_onnxruntime():
    import onnxruntime
    return onnxruntime.InferenceSession(model).run(None, {"x": x})[0]

def use_plug_in():
    import anyshape, onnxruntime
    onnxruntime.register_execution_provider_library("anyshape", anyshape.provider_library())
    options = onnxruntime.SessionOptions()
    options.add_provider_for_devices(
        [device for device in onnxruntime.get_ep_devices() if device.ep_vendor == "Anyshape"], {})
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return onnxruntime.InferenceSession(model, options).run(None, {"x": x})[0]

def use_torch():
    import onnx, torch
    first, second = (onnx.numpy_helper.to_array(w) for w in onnx.load(model).graph.initializer)
    return ((torch.tensor(x) @ torch.tensor(first)).relu() @ torch.tensor(second)).numpy()

def use_llvm():
    llvm = ctypes.CDLL("libLLVM-19.so", os.RTLD_GLOBAL)
    llvm.LLVMInitializeX86TargetInfo()
    return use_anyshape("cpu")

uses = {
    "cpu": lambda: use_anyshape("cpu"), "vulkan": lambda: use_anyshape("vulkan"),
    "onnxruntime": use_onnxruntime, "torch": use_torch, "llvm": use_llvm, "plug-in": use_plug_in,
}
first, *others = (uses[name]() for name in order)
for other in others:
    np.testing.assert_allclose(other, first, rtol=1e-4, atol=1e-2)
"""


@pytest.fixture(autouse=True)
def nothing_of_the_checkout(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("ANYSHAPE_VULKAN_CHECK", raising=False)
    monkeypatch.chdir(tmp_path)


def wheel_of(tag):
    (path,) = (CHECKOUT / "dist").glob(f"anyshape-*-{tag}-manylinux_2_28_x86_64.whl")
    return path


def pip_install(folder, requirement, python=sys.executable, **variables):
    """Into a new environment in `folder`."""
    # pip clones into TMPDIR, and below its base ccache sees the same paths as in the checkout.
    environment = {**os.environ, "TMPDIR": folder, "CCACHE_BASEDIR": folder, **variables}
    environment.pop("PYTHONPATH", None)
    output_of(python, "-m", "venv", "--without-pip", folder / "venv")
    words = [python, "-m", "pip", "--python", folder / "venv/bin/python", "install"]
    return subprocess.run(
        [*words, "--no-cache-dir", "--no-compile", requirement],
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )


def git_url():
    return (
        f"git+{CHECKOUT.as_uri()}@{output_of('git', '-C', CHECKOUT, 'rev-parse', 'HEAD').strip()}"
    )


def environment_with(requirement, tmp_path_factory, python=sys.executable):
    folder = tmp_path_factory.mktemp("pip")
    result = pip_install(folder, requirement, python)
    assert result.returncode == 0, result.stdout + result.stderr
    yield folder / "venv"
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    yield from environment_with(wheel_of("cp311"), tmp_path_factory)


@pytest.fixture(scope="module")
def on_3_12(tmp_path_factory):
    yield from environment_with(wheel_of("abi3"), tmp_path_factory, TOOLS / "python3.12/bin/python")


@pytest.fixture(scope="module")
def on_3_14(tmp_path_factory):
    yield from environment_with(wheel_of("abi3"), tmp_path_factory, TOOLS / "python3.14/bin/python")


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    yield from environment_with(git_url(), tmp_path_factory)


@pytest.fixture(params=["from_wheel", "on_3_12", "on_3_14", "from_git"])
def venv(request):
    return request.getfixturevalue(request.param)


def package_in(venv):
    (folder,) = venv.glob("lib/python*/site-packages/anyshape")
    return folder


@pytest.mark.parametrize("tag", ["cp311", "abi3"])
def test_a_wheel_is_small_typed_and_licensed(tag):
    wheel = wheel_of(tag)
    assert wheel.stat().st_size < 50_000_000
    with zipfile.ZipFile(wheel) as archive:
        sizes = {entry.filename: entry.file_size for entry in archive.infolist()}
    assert sizes["anyshape/lib/libanyshape_runtime.so"] < 4_500_000  # With the C++ library and fmt.
    assert {"anyshape/py.typed", "anyshape/_native.pyi"} <= sizes.keys()

    texts = {Path(name).name for name, size in sizes.items() if "/licenses/" in name and size > 0}
    assert {"LICENSE", "NOTICE"} <= texts
    projects = re.findall(r"^  (\w[\w-]*) .*[A-Z]", (CHECKOUT / "NOTICE").read_text(), re.MULTILINE)
    assert len(projects) > 10
    for project in projects:
        name = project.lower().removesuffix("-headers")
        assert any(name in text for text in texts), f"no licence text for {project}"


def test_the_wheel_needs_only_the_base_system_and_exports_only_its_api(from_wheel):
    package = package_in(from_wheel)
    binaries = [*package.glob("lib/*.so"), *package.glob("_native*.so"), package / "bin/anyshape"]
    assert len(binaries) == 5
    glibc = {"libc", "libm", "libdl", "libpthread", "librt"}
    for binary in binaries:
        for name, path in re.findall(r"(\S+?)\.so\S* => (\S+)", output_of("ldd", binary)):
            is_ours = name.startswith("libanyshape") and path.startswith(str(from_wheel))
            assert name in glibc or is_ours, f"{binary} needs {path}"
    for library in package.glob("lib/*.so"):
        names = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", library).split()
        if "provider" in library.name:
            assert names == ["CreateEpFactories", "ReleaseEpFactory"]
        else:
            assert names and all(name.startswith("anyshape_") for name in names)


def prepare_minilm(folder):
    """Its path, and what it gives for the inputs that are now in `folder`."""
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ids = np.int64([[101, 2009, 28270, 2035, 2154, 1012, 102]])
    feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    np.savez(folder / "feed.npz", **feed)
    return model, onnxruntime.InferenceSession(model).run(["last_hidden_state"], feed)[0]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change the root")
def test_minilm_runs_in_a_root_with_glibc_2_28(on_3_12, tmp_path):
    root = tmp_path / "root"
    (libc,) = TOOLS.glob("toolchain/*/sysroot/lib64/libc-2.28.so")
    for source, name in [
        (libc.parent, "lib64"),
        (TOOLS / "python3.12", "python"),
        (on_3_12, "venv"),
    ]:
        shutil.copytree(source, root / name, symlinks=True)
    shutil.copy(TOOLS / "toolchain/lib/libstdc++.so.6", root / "lib64")  # For NumPy.
    for name in ("tmp", "dev"):
        (root / name).mkdir()
    model, expected = prepare_minilm(root)
    shutil.copy(model, root / "model.onnx")
    # There is no /proc, where the loader would find the folder of a program.
    variables = {
        "PYTHONPATH": "/venv/lib/python3.12/site-packages",
        "LD_LIBRARY_PATH": "/python/lib",
    }
    script = MINILM.replace('open("/proc/self/maps").read()', 'os.confstr("CS_GNU_LIBC_VERSION")')
    words = ["/python/bin/python3.12", "-c", script, "/model.onnx", "cpu", "/"]
    assert output_of(shutil.which("chroot"), root, *words, env=variables) == "glibc 2.28\n"
    np.testing.assert_allclose(np.load(root / "states.npy"), expected, atol=1e-4)
    shutil.rmtree(root)


def test_an_error_crosses_the_libraries(venv, tmp_path):
    model = small.save(small.parsed("g (float[2] x) => (float[2] y) { y = Divine(x) }"), tmp_path)
    assert "not supported: Divine" in output_of(venv / "bin/python", "-c", REFUSAL, model)
    result = subprocess.run([venv / "bin/anyshape", "run", model], capture_output=True, check=False)
    assert result.returncode == 1 and b"not supported: Divine" in result.stderr


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_minilm_runs(venv, device, tmp_path):
    model, expected = prepare_minilm(tmp_path)
    maps = output_of(venv / "bin/python", "-c", MINILM, model, device, tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / "states.npy"), expected, atol=1e-4)
    assert f"{package_in(venv)}/lib/libanyshape_compiler.so" in maps
    if device == "cpu":  # Mesa loads an LLVM of its own.
        assert "LLVM" not in maps
        again = output_of(venv / "bin/python", "-c", MINILM, model, device, tmp_path)
        assert "libanyshape_compiler" not in again


def test_the_command_compiles_for_every_architecture(venv, tmp_path):
    targets = ["x86-64-v2", "aarch64", "spirv", "sm_90", "gfx942"]
    command, module = venv / "bin/anyshape", tmp_path / "model.anyshape"
    model = small.save(small.perceptron(), tmp_path)
    output_of(command, "compile", model, "-o", module, *(f"--target={name}" for name in targets))
    described = output_of(command, "inspect", module)
    assert all(name in described for name in targets)


@pytest.mark.parametrize(
    "order", ["torch onnxruntime plug-in vulkan llvm", "cpu torch onnxruntime vulkan llvm"]
)
def test_the_wheel_shares_a_process_with_other_users_of_llvm(order, from_wheel, tmp_path):
    model = small.save(small.perceptron(), tmp_path)
    site = sysconfig.get_path("purelib")
    output_of(from_wheel / "bin/python", "-c", NEIGHBOURS, model, site, *order.split())


def test_a_cmake_project_builds_against_the_wheel(from_wheel, tmp_path):
    prefix = f"-DCMAKE_PREFIX_PATH={package_in(from_wheel)}"
    output_of("cmake", "-G", "Ninja", "-S", CHECKOUT / "examples", "-B", tmp_path, prefix)
    output_of("cmake", "--build", tmp_path)
    assert_runs_the_perceptron(
        tmp_path / "run_onnx", small.save(small.perceptron(), tmp_path), "cpu"
    )


def test_minilm_runs_as_the_docs_say(from_wheel):
    blocks = re.findall("```python\n(.*?)```", (CHECKOUT / "docs/installing.md").read_text(), re.S)
    exec(blocks[0])
    text = output_of(from_wheel / "bin/python", "-c", blocks[1] + "print(outputs[0].shape)")
    assert text.endswith("(1, 3, 384)\n")


def test_a_c_program_links_as_the_docs_say(from_wheel, tmp_path):
    page = (CHECKOUT / "docs/c.md").read_text()
    (tmp_path / "main.c").write_text(re.search("```c\n(.*?)```", page, re.DOTALL)[1])
    model = small.save(small.perceptron(), tmp_path)
    output_of(from_wheel / "bin/anyshape", "compile", model, "-o", "model.anyshape", "--strip")
    environment = os.environ | {"PATH": f"{from_wheel}/bin:{os.environ['PATH']}"}
    output_of("bash", "-ec", re.search("prefix=.*\ncc .*", page)[0], env=environment)
    assert output_of("./a.out").startswith("3 rows")


def test_without_llvm_pip_says_what_to_install(tmp_path):
    result = pip_install(tmp_path, git_url(), CMAKE_ARGS=f"-DANYSHAPE_LLVM_ROOT={tmp_path}/none")
    assert result.returncode != 0
    assert "apt-get install llvm-19-dev liblld-19-dev" in result.stdout + result.stderr
