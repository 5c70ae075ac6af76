"""The files that test_tasks.py needs beside the catalogue's, exported on first use and kept."""

import tempfile
import warnings
from pathlib import Path

from bench.catalogue import models_folder

WHISPER = "openai/whisper-tiny"
WHISPER_ENTRIES = [f"{layer}.{kind}" for layer in range(4) for kind in ("key", "value")]


def exported(name: str) -> Path:
    path = models_folder() / f"{name}.torchscript.onnx"
    if path.exists():
        return path
    import torch

    module, example, inputs, outputs = _NETWORKS[name]()
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder,
        torch.no_grad(),
        warnings.catch_warnings(action="ignore"),
    ):
        partial = Path(folder, path.name)
        torch.onnx.export(
            module.eval(),
            example,
            str(partial),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=inputs | outputs,
            opset_version=17,
            dynamo=False,
        )
        partial.replace(path)
    return path


def _whisper():
    import transformers

    return transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER)


def _whisper_memory():
    """From the encoder's states to the keys and values that each decoder layer attends to."""
    import torch

    from bench.networks import Adapter

    def project(layers, states):
        return tuple(
            projection(states).view(states.shape[0], -1, 6, 64).transpose(1, 2)
            for layer in layers
            for projection in (layer.encoder_attn.k_proj, layer.encoder_attn.v_proj)
        )

    outputs = {f"memory.{entry}": {0: "batch", 2: "frames"} for entry in WHISPER_ENTRIES}
    module = Adapter(_whisper().model.decoder.layers, project)
    return module, (torch.zeros(2, 9, 384),), {"states": {0: "batch", 1: "frames"}}, outputs


def _whisper_step():
    import torch
    import transformers

    from bench.networks import Adapter

    def filled(tensors):
        cache = transformers.DynamicCache()
        for keys, values in zip(tensors[::2], tensors[1::2], strict=True):
            layer = transformers.DynamicLayer()
            layer.lazy_initialization(keys, values)
            layer.keys, layer.values = keys, values
            cache.layers.append(layer)
        return cache

    def step(model, ids, *entries):
        past, memory = filled(entries[:8]), filled(entries[8:])
        # With the memory in the cache, the encoder's states only have to be there.
        states = model.model.decoder(
            input_ids=ids,
            encoder_hidden_states=torch.zeros(1, 1, 384),
            past_key_values=transformers.EncoderDecoderCache(past, memory),
        ).last_hidden_state
        present = (x for layer in past.layers for x in (layer.keys, layer.values))
        return model.proj_out(states), *present

    text = {0: "batch", 1: "length"}
    inputs = {"input_ids": text}
    inputs |= {f"past.{entry}": {0: "batch", 2: "past"} for entry in WHISPER_ENTRIES}
    inputs |= {f"memory.{entry}": {0: "batch", 2: "frames"} for entry in WHISPER_ENTRIES}
    outputs = {"logits": text}
    outputs |= {f"present.{entry}": {0: "batch", 2: "total"} for entry in WHISPER_ENTRIES}
    entries = (torch.zeros(2, 6, length, 64) for length in [5] * 8 + [9] * 8)
    example = (torch.zeros(2, 3, dtype=torch.int64), *entries)
    return Adapter(_whisper(), step), example, inputs, outputs


def _detector():
    """Faster R-CNN, with weights that spread its boxes and scores as trained ones would."""
    import torch
    import torchvision

    torch.manual_seed(0)
    module = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn(
        weights=None, weights_backbone=None, num_classes=5, min_size=160, max_size=256
    )
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.weight.data.uniform_(0.6, 1.2)
            layer.bias.data.normal_(0.3, 0.3)
            layer.momentum = 1.0
    with torch.no_grad():
        module.backbone.train()(4 * torch.rand(4, 3, 160, 192) - 2)
        module.rpn.head.cls_logits.weight.mul_(10)
        module.roi_heads.box_predictor.cls_score.weight.mul_(10)
    found = {name: {0: "found"} for name in ("boxes", "labels", "scores")}
    return module, ([torch.rand(3, 150, 200)],), {"image": {1: "height", 2: "width"}}, found


_NETWORKS = {
    "whisper-tiny-memory": _whisper_memory,
    "whisper-tiny-step": _whisper_step,
    "faster-rcnn": _detector,
}
