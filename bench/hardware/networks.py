# mypy: no-warn-return-any
"""The race's models in PyTorch, with seeded weights that behave like trained ones."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torchvision
import transformers
from torch import nn

from bench.catalogue import GPT2_LAYERS, MODELS, Array, Feed
from bench.export import write_onnx
from bench.hardware.pytorch import set_up_torch, to_torch
from bench.networks import Network, classifier, seeded, text_decoder, text_encoder


def _transformer(kind: Any, options: dict[str, Any], **sizes: int) -> nn.Module:
    """Fresh biases and norms would hide a dropped term, and fresh attention is nearly uniform."""
    torch.manual_seed(0)
    config = kind.config_class(attn_implementation="sdpa", initializer_range=0.03, **sizes)
    model = kind(config, **options)
    for name, parameter in model.named_parameters():
        if parameter.dim() == 1:
            parameter.normal_(0.0 if name.endswith("bias") else 1.0, 0.05)
    return model


def _bert(**sizes: int) -> Network:
    model = _transformer(transformers.BertModel, {"add_pooling_layer": False}, **sizes)
    return text_encoder(model, {"last_hidden_state": {0: "batch", 1: "length"}})


def _convolutional(make: Callable[[], nn.Module]) -> Network:
    """Residual branches are damped, as in training. At full strength they amplify any rounding."""
    module = seeded(make)
    for block in module.modules():
        if hasattr(block, "downsample") or getattr(block, "use_res_connect", False):
            branch = (layer for name, layer in block.named_modules() if "downsample" not in name)
            *_, last = (layer for layer in branch if isinstance(layer, nn.BatchNorm2d))
            last.weight *= 0.25
    module(torch.randn(4, 3, 128, 128))  # It is still in training mode, and renews its statistics.
    return classifier(module)


_NETWORKS: dict[str, Callable[[], Network]] = {
    "minilm": lambda: _bert(hidden_size=384, num_hidden_layers=6, intermediate_size=1536),
    "bert": _bert,
    "resnet50": lambda: _convolutional(torchvision.models.resnet50),
    "resnet18": lambda: _convolutional(torchvision.models.resnet18),
    "mobilenetv2": lambda: _convolutional(torchvision.models.mobilenet_v2),
    "distilgpt2": lambda: text_decoder(
        _transformer(transformers.GPT2LMHeadModel, {}, n_layer=GPT2_LAYERS)
    ),
}


def _network(name: str) -> Network:
    set_up_torch()
    network = _NETWORKS[name]()
    network.module.eval()
    return network


def _moved(network: Network, device: str, dtype: Any) -> Callable[..., Any]:
    module = network.module.to(device, dtype, memory_format=torch.channels_last)

    def run(*inputs: Any) -> Any:
        result = module(*inputs)
        return result[0] if isinstance(result, tuple) else result

    return run


def on_device(name: str, device: str, dtype: Any) -> Callable[..., Any]:
    return _moved(_network(name), device, dtype)


def export(name: str, exporter: str, path: Path, device: str) -> Callable[[Feed], Array]:
    """Returns the network as a function of arrays, which computes in float32 on `device`."""
    network = _network(name)
    with warnings.catch_warnings(action="ignore"):
        write_onnx(network, MODELS[name].inputs(network.example_dims), exporter, path)
    run = _moved(network, device, torch.float32)
    return lambda feed: run(*to_torch(feed, device, torch.float32)).cpu().numpy()
