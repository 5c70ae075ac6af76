"""What the command shows a person, and what it gives a script."""

import json
import os
import pty
import re
import subprocess
import sys
import termios

import numpy as np
import onnx
import pytest
import small_models as small

import anyshape

COMMANDS = ["compile", "finalize", "run", "verify", "bench", "inspect", "devices", "cache"]
COLOUR = re.compile("\x1b\\[[0-9;]*m")
ERASE = "\x1b[K"


@pytest.fixture
def model(tmp_path):
    return small.save(small.perceptron(), tmp_path)


def read_terminal(descriptor):
    written = b""
    with open(descriptor, "rb", buffering=0) as terminal, pytest.raises(OSError):
        while True:  # Linux ends a terminal's text with an error.
            written += terminal.read(4096)
    return written.decode().replace("\r\n", "\n")


@pytest.fixture
def on_terminal(build_dir):
    """Runs `anyshape` on a terminal of 48 columns, and gives all that it wrote there."""

    def run(*words, stdout=None, **variables):
        ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, 48))
        process = subprocess.Popen(
            [build_dir / "bin/anyshape", *words],
            stdout=stdout or theirs,
            stderr=theirs,
            env=os.environ | {"TERM": "xterm", "NO_COLOR": ""} | variables,
        )
        os.close(theirs)
        with process:
            return read_terminal(ours)

    return run


def test_every_example_in_the_help_runs(command, build_dir, model, tmp_path, monkeypatch):
    monkeypatch.setenv("ANYSHAPE_PYTHON", sys.executable)
    x = small.rows(3)
    np.save(tmp_path / "x.npy", x)
    (tmp_path / "data").mkdir()
    for name, array in {
        "input": x,
        "output": np.maximum(x @ small.FIRST, 0) @ small.SECOND,
    }.items():
        onnx.save_tensor(onnx.numpy_helper.from_array(array), tmp_path / f"data/{name}_0.pb")
    environment = os.environ | {"PATH": f"{build_dir / 'bin'}:{os.environ['PATH']}"}

    assert re.findall(r"^  (\w+)   ", command("--help").stdout, re.M) == COMMANDS
    for words in [[], *([name] for name in COMMANDS)]:
        examples = re.findall(r"^  (anyshape .*)", command(*words, "--help").stdout, re.M)
        assert examples and all(
            line.startswith(" ".join(["anyshape", *words])) for line in examples
        )
        for line in examples:
            subprocess.run(line, shell=True, cwd=tmp_path, env=environment, check=True)


def test_wrong_usage_says_where_to_look(command):
    assert f"'sing' is not a command; the commands are {', '.join(COMMANDS)}" in (
        command("sing", status=2).stderr
    )
    assert "see `anyshape compile --help`" in command("compile", "m", status=2).stderr


def test_a_compilation_draws_a_bar_and_takes_it_away(on_terminal, model, tmp_path):
    module = tmp_path / "model.anyshape"
    *frames, rest = on_terminal("compile", model, "-o", module, "--target", "spirv").split(ERASE)
    assert re.fullmatch(f"wrote {module} .* for spirv\n", rest) and frames.pop() == "\r"
    assert all(re.fullmatch(r"\r\[[= ]{24}\] [ -~]{1,20}", frame) for frame in frames)
    assert "importing" in frames[0] and "generating code" in frames[-1]


def test_a_cached_model_draws_no_bar(on_terminal, model):
    assert ERASE in on_terminal("run", model, "--dim", "batch=1")
    assert ERASE not in on_terminal("run", model, "--dim", "batch=1")


def test_an_error_follows_the_bar_on_a_clean_line(on_terminal, model):
    text = on_terminal("run", model, NO_COLOR="1")
    assert text.split(f"\r{ERASE}")[-1] == "error: some sizes are open; give --dim batch=N\n"


def test_colour_is_only_for_a_terminal_that_wants_it(on_terminal, command, model, tmp_path):
    for words in (["verify", model], ["inspect", model], ["run", model]):
        assert COLOUR.search(on_terminal(*words))
        assert not COLOUR.search(on_terminal(*words, NO_COLOR="1"))
        assert "\x1b" not in on_terminal(*words, TERM="dumb")
        piped = command(*words, status=int(words[0] == "run"))
        assert "\x1b" not in piped.stdout + piped.stderr

    with open(tmp_path / "plan.txt", "w") as file:
        assert ERASE in on_terminal("inspect", model, stdout=file)
    assert (tmp_path / "plan.txt").read_text() == command("inspect", model).stdout


def test_a_full_standard_output_is_a_failure(build_dir, model):
    with open("/dev/full", "w") as full:
        words = [build_dir / "bin/anyshape", "inspect", model]
        result = subprocess.run(words, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (1, "error: cannot write to standard output\n")


def test_devices_as_json_are_those_of_python(command):
    listed = json.loads(command("devices", "--json").stdout)["devices"]
    assert [anyshape.devices()[0].memory] == [device["memory"] for device in listed[:1]]
    assert [(d["name"], d["kind"], d["description"], tuple(d["capabilities"])) for d in listed] == [
        (d.name, d.kind, d.description, d.capabilities) for d in anyshape.devices()
    ]


def test_compile_as_json_gives_the_targets(command, model, tmp_path):
    module = tmp_path / "model.anyshape"
    result = command("compile", model, "-o", module, "--target", "spirv", "--json")
    assert json.loads(result.stdout) == {
        "file": str(module),
        "bytes": module.stat().st_size,
        "targets": ["spirv"],
    }


def test_run_as_json_gives_each_output(command, tmp_path):
    model = small.save(small.difference(), tmp_path)
    np.save(tmp_path / "a.npy", np.float32([[np.inf, 2.5], [np.nan, 1e30]]))
    np.save(tmp_path / "b.npy", np.float32([[0, 4], [0, 0]]))
    inputs = [f"--input={name}={tmp_path / name}.npy" for name in "ab"]
    result = command("run", model, *inputs, "--output-dir", tmp_path, "--json")
    assert json.loads(result.stdout)["outputs"] == [
        {
            "name": "y",
            "type": "tensor(float)",
            "shape": [2, 2],
            "first_elements": [None, -1.5, None, 1e30],
            "file": str(tmp_path / "y.npy"),
        }
    ]


def test_verify_as_json_gives_each_trial_up_to_a_difference(command, tmp_path):
    model = small.save(small.difference(), tmp_path)
    for trial, expected in {"a": 0, "b": 1}.items():
        (tmp_path / "data" / trial).mkdir(parents=True)
        for name, value in {"input_0": 2, "input_1": 2, "output_0": expected}.items():
            np.save(tmp_path / "data" / trial / name, np.full((1, 2), value, np.float32))
    result = command("verify", model, "--data", tmp_path / "data", "--json", status=1)
    right, wrong = json.loads(result.stdout)["trials"]
    assert right == {
        "name": str(tmp_path / "data/a"),
        "oracle": "stored",
        "difference": None,
        "flipped_roundings": [],
    }
    assert wrong["difference"]["output"] == "y" and "2 of 2 elements" in wrong["difference"]["how"]


@pytest.mark.parametrize("name", ["run", "verify", "bench", "inspect"])
def test_a_failure_as_json_has_its_code(command, tmp_path, name):
    result = command(name, tmp_path / "absent.onnx", "--json", status=1)
    error = json.loads(result.stdout)["error"]
    assert error["code"] == "invalid_model" and result.stderr == f"error: {error['message']}\n"


SLOW_COMPILATION = """
import signal, sys, time, anyshape
if sys.argv[2] == "notebook":
    sys.stderr = type("OutStream", (), {
        "__module__": "ipykernel.iostream", "write": sys.stdout.write, "flush": sys.stdout.flush})()
# The compiler lets signal handlers run, so this draws it out.
pauses = iter([1.1])
signal.signal(signal.SIGALRM, lambda *_: time.sleep(next(pauses, 0)))
signal.setitimer(signal.ITIMER_REAL, 0.1)
anyshape.compile(sys.argv[1], sys.argv[1] + ".anyshape", ["cpu", "aarch64", "spirv", "sm_80"])
"""


@pytest.mark.parametrize("place", ["terminal", "notebook", "pipe"])
def test_python_shows_a_long_compilation_where_someone_watches(place, tmp_path):
    words = [
        sys.executable,
        "-c",
        SLOW_COMPILATION,
        small.save(small.classifier(), tmp_path),
        place,
    ]
    ours, theirs = pty.openpty()
    errors = theirs if place == "terminal" else subprocess.STDOUT
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=errors, env=environment) as process:
        os.close(theirs)
        text = read_terminal(ours) + process.stdout.read().decode()
    if place == "pipe":
        assert text == ""
    else:
        assert re.match(r"\r\[[= ]{24}\] \w+", text) and re.search(r"\r +\r$", text)
