"""SmolLM2 as onnxruntime-genai's builder exports it."""

import codecs
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))

pytestmark = pytest.mark.models


def test_float32_gives_the_greedy_tokens_of_onnx_runtime():
    from bench.generation.accuracy import greedy_tokens

    ours, theirs = greedy_tokens(200)
    assert ours == theirs and len(set(ours)) > 30


def test_int4_has_the_perplexity_of_onnx_runtime():
    import this  # The Zen of Python, which is in the public domain.

    from bench.generation.accuracy import perplexities

    ours, theirs = perplexities(codecs.decode(this.s, "rot13"))
    assert ours == pytest.approx(theirs, rel=0.01)


def smol_lm():
    from bench.generation.models import DECODERS

    return DECODERS["smollm2"].onnx()


def test_the_example_answers_each_question():
    command = [sys.executable, ROOT / "examples/chat.py", smol_lm(), "--temperature", "0"]
    questions = "What is the capital of France?\nAnd of Italy?\n"
    printed = subprocess.check_output(command, input=questions, text=True)
    assert re.search("Paris.*> .*Rome", printed, re.S)


def test_the_chat_in_the_docs(tmp_path):
    code = re.search("```python\n(.*?)```", (ROOT / "docs/generation.md").read_text(), re.S)[1]
    assert len([line for line in code.splitlines() if line]) <= 10
    (tmp_path / "smollm2").symlink_to(smol_lm())
    questions = "What is the capital of France?\n\n"
    command = [sys.executable, "-c", code]
    assert "Paris" in subprocess.check_output(command, input=questions, text=True, cwd=tmp_path)
