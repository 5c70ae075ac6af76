import subprocess
import sys

import pytest
import small_models as small

import anyshape


def files_in(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("*")}


def check_shapes(session, first=small.FIRST):
    for count in (1, 0, 2, 7, 64, 301):
        x = small.rows(count)
        small.assert_is_perceptron_of(x, *session.run(None, {"x": x}), first)


@pytest.mark.parametrize("strip", [False, True])
def test_a_module_runs_new_shapes_without_compiling(strip, tmp_path, cache):
    module = tmp_path / "model.anyshape"
    anyshape.compile(small.perceptron().SerializeToString(), module, strip=strip)
    check_shapes(anyshape.InferenceSession(module, allow_compile=False))
    check_shapes(anyshape.InferenceSession(module.read_bytes(), allow_compile=False, trusted=True))
    assert not cache.exists()


def test_each_level_that_this_cpu_runs_gives_the_same_answers(tmp_path):
    for target in anyshape.devices()[0].capabilities:
        module = tmp_path / f"{target}.anyshape"
        anyshape.compile(small.save(small.perceptron(), tmp_path), module, [target])
        check_shapes(anyshape.InferenceSession(module, allow_compile=False))


def test_a_new_shape_adds_nothing_to_the_cache(tmp_path, cache):
    path = small.save(small.perceptron(), tmp_path)
    with pytest.raises(anyshape.Error, match="anyshape compile"):
        anyshape.InferenceSession(path, allow_compile=False)
    session = anyshape.InferenceSession(path)
    before = files_in(cache)
    check_shapes(session)
    check_shapes(anyshape.InferenceSession(path, allow_compile=False))
    assert files_in(cache) == before
    assert len(list(cache.glob("*.anyshape"))) == 1


def test_a_warm_start_does_not_load_the_compiler(tmp_path, command):
    path = small.save(small.perceptron(), tmp_path)
    command("run", path, "--dim", "batch=1")
    script = f"""
import anyshape, numpy
anyshape.InferenceSession({str(path)!r}).run(None, {{"x": numpy.ones((3, 24), "f")}})
assert "libanyshape_compiler" not in open("/proc/self/maps").read()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_changed_external_weights_are_not_served_from_the_cache(tmp_path):
    for first in (small.FIRST, -small.FIRST):
        (tmp_path / "weights").unlink(missing_ok=True)
        path = small.save(
            small.perceptron(first), tmp_path, save_as_external_data=True, location="weights"
        )
        check_shapes(anyshape.InferenceSession(path), first)


def test_a_module_is_compiled_again_from_its_graph(tmp_path):
    module = tmp_path / "model.anyshape"
    foreign = "x86-64-v2" if "aarch64" in anyshape.devices()[0].capabilities else "aarch64"
    anyshape.compile(small.perceptron().SerializeToString(), module, [foreign])
    with pytest.raises(anyshape.Error, match=f"has code for {foreign}"):
        anyshape.InferenceSession(module, allow_compile=False)
    check_shapes(anyshape.InferenceSession(module))


def test_a_failed_compilation_leaves_no_file(tmp_path):
    with pytest.raises(anyshape.Error, match="sm_1") as caught:
        anyshape.compile(small.perceptron().SerializeToString(), tmp_path / "out", ["cpu", "sm_1"])
    assert caught.value.code == "unsupported"
    assert not files_in(tmp_path)
