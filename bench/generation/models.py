"""The decoders of the race, converted as each engine's users would. Files that exist are kept."""

import ctypes
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.catalogue import models_folder

SMOL_LM = "HuggingFaceTB/SmolLM2-135M-Instruct"
#: The sizes of Llama 3.2 1B.
SEEDED_SIZES = {
    "vocab_size": 128256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
    "tie_word_embeddings": True,
}


def _provide(name: str, write: Callable[[Path], None]) -> Path:
    """The file or folder that `write` makes, which appears complete or not at all."""
    path = models_folder() / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as staging:
            write(Path(staging, name))
            Path(staging, name).replace(path)
    return path


def save_seeded(config: object, folder: Path, dtype: str = "float32") -> None:
    """Saves a model of transformers, with the least tokeniser that the builder accepts."""
    import tokenizers
    import torch
    import transformers

    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).save_pretrained(folder)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "b": 1}, "a"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)


def build_onnx(source: Path, folder: Path, precision: str) -> None:
    """Runs onnxruntime-genai's builder."""
    with tempfile.TemporaryDirectory() as cache:
        options = ["-i", str(source), "-o", str(folder), "-c", cache, "-p", precision]
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-e", "cpu"]
        subprocess.run([*builder, *options], check=True, stdout=subprocess.DEVNULL)


def _write_gguf(source: Path, path: Path) -> None:
    """A Llama in float16, without its tokeniser."""
    import gguf
    from safetensors.torch import load_file

    config = json.loads((source / "config.json").read_bytes())
    heads = {"q": config["num_attention_heads"], "k": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads["q"])
    writer.add_head_count_kv(heads["k"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config.get("rope_parameters", config)["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in load_file(source / "model.safetensors").items():
        stored = weights.float() if weights.ndim == 1 else weights.half()
        # llama.cpp rotates neighbours, where transformers pairs the halves of a head.
        if rotated := re.search(r"\.([qk])_proj", name):
            halves = stored.reshape(heads[rotated[1]], 2, -1, stored.shape[1])
            stored = halves.swapaxes(1, 2).reshape(stored.shape)
        writer.add_tensor(str(names.get_name(name, try_suffixes=[".weight"])), stored.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _write_q4_0(source: Path, path: Path) -> None:
    import llama_cpp

    _write_gguf(source, whole := path.with_suffix(".f16"))
    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0
    if llama_cpp.llama_model_quantize(bytes(whole), bytes(path), ctypes.pointer(options)) != 0:
        raise RuntimeError(f"llama.cpp could not quantise {source}")


def _download_smol_lm() -> Path:
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(SMOL_LM, allow_patterns=["*.json", "*.safetensors", "*.txt"]))


def _seed_llama() -> Path:
    def write(folder: Path) -> None:
        import transformers

        # Such models are published in bfloat16.
        save_seeded(transformers.LlamaConfig(**SEEDED_SIZES), folder, "bfloat16")

    return _provide("llama-1b.torch", write)


@dataclass(frozen=True)
class Decoder:
    name: str
    #: Gives the folder in which transformers has it.
    source: Callable[[], Path]
    #: The lengths of the prompts in the race.
    contexts: tuple[int, ...]

    def onnx(self, precision: str = "int4") -> Path:
        """The builder's folder."""
        return _provide(
            f"{self.name}.{precision}", lambda folder: build_onnx(self.source(), folder, precision)
        )

    def gguf(self) -> Path:
        return _provide(f"{self.name}.q4_0.gguf", lambda path: _write_q4_0(self.source(), path))


DECODERS = {
    "smollm2": Decoder("smollm2", _download_smol_lm, (100, 1900, 8000)),
    "llama-1b": Decoder("llama-1b", _seed_llama, (100, 1900)),
}
