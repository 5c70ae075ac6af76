"""No test or benchmark lets ONNX Runtime or OpenVINO report its use."""

import os
import sys
from pathlib import Path

import pytest
from programs import output_of

ROOT = Path(__file__).parents[3]
SWITCHES = {"onnxruntime": "ORT_DISABLE_TELEMETRY", "openvino": "OPENVINO_TELEMETRY_OPTOUT"}

# Ends as the peer is about to be imported, so that a missing switch reports nothing either.
WATCHER = """if True:
    import os, sys
    peer, switch, statement = sys.argv[1:]
    class Finder:
        def find_spec(self, name, *_):
            if name == peer:
                print(os.environ.get(switch), flush=True)
                os._exit(0)
    sys.meta_path.insert(0, Finder())
    sys.path += ["tests/python", "tests/python/operators"]
    exec(statement)
"""


def test_the_tests_and_what_they_start_have_the_switches():
    assert [os.environ.get(switch) for switch in SWITCHES.values()] == ["1", "1"]


@pytest.mark.parametrize(
    ("peer", "statement"),
    [
        ("onnxruntime", "import soak"),
        ("onnxruntime", "import onnx_models"),
        ("onnxruntime", "import random_graphs"),
        ("onnxruntime", "import bench.hardware.chains as it; it.Chain((8,)).write(None, None)"),
        ("onnxruntime", "import bench.engines as it; it.OnnxRuntime(1)"),
        ("openvino", "import bench.engines as it; it.OpenVino(1)"),
    ],
)
def test_a_script_sets_the_switch_before_it_imports_a_peer(peer, statement):
    bare = {name: value for name, value in os.environ.items() if name not in SWITCHES.values()}
    words = [sys.executable, "-c", WATCHER, peer, SWITCHES[peer], statement]
    assert output_of(*words, env=bare, cwd=ROOT) == "1\n"
