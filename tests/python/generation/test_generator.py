"""A Generator gives the tokens that ONNX Runtime gives when it runs the whole text each time."""

import itertools
import json

import numpy as np
import pytest
import small_models as small
import tiny_decoders as tiny
from programs import output_of
from tiny_decoders import CONTEXT, FORMS, VOCABULARY, Reference, prompt_of, save

import anyshape


@pytest.fixture
def generator(tmp_path):
    return anyshape.Generator(save(tiny.grouped(), tmp_path))


@pytest.fixture(scope="module")
def reference():
    return Reference(tiny.grouped())


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_decoder_alone_and_in_batches(form, device, tmp_path):
    make, make_plain = FORMS[form]
    generator = anyshape.Generator(save(make(), tmp_path), device=device)
    prompts = [prompt_of(length) for length in (9, 1, 40, 3)]
    wanted = [Reference(make_plain()).greedy(prompt, 12) for prompt in prompts]
    assert len({*itertools.chain(*wanted)}) > 8
    assert [list(generator.generate(prompt, max_tokens=12)) for prompt in prompts] == wanted
    assert generator.generate_batch(prompts, max_tokens=12) == wanted

    # Sequences end at different steps, and the next turn finds each in the cache.
    stop = [wanted[0][5], wanted[2][2]]
    cut = [list(itertools.takewhile(lambda token: token not in stop, it)) for it in wanted]
    assert generator.generate_batch(prompts, max_tokens=12, stop=stop) == cut
    longer = [prompt + tokens + [7, 8] for prompt, tokens in zip(prompts, cut, strict=True)][::-1]
    again = [Reference(make_plain()).greedy(prompt, 4) for prompt in longer]
    assert generator.generate_batch(longer, max_tokens=4) == again


@pytest.mark.parametrize("form", ["grouped", "masked window", "spelled out"])
def test_a_long_prompt_runs_in_chunks_and_the_cache_grows(form, tmp_path):
    model = FORMS[form][0]()
    generator = anyshape.Generator(save(model, tmp_path))
    for length, count in ((2, 300), (600, 5)):
        prompt = prompt_of(length)
        wanted = Reference(model).greedy(prompt, count)
        assert list(generator.generate(prompt, max_tokens=count)) == wanted


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_a_float16_decoder_takes_tokens_that_float32_nearly_would(device, reference, tmp_path):
    generator = anyshape.Generator(save(tiny.grouped(real=np.float16), tmp_path), device=device)
    tokens = prompt_of(20)
    for token in generator.generate(tokens.copy(), max_tokens=20):
        logits = reference.logits(tokens)
        assert logits[token] > logits.max() - 0.05
        tokens.append(token)
    assert len(tokens) == 40


def test_more_prompts_than_one_batch_holds_are_streamed(generator, reference):
    prompts = [prompt_of(length) for length in range(1, 41)]
    seen = [[] for _ in prompts]
    results = generator.generate_batch(
        prompts, max_tokens=3, on_token=lambda number, token: seen[number].append(token)
    )
    assert results == seen == [reference.greedy(prompt, 3) for prompt in prompts]


def test_a_common_prefix_is_not_run_again(generator, reference):
    first = prompt_of(30)
    answer = list(generator.generate(first, max_tokens=5))
    for prompt, reused in ((first + answer + [1], 34), ([*first[:12], 49], 12), (first[:12], 11)):
        assert list(generator.generate(prompt, max_tokens=5)) == reference.greedy(prompt, 5)
        assert generator.reused_tokens == reused
    prompts = [[*prompt_of(25), last, 0] for last in range(3)]
    wanted = [reference.greedy(prompt, 3) for prompt in prompts]
    assert generator.generate_batch(prompts, max_tokens=3) == wanted
    assert generator.reused_tokens == 50


def test_a_ring_gives_up_a_prefix_that_it_has_passed(tmp_path):
    make, make_plain = FORMS["ring for a window"]
    generator, first = anyshape.Generator(save(make(), tmp_path)), prompt_of(30)
    answer = list(generator.generate(first, max_tokens=5))
    for prompt, reused in ((first + answer + [1], 34), (first[:20], 0)):
        wanted = Reference(make_plain()).greedy(prompt, 5)
        assert list(generator.generate(prompt, max_tokens=5)) == wanted
        assert generator.reused_tokens == reused


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ([], {}, "the prompt is empty"),
        ([1] * CONTEXT, {}, f"{CONTEXT} tokens, .* the model's context of {CONTEXT}"),
        ([1, VOCABULARY], {}, "has the token 50, but the model's tokens are 0 to 49"),
        ([-1], {}, "has the token -1"),
        ("Hello", {}, "flat list of token ids, not str"),
        ([[1, 2]], {}, r"flat list of token ids, not an array of int64\[1, 2\]"),
        ([[1], [2, 3]], {}, "flat list of token ids"),
        ([1.5], {}, "flat list of token ids"),
        ([1], {"stop": 50}, "stop tokens has the token 50"),
        ([1], {"max_tokens": -1}, "max_tokens must be a whole number"),
        ([1], {"temperature": -1}, "temperature must be finite"),
        ([1], {"temperature": float("nan")}, "temperature must be finite"),
        ([1], {"top_p": 0}, "top_p must be above 0"),
    ],
)
def test_bad_input_is_refused_and_loses_nothing(prompt, options, message, generator, reference):
    stream = generator.generate([5, 6], max_tokens=6)
    tokens = [next(stream), next(stream)]
    with pytest.raises(anyshape.Error, match=message) as caught:
        generator.generate(prompt, **options)
    assert caught.value.code == "invalid_input"
    assert tokens + list(stream) == reference.greedy([5, 6], 6)


def test_a_sequence_ends_with_the_context(generator, tmp_path):
    assert generator.context_length == CONTEXT
    results = generator.generate_batch([prompt_of(CONTEXT - 3), prompt_of(CONTEXT - 7)])
    assert list(map(len, results)) == [3, 7]
    shorter = anyshape.Generator(tmp_path, context_length=10)
    assert len(list(shorter.generate([1, 2]))) == 8
    assert list(shorter.generate([1], max_tokens=0)) == []


def test_it_goes_on_after_the_model_itself_fails(tmp_path):
    generator = anyshape.Generator(save(tiny.spelled_out(), tmp_path))
    assert generator.context_length is None
    with pytest.raises(anyshape.Error, match=f"index {CONTEXT} is outside its table"):
        list(generator.generate(prompt_of(CONTEXT - 2)))
    prompt = prompt_of(CONTEXT - 2)[:50]
    wanted = Reference(tiny.spelled_out()).greedy(prompt, 4)
    assert list(generator.generate(prompt, max_tokens=4)) == wanted


def test_a_new_generation_ends_the_last(generator):
    stream = generator.generate([1])
    generator.generate([2])
    with pytest.raises(anyshape.Error, match="a later call"):
        next(stream)
    with pytest.raises(TypeError, match=r"'max_new_tokens'; the options are max_tokens"):
        generator.generate([1], max_new_tokens=3)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("genai_config.json", {"model": {"context_length": 90, "eos_token_id": [3, 4]}}),
        ("config.json", {"max_position_embeddings": 90, "eos_token_id": [3, 4]}),
        ("config.json", {"n_positions": 90, "eos_token_id": [3, 4]}),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_the_folder_gives_the_context_and_the_end_of_text(name, settings, encoding, tmp_path):
    (tmp_path / "onnx").mkdir()
    path = save(tiny.spelled_out(), tmp_path / "onnx")
    (tmp_path / name).write_text(json.dumps(settings), encoding)
    for given in (tmp_path, path):
        generator = anyshape.Generator(given)
        assert (generator.context_length, generator.stop_tokens) == (90, [3, 4])
    assert not {3, 4} & {*generator.generate([1])}


def test_what_is_no_decoder_is_named(tmp_path):
    with pytest.raises(anyshape.Error, match=r"has no \.onnx or \.anyshape file"):
        anyshape.Generator(tmp_path)
    with pytest.raises(anyshape.Error, match=r"not a decoder .* no input 'input_ids'"):
        anyshape.Generator(small.save(small.perceptron(), tmp_path))
    with pytest.raises(anyshape.Error, match="input 'kinds' is neither a cache"):
        anyshape.Generator(save(tiny.renamed(tiny.spelled_out(), position_ids="kinds"), tmp_path))
    (tmp_path / "config.json").write_text("{")
    with pytest.raises(anyshape.Error, match=r"cannot read '.*config\.json'"):
        anyshape.Generator(tmp_path)


@pytest.mark.parametrize("last_logits", [False, True])
def test_a_stripped_module_needs_no_compiler(last_logits, reference, tmp_path):
    module = tmp_path / "decoder.anyshape"
    target = anyshape.devices()[0].capabilities[:1]
    source = save(tiny.grouped(), tmp_path)
    anyshape.compile(source, module, target, strip=True, last_logits=last_logits)
    shape = anyshape.InferenceSession(module).get_outputs()[0].shape
    assert shape == ["b", 1 if last_logits else "new", VOCABULARY]
    generator = anyshape.Generator(module, allow_compile=False)
    assert generator.context_length == CONTEXT
    assert list(generator.generate([4, 5, 6], max_tokens=5)) == reference.greedy([4, 5, 6], 5)


def test_c_has_the_same_generator_without_the_compiler(build_dir, tmp_path):
    module, prompts = tmp_path / "decoder.anyshape", [[4, 5, 6], [7]]
    anyshape.compile(save(tiny.grouped(), tmp_path), module, anyshape.devices()[0].capabilities[:1])
    generator = anyshape.Generator(module, context_length=9)
    options = {"max_tokens": 7, "temperature": 3, "top_k": 20, "top_p": 0.95, "seed": 11}
    stop = generator.generate_batch(prompts, **options)[1][-1]
    wanted = []
    generator.generate_batch(prompts, stop=stop, on_token=lambda *it: wanted.append(it), **options)
    printed = output_of(build_dir / "tests/c/generate", module, str(stop))
    assert [tuple(map(int, line.split())) for line in printed.splitlines()] == wanted != []
