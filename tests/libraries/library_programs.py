"""library_programs.py ENGINE PROGRAM FOLDER: runs a program that is written for onnxruntime.

It leaves its answers in FOLDER/ENGINE.npz. The first engine to run also exports the model there.
"""

import shutil
import sys
from pathlib import Path

import numpy as np

MINILM = "Xenova/all-MiniLM-L6-v2"
TEXTS = ["A cat sleeps.", "The train to the coast leaves at nine, and it is seldom late.", "Ja"]


def download(repository, file):
    from huggingface_hub import hf_hub_download

    return hf_hub_download(repository, file)


def exported(loader, repository, folder):
    if not (folder / "model").exists():
        loader.from_pretrained(repository, export=True).save_pretrained(folder / "model")
    return loader.from_pretrained(folder / "model")


def sentence_transformers(folder):
    from sentence_transformers import SentenceTransformer

    if not (folder / "model").exists():
        model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", backend="onnx")
        model.save_pretrained(str(folder / "model"))
    model = SentenceTransformer(str(folder / "model"), backend="onnx")
    return [model.encode(TEXTS), model.encode(TEXTS[0])]


def optimum_t5(folder):
    from optimum.onnxruntime import ORTModelForSeq2SeqLM
    from transformers import AutoTokenizer

    model = exported(ORTModelForSeq2SeqLM, "google-t5/t5-small", folder)
    tokenizer = AutoTokenizer.from_pretrained("google-t5/t5-small")
    prompts = [f"translate English to German: {text}" for text in TEXTS[:2]]
    tokens = tokenizer(prompts, return_tensors="pt", padding=True)
    results = [model.generate(**tokens, max_new_tokens=30, num_beams=n) for n in (1, 3)]
    print(tokenizer.batch_decode(results[0], skip_special_tokens=True))
    return results


def optimum_whisper(folder):
    import io
    import subprocess
    import wave

    from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
    from scipy.signal import resample_poly
    from transformers import AutoProcessor

    speech = subprocess.check_output(
        ["espeak-ng", "-v", "en-us", "-s", "140", "--stdout", TEXTS[1]]
    )
    with wave.open(io.BytesIO(speech)) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), np.int16) / 32768
        samples = resample_poly(samples, 16000, sound.getframerate())
    model = exported(ORTModelForSpeechSeq2Seq, "openai/whisper-tiny", folder)
    processor = AutoProcessor.from_pretrained("openai/whisper-tiny")
    features = processor(samples, sampling_rate=16000, return_tensors="pt").input_features
    tokens = model.generate(features, max_new_tokens=40, language="en")
    print(processor.batch_decode(tokens, skip_special_tokens=True))
    return [tokens]


def fastembed(folder):
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model(
        MINILM, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=MINILM), dim=384
    )
    for file in (
        "config.json",
        "tokenizer_config.json",
        "special_tokens_map.json",
        "tokenizer.json",
    ):
        download(MINILM, file)
    snapshot = Path(download(MINILM, "onnx/model.onnx")).parents[1]
    return list(TextEmbedding(MINILM, specific_model_path=str(snapshot)).embed(TEXTS))


def chromadb(folder):
    import chromadb
    from chromadb.utils.embedding_functions import ONNXMiniLM_L6_V2

    # It would fetch an archive of these files from a server of its own.
    ONNXMiniLM_L6_V2.DOWNLOAD_PATH = folder
    (folder / "onnx").mkdir(exist_ok=True)
    files = "config.json special_tokens_map.json tokenizer_config.json tokenizer.json vocab.txt"
    for file in [*files.split(), "onnx/model.onnx"]:
        shutil.copyfile(download(MINILM, file), folder / "onnx" / Path(file).name)
    client = chromadb.Client(chromadb.Settings(anonymized_telemetry=False))
    collection = client.create_collection("texts", embedding_function=ONNXMiniLM_L6_V2())
    collection.add(ids=["cat", "train", "yes"], documents=TEXTS)
    found = collection.query(query_texts=["railway"], include=["distances", "embeddings"])
    return [found["ids"], found["distances"], found["embeddings"]]


def rapidocr(folder):
    from PIL import Image, ImageDraw, ImageFont
    from rapidocr_onnxruntime import RapidOCR

    page = Image.new("RGB", (900, 260), "white")
    for line, text in enumerate(TEXTS[:2]):
        ImageDraw.Draw(page).text((20, 40 + 100 * line), text, "black", ImageFont.load_default(28))
    boxes, texts, scores = zip(*RapidOCR()(np.array(page))[0], strict=True)
    print(texts)
    return [boxes, texts, scores]


def ultralytics(folder):
    import torch
    from PIL import Image
    from ultralytics import ASSETS, YOLO, settings

    settings.update(sync=False)
    path = folder / "yolo11n.onnx"
    if not path.exists():
        torch.manual_seed(0)
        image = Image.open(ASSETS / "bus.jpg").resize((256, 320))
        pixels = torch.tensor(np.array(image)).permute(2, 0, 1)[None] / 255
        model = YOLO("yolo11n.yaml")
        # Without statistics of real activations, every anchor would get the same score.
        for layer in model.model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1
        model.model.train()(pixels)
        for head in model.model.model[-1].cv3:
            head[-1].weight.data *= 0.05  # Else many scores would tie at 1.
            head[-1].bias.data.zero_()
        model.save(path.with_suffix(".pt"))
        YOLO(path.with_suffix(".pt")).export(format="onnx", dynamic=True, simplify=False)
    model = YOLO(path, task="detect")
    return [model(ASSETS / "bus.jpg", imgsz=size, max_det=5)[0].boxes.data for size in (320, 416)]


def main(engine, program, folder):
    if engine == "anyshape":
        import anyshape

        anyshape.replace_onnxruntime()
    answers = globals()[program](Path(folder))
    assert sys.modules["onnxruntime"].InferenceSession.__module__.startswith(engine)
    np.savez(Path(folder, engine), *map(np.asarray, answers))


if __name__ == "__main__":
    main(*sys.argv[1:])
