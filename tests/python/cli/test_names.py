"""Names from a model stay text. test_page.py follows them into the page."""

import json
import re
import subprocess
import unicodedata

import numpy as np
import odd_names
import pytest
import small_models as small
from onnx import TensorProto, helper

import anyshape

NAMES = list(odd_names.NAMES.values())
SIZES = [f"--dim={name}=2" for name in NAMES]


@pytest.fixture
def model(tmp_path):
    return odd_names.save(tmp_path)


def assert_is_printable(text):
    assert {letter for letter in text if unicodedata.category(letter) in ("Cc", "Cf", "Zl")} <= {
        "\n"
    }
    assert "\nerror: forged" not in text


@pytest.mark.parametrize("through_module", [False, True])
def test_python_feeds_the_names_that_it_lists(model, tmp_path, through_module):
    if through_module:
        anyshape.compile(model, tmp_path / "model.anyshape", strip=True)
        model = tmp_path / "model.anyshape"
    for _ in ("compiled", "cached"):
        session = anyshape.InferenceSession(model)
        assert [(port.name, port.shape) for port in session.get_inputs()] == [
            (name, [name]) for name in NAMES
        ]
        feed = {name: np.zeros(1 + i, np.float32) for i, name in enumerate(NAMES)}
        results = session.run([port.name for port in session.get_outputs()], feed)
        assert [y.tolist() for y in results] == [[i] * (1 + i) for i in range(len(NAMES))]

    with pytest.raises(anyshape.Error) as raised:
        session.run(None, {})
    assert "\x1b" not in str(raised.value) and str(raised.value).endswith(
        f"{NAMES[-1]}' are missing"
    )


def test_outputs_get_files_of_their_own_inside_the_folder(command, model, tmp_path):
    folder = tmp_path / "deep/outputs"
    result = command("run", model, *SIZES, "--output-dir", folder, "--json")
    assert result.stdout.isascii()
    files = [output["file"] for output in json.loads(result.stdout)["outputs"]]
    assert sorted(files) == sorted(str(path) for path in tmp_path.rglob("*.npy"))
    names = [file.removeprefix(f"{folder}/") for file in files]
    assert len({name.lower() for name in names}) == len(NAMES)
    assert names[:8] == [
        *("_.._.._escaped!.npy", "_etc_absolute!.npy", "_..!.npy", "_-rf!.npy"),
        *("a_b!.2.npy", "a_b!.npy", "A_B!.3.npy", "a_b!.4.npy"),
    ]
    assert_is_printable("".join(names))
    for position, file in enumerate(files):
        np.testing.assert_allclose(np.load(file), [position] * 2, atol=1)


def test_text_for_a_terminal_holds_no_controls(command, model):
    for name in ("run", "verify", "inspect"):
        text = command(name, model, *SIZES).stdout
        assert_is_printable(text)
        assert "名前 ñ 🙂" in text and "\\x1b[31m\\x0d\\nerror" in text
    (line,) = command("run", model, status=1).stderr.splitlines()
    assert_is_printable(line)
    assert line.endswith(f"--dim {NAMES[-1]}=N")


def test_json_and_the_manifest_keep_the_names_and_code_has_none(command, model, tmp_path):
    module, folder = tmp_path / "model.anyshape", tmp_path / "code"
    command("compile", model, "-o", module, "--target", "x86-64-v2", "--target", "sm_80")
    facts = json.loads(command("inspect", module, "--json", "--extract", folder).stdout)
    assert [port["name"] for port in facts["inputs"]] == NAMES
    nodes = [node for dispatch in facts["plan"] for node in dispatch["nodes"]]
    assert "node 'zero\\x00byte' (Add)" in nodes and max(map(len, nodes)) < 500

    contents = module.read_bytes()
    start = re.search(rb'\{"blobs":', contents).start()
    manifest, _ = json.JSONDecoder().raw_decode(contents[start:].decode(errors="surrogateescape"))
    assert [port["name"] for port in manifest["signature"]["inputs"]] == NAMES

    assert sorted(file.name for file in folder.iterdir()) == ["sm_80.ptx", "x86-64-v2.so"]
    symbols = subprocess.check_output(["nm", "-Dj", folder / "x86-64-v2.so"], text=True).split()
    assert symbols and all(re.fullmatch(r"kernel\d+", symbol) for symbol in symbols)
    assert all(b"escaped" not in file.read_bytes() for file in folder.iterdir())


def test_a_dump_of_the_ir_is_printable_and_reads_back(build_dir, model, tmp_path):
    tool = build_dir / "bin/anyshape-opt"
    dump = subprocess.check_output([tool, model]).decode()
    assert_is_printable(dump)
    (tmp_path / "dump.txt").write_text(dump)
    assert subprocess.check_output([tool, tmp_path / "dump.txt"]).decode() == dump


def test_a_message_names_a_node_whole(tmp_path):
    node = helper.make_node("Gather", ["table", "ids"], ["y"], name="a\0b\x1b[2J\n{}")
    ids, y = small.tensor("ids", [1], TensorProto.INT64), small.tensor("y", [1, 4])
    model = small.model_of([node], [ids], [y], table=small.TABLE)
    with pytest.raises(anyshape.Error) as raised:
        anyshape.InferenceSession(model.SerializeToString()).run(None, {"ids": np.int64([10])})
    assert str(raised.value).startswith("node 'a\\x00b\\x1b[2J\\n{}' (Gather): index 10 is outside")


def test_two_tensors_do_not_pass_for_a_sequence():
    nodes = [helper.make_node("Neg", ["x"], ["y"]), helper.make_node("Abs", ["x"], ["y#shapes"])]
    outputs = [small.tensor("y", [1]), small.tensor("y#shapes", [1])]
    model = small.model_of(nodes, [small.tensor("x", [1])], outputs)
    with pytest.raises(anyshape.Error, match="output 'y#shapes' has a name that is kept"):
        anyshape.InferenceSession(model.SerializeToString())
