"""The disk cache is its user's alone, and one model cannot pass for another in it."""

import grp
import os
import pwd
import shutil
import stat
import tempfile
from pathlib import Path

import numpy as np
import pytest
import small_models as small
from capped import capped
from onnx import TensorProto, helper
from test_cache import answer, save_table
from test_session import failure

import anyshape

NOBODY = 65534
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def is_cached(model):
    try:
        anyshape.InferenceSession(model, allow_compile=False)
    except anyshape.Error as error:
        assert "compiling is not allowed" in str(error)
        return False
    return True


@pytest.fixture
def model(tmp_path):
    return small.save(small.perceptron(), tmp_path)


@pytest.mark.parametrize("umask", [0, 0o22, 0o277])
def test_all_that_it_makes_is_private(umask, command, tmp_path, monkeypatch):
    model, module = save_table(tmp_path / "model", 1), tmp_path / "m.anyshape"
    command("compile", model, "-o", module, "--target", "spirv", "--strip")
    monkeypatch.setenv("ANYSHAPE_CACHE_DIR", str(tmp_path / "new/cache"))
    before = os.umask(umask)
    try:
        command("run", model, "--dim=n=1", "--device=vulkan")
    finally:
        os.umask(before)
    command("run", module, "--dim=n=1")
    assert mode_of(tmp_path / "new") == mode_of(tmp_path / "new/cache") == 0o700
    files = list((tmp_path / "new/cache").iterdir())
    assert {".anyshape", ".links", ".copy", ".pipelines", ".finalized"} <= {f.suffix for f in files}
    assert {mode_of(file) for file in files} == {0o600}


@pytest.mark.parametrize("has_other_things", [False, True])
def test_a_folder_that_others_can_read_is_closed(has_other_things, model, cache):
    entry, other = cache / f"{'0' * 32}.anyshape", cache / "notes"
    cache.mkdir()
    cache.chmod(0o755)
    for path in [entry, other] if has_other_things else [entry]:
        path.write_text("weights")
        path.chmod(0o644)
    anyshape.InferenceSession(model)
    assert {mode_of(file) for file in cache.glob("*.anyshape")} == {0o600}
    assert mode_of(cache) == (0o755 if has_other_things else 0o700)
    assert not has_other_things or mode_of(other) == 0o644


def open_to_all(path):
    path.chmod(mode_of(path) | 0o2)


def open_to_a_group(path):
    groups = [NOBODY] if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not groups:
        pytest.skip("this user shares no group")
    os.chown(path, -1, min(groups))
    path.chmod(mode_of(path) | 0o20)


def give_away(path):
    os.lchown(path, NOBODY, -1)


UNSAFE = [open_to_all, open_to_a_group, pytest.param(give_away, marks=as_root)]


@pytest.mark.parametrize("change", UNSAFE)
@pytest.mark.parametrize("place", ["real/cache", "real", "links"])
def test_no_folder_is_used_that_another_user_could_have_written(
    place, change, model, command, tmp_path, monkeypatch
):
    (tmp_path / "real").mkdir()
    (tmp_path / "links").mkdir()
    (tmp_path / "links/link").symlink_to("../real")
    monkeypatch.setenv("ANYSHAPE_CACHE_DIR", str(tmp_path / "links/link/cache"))
    anyshape.InferenceSession(model)
    assert is_cached(model)
    before = set((tmp_path / "real/cache").iterdir())
    change(tmp_path / place)
    assert not is_cached(model)
    said = command("run", model, "--fix-dim=batch=1", "--device=vulkan").stderr
    assert said.count("warning") == 1 and f"'{tmp_path / place}'" in said
    assert set((tmp_path / "real/cache").iterdir()) == before


def test_a_sticky_folder_may_hold_the_cache_but_may_not_be_it(model, cache, tmp_path):
    tmp_path.chmod(0o1777)
    anyshape.InferenceSession(model)
    assert is_cached(model)
    cache.chmod(0o1777)
    assert not is_cached(model)


@as_root
def test_another_users_link_in_a_sticky_folder_is_not_followed(model, cache, tmp_path):
    tmp_path.chmod(0o1777)
    (tmp_path / "real").mkdir()
    cache.symlink_to("real")
    anyshape.InferenceSession(model)
    assert is_cached(model)
    give_away(cache)
    assert not is_cached(model)


def replace_by_a_link(path):
    path.symlink_to(path.rename(path.parent.parent / "elsewhere"))


@pytest.mark.parametrize("folder_mode", [0o700, 0o755])
@pytest.mark.parametrize("change", [*UNSAFE, replace_by_a_link])
@pytest.mark.parametrize("kind", ["anyshape", "finalized"])
def test_nor_is_any_such_entry(kind, change, folder_mode, model, cache):
    if kind == "finalized":
        anyshape.compile(model, model.with_suffix(".anyshape"), ["spirv"], strip=True)
        model = model.with_suffix(".anyshape")
    anyshape.InferenceSession(model)
    change(*cache.glob(f"*.{kind}"))
    cache.chmod(folder_mode)
    assert not is_cached(model)
    anyshape.InferenceSession(model)
    assert is_cached(model)


@as_root
@capped()
def test_roots_read_only_cache_serves_other_users(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        monkeypatch.setenv("ANYSHAPE_CACHE_DIR", str(folder / "cache"))
        model = save_table(folder / "model", 4)
        assert answer(model) == 4
        for path in [folder, *folder.rglob("*")]:
            path.chmod(0o555 if path.is_dir() else 0o444)
        assert answer(model, allow_compile=False) == 4  # Root's own use leaves it open.
        os.seteuid(NOBODY)
        try:
            assert answer(model, allow_compile=False) == 4
        finally:
            os.seteuid(0)


@as_root
@capped()
def test_a_users_personal_group_is_not_others(monkeypatch):
    user = pwd.getpwnam("daemon")
    assert grp.getgrgid(user.pw_gid).gr_name == user.pw_name
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        monkeypatch.setenv("ANYSHAPE_CACHE_DIR", str(folder / "cache"))
        model = small.save(small.perceptron(), folder)
        anyshape.InferenceSession(model)
        for path in [folder, *folder.rglob("*")]:
            os.chown(path, user.pw_uid, user.pw_gid)
            path.chmod(0o775 if path.is_dir() else 0o664)
        os.seteuid(user.pw_uid)
        try:
            assert is_cached(model)
        finally:
            os.seteuid(0)
        assert mode_of(folder / "cache") == 0o700


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
@pytest.mark.parametrize("way", ["onnx", "module", "file in memory"])
def test_weights_that_came_from_memory_are_never_stored(way, device, cache, tmp_path):
    weight = np.full((1 << 17, 4), 1234.5678, np.float32)
    model = small.lookup()
    model.graph.initializer[0].CopyFrom(small.numpy_helper.from_array(weight, "table"))
    source, options = model.SerializeToString(), {"device": device, "fix_dims": {"length": 1}}
    if way == "module":
        anyshape.compile(source, tmp_path / "m.anyshape", ["spirv"])
        source, options = (tmp_path / "m.anyshape").read_bytes(), options | {"trusted": True}
    with open(os.memfd_create("model"), "wb") as file:
        file.write(source)
        file.flush()
        given = f"/proc/self/fd/{file.fileno()}" if way == "file in memory" else source
        session = anyshape.InferenceSession(given, **options)
    np.testing.assert_array_equal(session.run(["rows"], {"ids": [7]})[0], weight[:1])
    del session
    assert not any(weight[0, 0].tobytes() in path.read_bytes() for path in cache.glob("*"))


def test_it_can_be_turned_off(command, cache, tmp_path, monkeypatch):
    model = save_table(tmp_path / "model", 1)
    assert answer(model) == 1
    monkeypatch.setenv("ANYSHAPE_NO_CACHE", "1")
    assert "compiling is not allowed" in failure(answer, model, allow_compile=False)
    shutil.rmtree(cache)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    (tmp_path / "temporary").mkdir()
    for device in ("cpu", "vulkan"):
        assert not command("run", model, "--dim=n=1", "--device", device).stderr
    assert not cache.exists() and not any((tmp_path / "temporary").iterdir())


def twins():
    """Two tables that differ at 1 and 17, and have the same XXH3 hash.

    XXH3 only adds up the words whose lower halves equal those of its published secret, so their
    upper halves can change places.
    """
    tables = np.zeros((2, 1024), np.int32)
    tables[:, [0, 16]] = 0x396CFEB8, 0x2C81017C
    tables[:, [1, 17]] = [[5, 7], [7, 5]]
    return tables


def looking_up(*tables, **weights):
    nodes = [helper.make_node("Gather", [name, "ids"], [f"{name} rows"]) for name in tables]
    inputs = [small.tensor(name, [1024], TensorProto.INT32) for name in {*tables} - {*weights}]
    inputs.append(small.tensor("ids", ["n"], TensorProto.INT64))
    outputs = [small.tensor(f"{name} rows", ["n"], TensorProto.INT32) for name in tables]
    return small.model_of(nodes, inputs, outputs, **weights)


@pytest.mark.parametrize("way", ["external data", "constant"])
def test_a_model_that_is_crafted_to_collide_has_its_own_key(way, tmp_path):
    for number, table in enumerate(twins()):
        folder = tmp_path / str(number)
        folder.mkdir()
        if way == "constant":
            path = small.save(looking_up("a"), folder)
            session = anyshape.InferenceSession(path, consts={"a": table})
        else:
            path = small.save(
                looking_up("a", a=table), folder, save_as_external_data=True, location="data"
            )
            session = anyshape.InferenceSession(path)
        assert session.run(None, {"ids": [1]}) == [table[1]]


def test_nor_does_one_part_of_a_module_take_the_place_of_another(tmp_path):
    a, b = twins()
    path = small.save(looking_up("a", "b", a=a, b=b), tmp_path)
    for _ in ("compiled", "cached"):
        assert anyshape.InferenceSession(path).run(None, {"ids": [1]}) == [5, 7]
