"""Execution providers, each of which is a name for a kind of device."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from anyshape import _native
from anyshape._devices import devices
from anyshape._error import Error
from anyshape._ort.options import refuse

Providers = Sequence[str | tuple[str, Mapping[str, Any]]]
ProviderOptions = Sequence[Mapping[str, Any]]

# The best first. onnxruntime has had two names for AMD's GPUs.
_KINDS = {
    "CUDAExecutionProvider": "cuda",
    "ROCMExecutionProvider": "hip",
    "MIGraphXExecutionProvider": "hip",
    "VulkanExecutionProvider": "vulkan",
    "CPUExecutionProvider": "cpu",
}

# The beginnings of the names of a GPU provider's options that only tune onnxruntime.
_TUNING = (
    "arena_extend_strategy",
    "cudnn_",
    "do_copy_in_default_stream",
    "enable_cuda_graph",
    "enable_hip_graph",
    "gpu_mem_limit",
    "migraphx_exhaustive_tune",
    "miopen_",
    "prefer_nhwc",
    "tunable_op_",
    "use_tf32",
)


@dataclass(frozen=True)
class Provider:
    name: str
    options: dict[str, str]
    device: str


def get_all_providers() -> list[str]:
    return list(_KINDS)


def get_available_providers() -> list[str]:
    """The best first: Vulkan comes after the CPU if its only devices are software."""
    found = {_kind_of(device.name) for device in devices()}
    fast = _kinds_in_hardware()
    names = [name for name, kind in _KINDS.items() if kind in found]
    return sorted(names, key=lambda name: _KINDS[name] not in fast)


def get_device() -> str:
    """Gives "GPU" if this machine has one, and else "CPU"."""
    return "CPU" if _kinds_in_hardware() == {"cpu"} else "GPU"


def provider_of(device: str) -> Provider:
    """For a device that does not exist, which opening will refuse, the name is empty."""
    name = next((name for name, kind in _KINDS.items() if kind == _kind_of(device)), "")
    _, _, index = device.partition(":")
    return Provider(name, {"device_id": index} if index else {}, device)


def choose(providers: Providers | None, options: ProviderOptions | None) -> Provider:
    """The first that is available, after a warning about those before it. By default, the CPU."""
    passed_over = []
    for name, settings in _pairs(providers or [], options) or [("CPUExecutionProvider", {})]:
        if reason := _why_unavailable(name):
            passed_over.append(f"'{name}' is not available: {reason}")
            continue
        if passed_over:
            warnings.warn(f"using '{name}', since {'; '.join(passed_over)}", stacklevel=3)
        texts = {str(key): str(value) for key, value in settings.items()}
        return Provider(name, texts, _device_of(name, texts))
    raise Error("device_unavailable", "; ".join(passed_over))


def _kind_of(device: str) -> str:
    return device.partition(":")[0]


def _kinds_in_hardware() -> set[str]:
    return {_kind_of(device.name) for device in devices() if device.kind != "software"}


def _pairs(
    providers: Providers, options: ProviderOptions | None
) -> list[tuple[str, Mapping[str, Any]]]:
    if isinstance(providers, str) or not isinstance(providers, Sequence):
        raise Error("invalid_input", f"providers must be a list, as [{providers!r}]")
    if options is None or not providers:
        options = [{}] * len(providers)
    elif len(options) != len(providers) or not all(isinstance(name, str) for name in providers):
        raise Error("invalid_input", "provider_options needs a name in providers for each item")
    pairs = []
    for provider, settings in zip(providers, options, strict=True):
        match (provider, settings) if isinstance(provider, str) else provider:
            case (str() as name, Mapping() as given):
                pairs.append((name, given))
            case _:
                raise Error("invalid_input", f"{provider!r} is no name with a dict of options")
    return pairs


def _why_unavailable(name: str) -> str | None:
    if name not in _KINDS:
        return f"Anyshape's providers are {', '.join(_KINDS)}"
    try:
        _native.require_device(_KINDS[name])
    except Error as error:
        if error.code != "device_unavailable":
            raise
        return str(error)
    return None


def _device_of(name: str, options: Mapping[str, str]) -> str:
    kind = _KINDS[name]
    if kind == "cpu":  # onnxruntime reads none of its options either.
        return kind
    for option in options:
        if option != "device_id" and not option.startswith(_TUNING):
            refuse(f"the option '{option}' of {name}")
    return f"{kind}:{options['device_id']}" if "device_id" in options else kind
