import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import small_models as small
from onnx import TensorProto, helper

import anyshape


def session_of(model, **options):
    return anyshape.InferenceSession(model.SerializeToString(), **options)


def failure(action, *arguments, **options):
    with pytest.raises(anyshape.Error) as caught:
        action(*arguments, **options)
    return f"{caught.value.code}: {caught.value}"


def ones(*shape):
    return np.ones(shape, np.float32)


def test_describes_the_model_as_onnx_runtime_does():
    session = session_of(small.difference())
    described = [(it.name, it.type, it.shape) for it in session.get_inputs()]
    assert described == [("a", "tensor(float)", ["batch", 2]), ("b", "tensor(float)", ["batch", 2])]
    assert session.get_outputs()[0].shape == [None, None]
    metadata = session.get_modelmeta()
    assert (metadata.producer_name, metadata.graph_name) == ("tests", "small")
    assert metadata.custom_metadata_map == {"purpose": "testing"}


def test_outputs_are_writable_and_outlive_later_runs_and_the_session():
    session = session_of(small.perceptron())
    inputs = [small.rows(count) for count in (5000, 0, 1, 5001)]
    outputs = [session.run(None, {"x": x})[0] for x in inputs]
    session.release_memory()
    del session
    for x, y in zip(inputs, outputs, strict=True):
        assert y.flags.writeable and y.flags.c_contiguous and y.dtype == np.float32
        small.assert_is_perceptron_of(x, y)


def test_returns_the_named_outputs_in_order():
    session = session_of(small.lookup())
    negated, rows = session.run(["/out/negated", "rows"], {"ids": np.array([3, -1])})
    np.testing.assert_array_equal(rows, small.TABLE[[3, -1]])
    np.testing.assert_array_equal(negated, -rows)
    assert "has no output 'other'" in failure(session.run, ["other"], {"ids": np.array([3])})


def unaligned(x):
    return np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


@pytest.mark.parametrize(
    "layout",
    [
        np.asfortranarray,
        unaligned,
        np.ndarray.tolist,
        lambda x: x[::-2],
        lambda x: np.broadcast_to(x[0, 0], x.shape),
        lambda x: x.astype(">f4"),
    ],
)
def test_takes_any_layout(layout):
    x = layout(small.rows(7))
    small.assert_is_perceptron_of(
        np.asarray(x), *session_of(small.perceptron()).run(None, {"x": x})
    )


@pytest.mark.parametrize("element", ["DOUBLE", "INT64", "INT32", "INT8", "UINT16"])
def test_takes_and_gives_scalars_of_each_type(element):
    code = getattr(TensorProto, element)
    dtype = helper.tensor_dtype_to_np_dtype(code)
    (y,) = session_of(small.difference([], [], code)).run(None, {"a": dtype.type(7), "b": 2})
    assert (y.shape, y.dtype, y) == ((), dtype, 5)


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({}, "input 'b' is missing"),
        ({"c": ones(1, 2)}, "the model has no input 'c'; its inputs are 'a', 'b'"),
        ({"b": np.ones((1, 2))}, "input 'b' has type double, but the model takes float"),
        ({"b": np.ones((1, 2), np.float16)}, "input 'b' has type float16"),
        ({"b": None}, "input 'b' has type object"),
        ({"b": [[1], [2, 3]]}, "input 'b' is not an array"),
        ({"b": ones(2)}, "input 'b' has rank 1"),
        ({"b": ones(2, 3)}, "input 'b' has size 3 on axis 1"),
        ({"b": ones(3, 2)}, "input 'b' has batch = 3, but 'a' has batch = 2"),
    ],
)
def test_a_wrong_input_is_named_and_the_next_run_works(feed, message):
    session = session_of(small.difference())
    assert f"invalid_input: {message}" in failure(session.run, None, {"a": ones(2, 2), **feed})
    assert not session.run(None, {"a": ones(4, 2), "b": ones(4, 2)})[0].any()


def test_dimensions_that_an_operator_cannot_reconcile_name_their_inputs():
    session = session_of(small.difference(["n"], ["m"]))
    message = failure(session.run, None, {"a": ones(2), "b": ones(3)})
    assert message.startswith("invalid_input: node '/Sub' (Sub): ")
    assert message.endswith("input 'a' has n = 2, input 'b' has m = 3")
    assert session.run(None, {"a": ones(1), "b": ones(3)})[0].shape == (3,)


def test_a_bad_index_names_its_node():
    session = session_of(small.lookup())
    assert failure(session.run, None, {"ids": [1, 31000]}) == (
        "invalid_input: node '/Gather' (Gather): index 31000 is outside its table of 10 rows"
    )
    np.testing.assert_array_equal(session.run(None, {"ids": [1]})[0], small.TABLE[[1]])


def test_failures_to_open_have_codes(tmp_path):
    model = small.difference()
    assert failure(anyshape.InferenceSession, tmp_path / "none").startswith("invalid_model")
    assert failure(anyshape.InferenceSession, b"\xff\xff").startswith("invalid_model")
    assert failure(anyshape.InferenceSession, 7).startswith("invalid_input")
    assert failure(session_of, model, threads=-1).startswith("invalid_input")
    assert failure(session_of, model, precision="fp12").startswith("unsupported")
    assert failure(session_of, model, device="tpu").startswith("device_unavailable")
    assert failure(session_of, model, providers=["Other"]).startswith("device_unavailable")


def test_an_error_survives_pickling():
    error = pickle.loads(pickle.dumps(anyshape.Error("cancelled", "text")))
    assert (error.code, str(error)) == ("cancelled", "text")


def test_takes_onnx_runtimes_arguments_and_can_be_subclassed():
    class Session(anyshape.InferenceSession):
        pass

    options = SimpleNamespace(intra_op_num_threads=1)
    with pytest.warns(UserWarning, match="only intra_op_num_threads is read"):
        session = Session(small.difference().SerializeToString(), options, ["CPUExecutionProvider"])
    assert len(session.get_inputs()) == 2


def test_compile_options_change_the_signature():
    constant = np.float32([[1, 2], [3, 4]]).T
    session = session_of(
        small.difference(), fix_dims={"batch": 2}, consts={"b": constant}, fast_math=False
    )
    assert [it.name for it in session.get_inputs()] == ["a"]
    np.testing.assert_array_equal(session.run(None, {"a": ones(2, 2)})[0], 1 - constant)
    assert "input 'a'" in failure(session.run, None, {"a": ones(3, 2)})


def test_keeps_to_the_memory_limit():
    session = session_of(small.perceptron(), threads=1, memory_limit=2**21)
    assert failure(session.run, None, {"x": small.rows(200_000)}).startswith("out_of_memory")
    assert session.run(None, {"x": small.rows(2)})[0].shape == (2, 5)


def test_terminate_cancels_until_it_is_cleared():
    session, options = session_of(small.perceptron()), anyshape.RunOptions()
    options.terminate = True
    assert failure(session.run, None, {"x": small.rows(2)}, options).startswith("cancelled")
    options.terminate = False
    assert session.run(None, {"x": small.rows(2)}, options)[0].shape == (2, 5)


def check_rows(session, count):
    x = small.rows(count)
    small.assert_is_perceptron_of(x, *session.run(None, {"x": x}))


def test_threads_share_a_session():
    session = session_of(small.perceptron(), threads=2)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda count: check_rows(session, count), range(0, 3000, 37)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_run_and_compile():
    session = session_of(small.perceptron(), threads=2)
    check_rows(session, 2000)

    def in_child():
        check_rows(session, 3000)
        session_of(small.lookup())

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_lists_the_cpu():
    cpu = anyshape.devices()[0]
    assert (cpu.name, cpu.kind) == ("cpu", "cpu")
    assert cpu.memory > 0 and cpu.capabilities
    session_of(small.difference(), device=cpu)
