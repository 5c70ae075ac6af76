"""What a language model's folder says beside its graph."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anyshape._error import Error

#: Where exporters put a decoder, the likeliest first.
_USUAL_NAMES = ("model.onnx", "decoder_model_merged.onnx", "onnx/model.onnx")


def _read(path: Path) -> dict[str, Any]:
    """A file of settings, which may be absent."""
    try:
        settings = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise Error("invalid_model", f"cannot read '{path}': {error}") from None
    if not isinstance(settings, dict):
        raise Error("invalid_model", f"'{path}' does not hold a JSON object")
    return settings


def _setting(path: Path, *keys: str) -> Any:
    """The value under `keys`, each within the one before; or None."""
    value: Any = _read(path)
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _numbers(path: Path, *keys: str) -> list[int]:
    """A setting that is a whole number or a list of them."""
    value = _setting(path, *keys)
    numbers = [] if value is None else value if isinstance(value, list) else [value]
    if not all(isinstance(number, int) and 0 <= number < 2**63 for number in numbers):
        raise Error("invalid_model", f"'{path}' has {value!r} for its {keys[-1]}")
    return numbers


def _find_model(folder: Path) -> Path:
    named = _setting(folder / "genai_config.json", "model", "decoder", "filename")
    for name in (Path(str(named)).name, *_USUAL_NAMES) if named else _USUAL_NAMES:
        if (folder / name).is_file():
            return folder / name
    patterns = ("*.onnx", "*.anyshape", "onnx/*.onnx")
    found = sorted(path for pattern in patterns for path in folder.glob(pattern))
    if len(found) == 1:
        return found[0]
    if not found:
        raise Error("invalid_model", f"the folder '{folder}' has no .onnx or .anyshape file")
    names = ", ".join(str(path.relative_to(folder)) for path in found)
    raise Error("invalid_input", f"the folder '{folder}' has several models; give one of {names}")


@dataclass(frozen=True)
class ModelFolder:
    model: Path
    context_length: int | None
    stop_tokens: tuple[int, ...]

    @staticmethod
    def read(path: Path) -> "ModelFolder":
        """From the folder, or from a model in it."""
        model = _find_model(path) if path.is_dir() else path
        # Repositories on the Hugging Face hub keep their models one level down.
        is_nested = model.parent.name == "onnx" and not any(model.parent.glob("*config.json"))
        folder = model.parent.parent if is_nested else model.parent
        genai, config = folder / "genai_config.json", folder / "config.json"
        lengths = (
            _numbers(genai, "model", "context_length")
            or _numbers(config, "max_position_embeddings")
            or _numbers(config, "n_positions")
        )
        ends = (
            _numbers(genai, "model", "eos_token_id")
            or _numbers(folder / "generation_config.json", "eos_token_id")
            or _numbers(config, "eos_token_id")
        )
        return ModelFolder(model, min(lengths, default=None), tuple(ends))
