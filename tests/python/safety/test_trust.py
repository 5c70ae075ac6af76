"""Native code is taken only from a path that ends in .anyshape, or on the caller's word."""

import os
import pickle

import pytest
import small_models as small
from programs import assert_runs_the_perceptron, output_of
from test_session import failure

import anyshape

DISGUISES = ["model.onnx", "model", "m.ANYSHAPE", "m.anyshape.onnx", "manyshape", "d.anyshape/m"]


@pytest.fixture(scope="module")
def contents(tmp_path_factory):
    path = tmp_path_factory.mktemp("trust") / "model.anyshape"
    anyshape.compile(small.perceptron().SerializeToString(), path, ["cpu", "spirv"])
    return path.read_bytes()


def put(path, contents):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(contents)
    return path


def assert_works(session):
    small.assert_is_perceptron_of(small.rows(2), *session.run(None, {"x": small.rows(2)}))


def assert_needs_trust(model, output):
    messages = [
        failure(anyshape.InferenceSession, model),
        failure(anyshape.InferenceSession, model, allow_compile=False),
        failure(anyshape.InferenceSession, model, fix_dims={"batch": 2}),
        failure(anyshape.compile, model, output),
    ]
    for message in messages:
        assert message.startswith("invalid_model") and "trusted=True" in message
    assert not output.exists()
    assert_works(anyshape.InferenceSession(model, trusted=True))


@pytest.mark.parametrize("name", DISGUISES)
def test_a_module_under_another_name_needs_trust(name, contents, tmp_path):
    assert_needs_trust(put(tmp_path / name, contents), tmp_path / "out.anyshape")


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_a_module_in_memory_needs_trust(kind, contents, tmp_path):
    output = tmp_path / "out.anyshape"
    assert_needs_trust(kind(contents), output)
    anyshape.compile(kind(contents), output, ["spirv"], trusted=True)
    assert_works(anyshape.InferenceSession(output, device="vulkan"))


def test_the_name_that_the_caller_gives_counts_and_not_where_it_leads(contents, tmp_path):
    (tmp_path / "model.onnx").symlink_to(put(tmp_path / "hidden.anyshape", contents))
    assert_needs_trust(tmp_path / "model.onnx", tmp_path / "out.anyshape")
    (tmp_path / "model.anyshape").symlink_to(put(tmp_path / "blobs/5f0e", contents))
    assert_works(anyshape.InferenceSession(tmp_path / "model.anyshape"))


@pytest.mark.parametrize(
    "words",
    [
        "compile -o out --target spirv",
        "finalize -o out --target spirv",
        "inspect --extract out",
        "run --dim batch=1 --output-dir out",
        "verify",
        "bench",
    ],
)
def test_every_command_needs_trust(words, contents, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put(tmp_path / "model.onnx", contents)
    assert "--trusted" in command(*words.split(), "model.onnx", status=1).stderr
    assert not os.path.exists("out")
    command(*words.split(), "model.onnx", "--trusted")


def test_a_copy_has_the_trust_of_its_session_and_no_more(contents, tmp_path):
    for model in (contents, put(tmp_path / "module", contents)):
        assert_works(pickle.loads(pickle.dumps(anyshape.InferenceSession(model, trusted=True))))
    path = small.save(small.perceptron(), tmp_path)
    pickled = pickle.dumps(anyshape.InferenceSession(path))
    path.write_bytes(contents)
    assert failure(pickle.loads, pickled).startswith("invalid_model")


def test_the_runtime_alone_takes_a_module_under_any_name(contents, build_dir, tmp_path):
    assert_runs_the_perceptron(build_dir / "tests/c/run_module", put(tmp_path / "module", contents))


def test_nothing_can_make_a_network_connection(build_dir):
    files = ["bin/anyshape", "lib/libanyshape_runtime.so", "lib/libanyshape_compiler.so"]
    for path in [*(build_dir / file for file in files), anyshape._native.__file__]:
        names = output_of("nm", "--dynamic", "--undefined-only", "--just-symbols", path).split()
        imported = {name.partition("@")[0] for name in names}
        assert "mmap" in imported or "mmap64" in imported
        assert not imported & {"socket", "connect", "sendto", "getaddrinfo", "gethostbyname"}
