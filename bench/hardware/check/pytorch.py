"""The benchmark's architectures in PyTorch, with fresh weights, to be timed in eager mode."""

import importlib
from collections.abc import Callable
from typing import Any

_VISION = {"resnet18": "resnet18", "resnet50": "resnet50", "mobilenetv2": "mobilenet_v2"}
_MINILM = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
#: The class in transformers, and how its configuration differs from the default.
_TRANSFORMERS: dict[str, tuple[str, dict[str, Any]]] = {
    "minilm": ("BertModel", _MINILM),
    "bert": ("BertModel", {}),
    "distilgpt2": ("GPT2LMHeadModel", {"n_layer": 6, "use_cache": False}),
    "vit": ("ViTForImageClassification", {"num_labels": 1000}),
}
NETWORKS = {*_VISION, *_TRANSFORMERS}


class Unavailable(Exception):
    """PyTorch, or its GPU, is not there."""


def prepare(name: str, dims: list[int], precision: str, device: str) -> Callable[[], None]:
    """Returns a function that runs the network once, and waits for it."""
    try:
        torch = importlib.import_module("torch")
        if device != "cpu" and not torch.cuda.is_available():
            raise Unavailable(f"PyTorch {torch.__version__} finds no GPU")
        library = importlib.import_module("torchvision" if name in _VISION else "transformers")
    except ImportError as error:
        raise Unavailable(str(error)) from None
    torch.set_grad_enabled(False)
    # Both would otherwise round float32 operands to 10 bits.
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    dtype = {"fp32": torch.float32, "fp16": torch.float16}[precision]
    with torch.device(device):
        if name in _VISION:
            network = getattr(library.models, _VISION[name])()
        else:
            kind = getattr(library, _TRANSFORMERS[name][0])
            network = kind(kind.config_class(**_TRANSFORMERS[name][1]))
        network = network.eval().to(dtype)
        is_text = len(dims) == 2
        x = torch.randint(1000, dims) if is_text else torch.randn(dims[0], 3, *dims[1:]).to(dtype)

    def run() -> None:
        network(x)
        if device != "cpu":
            torch.cuda.synchronize()

    return run
