"""A random operator without a seed never repeats itself, and one with a seed always does."""

import multiprocessing
import sys

import numpy as np
import pytest
import small_models as small
from capped import capped
from programs import output_of

import anyshape

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

FEED = {"x": np.full((2, 128), 0.5, np.float32)}
# The operator, its attributes and its inputs.
OPERATORS = [
    ("RandomUniform", "shape = [256]", ""),
    ("RandomNormal", "shape = [256]", ""),
    ("RandomUniformLike", "dtype = 1", "x"),
    ("RandomNormalLike", "dtype = 1", "x"),
    ("Bernoulli", "dtype = 1", "x"),
    ("Multinomial", "sample_size = 64", "x"),
    ("Dropout", "__note = 0", "x, half, yes"),
]


@pytest.fixture
def model(tmp_path):
    """Its outputs are those of each operator without a seed, and then those with one."""
    nodes = ["half = Constant<value = float {0.5}>()", "yes = Constant<value = bool {1}>()"]
    for is_seeded in (False, True):
        for name, attributes, inputs in OPERATORS:
            seed = f", seed = {7 if name == 'Dropout' else 7.0}" * is_seeded
            nodes.append(f"y{len(nodes) - 2} = {name}<{attributes}{seed}>({inputs})")
    outputs = ", ".join(f"y{position}" for position in range(2 * len(OPERATORS)))
    text = f"g (float[n, m] x) => ({outputs}) {{ {' '.join(nodes)} }}"
    return small.save(small.parsed(text), tmp_path)


def draw(session):
    return [output.tobytes().hex() for output in session.run(None, FEED)]


def assert_only_seeded_ones_repeat(draws):
    distinct = [len(set(outputs)) for outputs in zip(*draws, strict=True)]
    assert distinct == [len(draws)] * len(OPERATORS) + [1] * len(OPERATORS)


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_each_session_draws_its_own_from_the_cache_and_from_a_module_too(model, device):
    module = model.with_suffix(".anyshape")
    anyshape.compile(model, module, [anyshape.devices()[0].capabilities[0], "spirv"], strip=True)
    sessions = [anyshape.InferenceSession(model, device=device)] + [
        anyshape.InferenceSession(path, device=device, allow_compile=False)
        for path in (model, module, module)
    ]
    assert_only_seeded_ones_repeat([draw(session) for session in sessions])


def test_each_process_draws_its_own(model):
    script = """if True:
        import sys, anyshape, numpy
        feed = {"x": numpy.full((2, 128), 0.5, numpy.float32)}
        print(*(y.tobytes().hex() for y in anyshape.InferenceSession(sys.argv[1]).run(None, feed)))
    """
    assert_only_seeded_ones_repeat(
        [output_of(sys.executable, "-c", script, model).split() for _ in range(3)]
    )


@capped()
def test_each_forked_child_draws_its_own(model):
    session, context = anyshape.InferenceSession(model), multiprocessing.get_context("fork")
    draw(session)
    draws = context.SimpleQueue()
    for _ in range(2):
        context.Process(target=lambda: draws.put(draw(session))).start()
    assert_only_seeded_ones_repeat([draws.get(), draws.get(), draw(session)])


def test_nodes_of_one_name_or_position_differ_and_so_do_the_iterations_of_a_loop():
    model = small.parsed("""g (bool flag, int64 count) => (a, b, c, d, rows) {
        a = RandomUniform<shape = [64]>()
        b = If(flag) <
            then_branch = yes () => (y) { y = RandomUniform<shape = [64]>() },
            else_branch = no () => (y) { y = RandomNormal<shape = [64]>() }
        >
        [twin] c = RandomUniform<shape = [64]>()
        [twin] d = RandomUniform<shape = [64]>()
        rows = Loop(count, "") <
            body = iteration (int64 i, bool going) => (bool more, row) {
                row = RandomUniform<shape = [64]>()
                more = Identity(going)
            }
        >
    }""")
    session = anyshape.InferenceSession(model.SerializeToString())
    *single, rows = session.run(None, {"flag": True, "count": 3})
    assert len({it.tobytes() for it in [*single, *rows]}) == 7


def test_verify_gives_the_model_and_the_evaluator_the_same_numbers(model, command):
    assert "all outputs agree" in command("verify", model).stdout
