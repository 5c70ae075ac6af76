"""Whole programs on real weights: the examples, and a library that was written for onnxruntime."""

import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))

from bench.catalogue import MODELS, relative_error  # noqa: E402

pytestmark = pytest.mark.models

PIPER = "import runpy; runpy.run_module('piper', run_name='__main__')"
# Then the real library is not even loaded.
ON_ANYSHAPE = """
import anyshape
anyshape.replace_onnxruntime()
{}
assert "onnxruntime" not in open("/proc/self/maps").read()
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ANYSHAPE_CACHE_DIR", str(tmp_path / "cache"))


def python(*words):
    return subprocess.check_output([sys.executable, *map(str, words)], text=True)


def test_piper_speaks_a_sentence(tmp_path):
    from huggingface_hub import hf_hub_download

    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice, _ = (hf_hub_download("rhasspy/piper-voices", file + end) for end in ("", ".json"))

    def speak(script, *options):
        path = tmp_path / "speech.wav"
        python("-c", script, "-m", voice, "-f", path, *options, "--", "Please close the door.")
        with wave.open(str(path)) as sound:
            samples = np.frombuffer(sound.readframes(sound.getnframes()), np.int16) / 32768
            assert 0.8 < len(samples) / sound.getframerate() < 4 and samples.std() > 0.05
        return samples

    # The engines draw different random numbers, so they agree only without noise.
    quiet = ["--noise-scale", 0, "--noise-w-scale", 0]
    ours, theirs = speak(ON_ANYSHAPE.format(PIPER), *quiet), speak(PIPER, *quiet)
    print(f"{len(ours)} samples, {relative_error(ours, theirs):.1e}")
    assert relative_error(ours, theirs) < 2e-3
    speak(ON_ANYSHAPE.format(PIPER))


def test_the_classifier_prints_what_it_does_on_onnxruntime(tmp_path):
    from PIL import Image

    picture = tmp_path / "picture.png"
    Image.effect_mandelbrot((300, 200), (-2, -1, 1, 1), 50).save(picture)
    words = [ROOT / "examples/classify_image.py", MODELS["resnet18"].require(), picture]
    on_onnxruntime = """
import runpy, sys, onnxruntime
sys.modules["anyshape"] = onnxruntime
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""
    ours, theirs = (
        np.loadtxt(printed.splitlines(), delimiter="\t", usecols=(1, 2))
        for printed in (python(*words), python("-c", on_onnxruntime, *words))
    )
    assert ours.shape == (3, 2) and ours[0, 0] > 0.01
    np.testing.assert_allclose(ours, theirs, atol=2e-4)


def test_the_search_ranks_sentences_by_their_meaning():
    printed = python(ROOT / "examples/rank_sentences.py", "How do I bake bread?")
    best, *others = printed.partition("sentence\n")[2].splitlines()
    assert "Let the dough rise" in best and len(others) == 7
