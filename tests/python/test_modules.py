"""Modules with several targets, finalising, and what is said of a file that cannot be used."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import small_models as small

import anyshape

FORMATS = Path(__file__).parents[1] / "formats"
KEPT = sorted(FORMATS.glob("version-?.anyshape"))
HOST = anyshape.devices()[0].capabilities[0]


@pytest.fixture
def model(tmp_path):
    return small.save(small.perceptron(), tmp_path)


def module_of(model, *targets, strip=True):
    path = model.with_suffix(".anyshape")
    anyshape.compile(model, path, targets, strip=strip)
    return path


def check(path, *counts, **options):
    session = anyshape.InferenceSession(path, **options)
    for count in counts:
        x = small.rows(count)
        small.assert_is_perceptron_of(x, *session.run(None, {"x": x}))


def failure_of(path, **options):
    with pytest.raises(anyshape.Error) as caught:
        anyshape.InferenceSession(path, trusted=isinstance(path, bytes), **options)
    return f"{caught.value.code}: {caught.value}"


def format_version(path):
    return int(re.search(rb'"format_version":(\d+)', path.read_bytes())[1])


def test_spirv_alone_runs_on_vulkan_and_on_the_cpu_which_finalises_it_once(tmp_path, cache):
    module = module_of(small.save(small.classifier(), tmp_path), "spirv")
    assert f"`anyshape finalize MODULE -o OUT --target {HOST}`" in failure_of(
        module, allow_compile=False
    )
    for device, allow_compile in [("vulkan", False), ("cpu", True), ("cpu", False)]:
        session = anyshape.InferenceSession(module, device=device, allow_compile=allow_compile)
        small.assert_classifies(lambda x, session=session: session.run(None, {"x": x})[0], 1, 5)
    assert len(list(cache.glob("*.finalized"))) == 1


def test_damaged_finalised_code_is_made_again(model, cache):
    module = module_of(model, "spirv")
    check(module, 3)
    (entry,) = cache.glob("*.finalized")
    entry.write_bytes(entry.read_bytes()[:-1])
    assert "compiling is not allowed" in failure_of(module, allow_compile=False)
    check(module, 0, 70)
    check(module, 3, allow_compile=False)


def test_the_cpu_prefers_its_own_schedules_unless_spirv_is_forced(command, model, monkeypatch):
    def shown(path):
        return json.loads(command("inspect", path, "--json").stdout)["target"]

    assert shown(module_of(model, "spirv", strip=False)) == HOST
    module = module_of(model, HOST, "spirv", strip=False)
    monkeypatch.setenv("ANYSHAPE_FORCE_SPIRV", "1")
    for path in (model, module):
        assert shown(path) == f"spirv-{HOST}"
        check(path, 1, 33)
        check(path, 2, allow_compile=False)


def test_finalised_code_takes_unaligned_inputs_and_reports_a_bad_index(monkeypatch):
    monkeypatch.setenv("ANYSHAPE_FORCE_SPIRV", "1")
    x = np.zeros(70 * 24 * 4 + 1, np.uint8)[1:].view(np.float32).reshape(70, 24)
    x[:] = small.rows(70)
    session = anyshape.InferenceSession(small.perceptron().SerializeToString())
    small.assert_is_perceptron_of(x, *session.run(None, {"x": x}))

    session = anyshape.InferenceSession(small.lookup().SerializeToString())
    with pytest.raises(anyshape.Error, match="index 31000 is outside its table of 10"):
        session.run(None, {"ids": np.int64([1, 31000])})
    np.testing.assert_array_equal(session.run(None, {"ids": np.int64([9])})[0], small.TABLE[[9]])


def test_all_targets_share_one_copy_of_the_weights(command, tmp_path):
    table = np.random.default_rng(0).standard_normal((24, 40_000), dtype=np.float32)
    nodes = [small.helper.make_node("MatMul", ["x", "w"], ["y"])]
    ports = [small.tensor("x", ["n", 24])], [small.tensor("y", ["n", 40_000])]
    model = small.save(small.model_of(nodes, *ports, w=table), tmp_path)
    module = module_of(model, "x86-64-v2", "spirv", "sm_80", strip=False)
    command("finalize", module, "-o", module, "--target", "gfx942", "--target", "aarch64")
    assert table.nbytes < module.stat().st_size < 1.1 * table.nbytes


def test_finalize_adds_code_that_needs_no_compiler(command, model, build_dir, tmp_path):
    portable, module = module_of(model, "spirv"), tmp_path / "finalized.anyshape"
    words = ["--target", "sm_90", "--target", "gfx942", "--target", HOST]
    targets = f" for spirv, sm_90, gfx942, spirv-{HOST}\n"
    assert command("finalize", portable, "-o", module, *words).stdout.endswith(targets)
    assert command("finalize", module, "-o", module, *words).stdout.endswith(targets)

    output = subprocess.check_output([build_dir / "tests/c/run_module", module, "3"], text=True)
    x = np.arange(3 * 24).reshape(3, 24) / 8
    small.assert_is_perceptron_of(x, np.float32(output.split()).reshape(3, 5))

    images = tmp_path / "images"
    command("inspect", module, "--extract", images)
    assert ".target sm_90" in (images / "sm_90.ptx").read_text()
    for name, machine in [("gfx942.hsaco", "AMD GPU"), (f"spirv-{HOST}.so", "(X86-64|AArch64)")]:
        header = subprocess.check_output(["readelf", "-h", images / name], text=True)
        assert re.search(f"Machine: .*{machine}", header)
    assert (images / "spirv.0.spv").read_bytes().startswith(b"\x03\x02\x23\x07")


def test_finalize_says_what_it_cannot_do(command, model, tmp_path):
    def refusal(source, target):
        words = ["finalize", source, "-o", tmp_path / "out", "--target", target]
        return command(*words, status=1).stderr

    assert "only a module can be finalised" in refusal(model, "sm_90")
    assert "but sm_90 is needed, and the module is stripped" in refusal(
        module_of(model, HOST), "sm_90"
    )
    for target in ("sm_50", "gfx9999", "tpu"):
        assert f"'{target}'" in refusal(module_of(model, "spirv"), target)
    assert not (tmp_path / "out").exists()


def test_each_way_in_which_a_module_is_unusable_has_its_own_error(model):
    module = module_of(model, HOST)
    whole, version = module.read_bytes(), format_version(module)
    damaged = "invalid_model: the module is damaged: "
    assert failure_of(whole[: len(whole) // 2]) == damaged + "it is cut short"
    altered = whole[:100] + bytes([whole[100] ^ 1]) + whole[101:]
    assert re.fullmatch(damaged + "the .* do not match their checksum", failure_of(altered))
    renamed = whole.replace(b'"batch"', b'"botch"')
    assert failure_of(renamed) == damaged + "its manifest does not match its checksum"
    newer = whole.replace(b'"format_version":%d' % version, b'"format_version":%d' % (version + 1))
    assert failure_of(newer).startswith(f"unsupported: the module has format version {version + 1}")
    assert failure_of(module, device="vulkan").startswith(
        f"unsupported: the module has code for {HOST}, but the device needs spirv"
    )


def test_a_module_of_each_format_version_is_kept(model):
    latest = format_version(module_of(model, HOST))
    assert sorted(map(format_version, KEPT)) == list(range(2, latest + 1))


@pytest.mark.parametrize("module", KEPT, ids=lambda path: path.stem)
def test_a_kept_module_still_runs_in_every_way(module, monkeypatch):
    for device in ("cpu", "vulkan"):
        check(module, 1, 33, device=device, allow_compile=False)
    check(module, 4, fix_dims={"batch": 4})
    monkeypatch.setenv("ANYSHAPE_FORCE_SPIRV", "1")
    check(module, 1, 33)


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_a_stripped_module_and_kernel_code_of_the_first_release_still_run(device):
    check(FORMATS / "version-2-stripped.anyshape", 1, 33, device=device)
    code = anyshape.rtc.Module((FORMATS / "version-2.kernels").read_bytes(), device)
    assert code.kernel_names == ["add", "total"]
    x = anyshape.Tensor(np.arange(100, dtype=np.float32), device)
    twice, total = (anyshape.Tensor.empty(shape, device=device) for shape in [(100,), ()])
    code.kernel("add").launch(x, x, twice)
    code.kernel("total").launch(twice, total)
    assert total.numpy() == 9900
