"""A Generator continues a text as transformers does, from what Optimum exports."""

import pytest

import anyshape

pytestmark = pytest.mark.libraries

SIZES = {"vocab_size": 256, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
GROUPED = {"intermediate_size": 128, "num_key_value_heads": 2, "head_dim": 16}
FAMILIES = {
    "GPT2": {},
    "OPT": {"ffn_dim": 128, "init_std": 0.3},
    "Llama": GROUPED,
    "Qwen3": GROUPED,
    "Mistral": {**GROUPED, "sliding_window": 8},
}


@pytest.mark.parametrize(
    ("family", "task"),
    [*((family, "text-generation-with-past") for family in FAMILIES), ("GPT2", "text-generation")],
)
def test_the_greedy_tokens_agree(family, task, tmp_path):
    import torch
    import transformers
    from optimum.exporters.onnx import onnx_export_from_model

    torch.manual_seed(0)
    settings = {**SIZES, **FAMILIES[family], "eos_token_id": 1, "initializer_range": 0.3}
    config = getattr(transformers, f"{family}Config")(**settings)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    prompts = [list(range(5, 20)), [7, 3]]
    wanted = []
    for prompt in prompts:
        tokens = list(prompt)
        for _ in range(12):
            tokens.append(int(model(torch.tensor([tokens])).logits[0, -1].argmax()))
        wanted.append(tokens[len(prompt) :])
    onnx_export_from_model(model, tmp_path / "exported", task=task, do_validation=False)
    generator = anyshape.Generator(tmp_path / "exported")
    assert generator.context_length == config.max_position_embeddings
    assert generator.stop_tokens == [1]
    assert [list(generator.generate(it, max_tokens=12, stop=[])) for it in prompts] == wanted
    assert generator.generate_batch(prompts, max_tokens=12, stop=[]) == wanted
