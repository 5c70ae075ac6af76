"""Libraries that are written for onnxruntime give the same answers on Anyshape."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.libraries

PROGRAMS = (
    "sentence_transformers optimum_t5 optimum_whisper fastembed chromadb rapidocr ultralytics"
)


@pytest.mark.parametrize("program", PROGRAMS.split())
def test_a_library_gives_the_same_answers(program, tmp_path):
    script = Path(__file__).with_name("library_programs.py")
    for engine in ("onnxruntime", "anyshape"):
        subprocess.run(
            [sys.executable, script, engine, program, tmp_path], check=True, cwd=tmp_path
        )
    ours, theirs = np.load(tmp_path / "anyshape.npz"), np.load(tmp_path / "onnxruntime.npz")
    assert ours.files == theirs.files
    for name, wanted in theirs.items():
        assert wanted.size > 1
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(ours[name], wanted, rtol=1e-3, atol=1e-5, strict=True)
        else:
            np.testing.assert_array_equal(ours[name], wanted, strict=True)
