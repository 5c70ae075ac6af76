"""Whole tasks on real weights come out as they do in ONNX Runtime.

The catalogue's files come from `python bench/models.py`. Speech comes from espeak-ng.
"""

import importlib.metadata
import io
import json
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import anyshape

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))

from task_exports import WHISPER, exported  # noqa: E402

from bench.catalogue import MODELS, relative_error  # noqa: E402

pytestmark = [pytest.mark.models, pytest.mark.parametrize("device", ["cpu", "vulkan"])]

SENTENCE = "Please close the door when you leave."


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ANYSHAPE_CACHE_DIR", str(tmp_path / "cache"))


def download(repository, file):
    from huggingface_hub import hf_hub_download

    return hf_hub_download(repository, file)


def tokenizer_of(repository):
    from tokenizers import Tokenizer

    return Tokenizer.from_file(download(repository, "tokenizer.json"))


def peer_of(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(path), options)


def espeak(*words):
    return subprocess.run(
        ["espeak-ng", "-v", "en-us", *words], capture_output=True, check=True
    ).stdout


def speech(rate):
    """The sentence, with half a second of silence on each side."""
    with wave.open(io.BytesIO(espeak("-s", "140", "--stdout", SENTENCE))) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), np.int16) / 32768
        count = len(samples) * rate // sound.getframerate()
    resampled = np.fft.irfft(np.fft.rfft(samples), count) * count / len(samples)
    return np.pad(resampled, rate // 2).astype(np.float32)


def greedy(session, prompt, most, heads, feed_for, device=None, end=None):
    """The tokens after `prompt`. On a `device` the cache grows in place; else it is arrays."""
    names = [port.name for port in session.get_inputs() if port.name.startswith("past.")]
    presents = [name.replace("past", "present") for name in names]
    shape = (len(names), 1, heads, len(prompt) + most, 64)
    room = anyshape.Tensor.empty(shape, device=device) if device else np.empty(shape, np.float32)
    pasts, tokens, start = list(room[:, :, :, :0]), list(prompt), 0
    while len(tokens) < len(prompt) + most and tokens[-1] != end:
        feed = {"input_ids": np.array([tokens[start:]]), **dict(zip(names, pasts, strict=True))}
        out = dict(zip(presents, room[:, :, :, : len(tokens)], strict=True))
        logits, *pasts = session.run(
            ["logits", *presents],
            feed | feed_for(start, len(tokens)),
            **({"out": out} if device else {}),
        )
        start = len(tokens)
        tokens.append(int(logits[0, -1].argmax()))
    return tokens[len(prompt) :]


@pytest.mark.parametrize("source", MODELS["distilgpt2-step"].sources)
def test_distilgpt2_generates_the_same_50_tokens(source, device):
    def feed_for(start, end):
        positions = np.arange(start, end)[None]
        return {"attention_mask": np.ones((1, end), np.int64), "position_ids": positions}

    path = MODELS["distilgpt2-step"].require(source)
    tokenizer = tokenizer_of("distilbert/distilgpt2")
    text = "Once upon a time, there was a"
    prompt = tokenizer.encode(text).ids
    session = anyshape.InferenceSession(path, device=device)
    ours = greedy(session, prompt, 50, 12, feed_for, device)
    print(repr(tokenizer.decode(ours)))
    assert ours == greedy(peer_of(path), prompt, 50, 12, feed_for)
    assert len(ours) == 50 and len(set(ours)) > 10

    plan = subprocess.check_output([sys.executable, "-m", "anyshape", "inspect", path], text=True)
    assert plan.count("grows into") == 12

    assert list(anyshape.Generator(path, device=device).generate(prompt, max_tokens=50)) == ours


def test_whisper_gives_the_same_transcript(device):
    from transformers import WhisperFeatureExtractor

    features = WhisperFeatureExtractor()(speech(16000), sampling_rate=16000).input_features
    tokenizer = tokenizer_of(WHISPER)
    *prompt, end = (
        tokenizer.token_to_id(f"<|{word}|>")
        for word in ("startoftranscript", "en", "transcribe", "notimestamps", "endoftext")
    )
    paths = [
        MODELS["whisper-tiny"].require(),
        *map(exported, ["whisper-tiny-memory", "whisper-tiny-step"]),
    ]

    def transcribe(sessions, device=None):
        def run(session, feed):
            names = [port.name for port in session.get_outputs()]
            out = {"out": dict.fromkeys(names)} if device else {}
            return dict(zip(names, session.run(None, feed, **out), strict=True))

        encoder, projection, decoder = sessions
        (states,) = run(encoder, {"input_features": np.float32(features)}).values()
        memory = run(projection, {"states": states})
        return greedy(decoder, prompt, 20, 6, lambda *_: memory, device, end)

    ours = transcribe([anyshape.InferenceSession(path, device=device) for path in paths], device)
    print(repr(tokenizer.decode(ours)))
    assert ours == transcribe(map(peer_of, paths))
    assert tokenizer.decode(ours).strip() == SENTENCE


def test_a_piper_voice_gives_the_same_waveform(device):
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    path, settings = (download("rhasspy/piper-voices", voice + end) for end in ("", ".json"))
    numbers = json.loads(Path(settings).read_text())["phoneme_id_map"]
    session, peer = anyshape.InferenceSession(path, device=device), peer_of(path)
    for text in ("Hello there", "Yes"):
        phonemes = espeak("-q", "--ipa", text).decode().strip()
        # Every phoneme is followed by a pad.
        ids = [numbers[symbol][0] for symbol in "_".join(f"^{phonemes}.$")]
        feed = {
            "input": np.array([ids]),
            "input_lengths": np.array([len(ids)]),
            "scales": np.float32([0, 1, 0]),  # Of the noise, the length, and the lengths' noise.
        }
        (ours,), (theirs,) = session.run(None, feed), peer.run(None, feed)
        print(f"{ours.size} samples, {relative_error(ours, theirs):.1e}")
        assert theirs.size > 5000 and theirs.std() > 0.01
        assert relative_error(ours, theirs) < 1e-3


def test_silero_streams_the_same_probabilities(device):
    path = importlib.metadata.distribution("silero-vad").locate_file(
        "silero_vad/data/silero_vad.onnx"
    )

    def stream(session, rate, **options):
        window, context = rate * 32 // 1000, rate * 4 // 1000
        samples = np.pad(speech(rate), (context, 0))
        state, probabilities = np.zeros((2, 1, 128), np.float32), []
        for start in range(0, len(samples) - window - context, window):
            chunk = samples[None, start : start + context + window]
            feed = {"input": chunk, "state": state, "sr": np.array(rate)}
            probability, state = session.run(["output", "stateN"], feed, **options)
            probabilities.append(probability.item())
        return np.array(probabilities)

    session, peer = anyshape.InferenceSession(path, device=device), peer_of(path)
    # From the second chunk on, the state is read and overwritten where it lies.
    out = {"stateN": anyshape.Tensor.empty((2, 1, 128), device=device)}
    for rate in (16000, 8000):
        ours, theirs = stream(session, rate, out=out), stream(peer, rate)
        print(f"{len(ours)} chunks at {rate} Hz, {np.abs(ours - theirs).max():.1e}")
        assert theirs.min() < 0.1 and theirs.max() > 0.9
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_a_detector_finds_the_same_boxes(device):
    path = exported("faster-rcnn")
    session, peer = anyshape.InferenceSession(path, device=device), peer_of(path)
    for shape in ((3, 150, 200), (3, 131, 97)):
        feed = {"image": np.random.default_rng(shape).random(shape, np.float32)}
        (boxes, labels, scores), theirs = session.run(None, feed), peer.run(None, feed)
        assert len(theirs[0]) > 10
        np.testing.assert_array_equal(labels, theirs[1])
        print(f"{len(boxes)} boxes, {np.abs(boxes - theirs[0]).max():.1e} pixels")
        np.testing.assert_allclose(boxes, theirs[0], atol=0.02)
        np.testing.assert_allclose(scores, theirs[2], atol=1e-4)
