"""Python's keywords and the command's flags follow the table of compile options."""

import pickle

import numpy as np
import pytest
import small_models as small

import anyshape
from anyshape import _native
from anyshape._options import CompileOptions

B = np.float32([[1, 2], [3, 4]])
OPTIONS = {"fix_dims": {"batch": 2}, "consts": {"b": B}, "precision": "fp16", "fast_math": False}


def test_every_keyword_has_a_type_annotation():
    assert CompileOptions.__annotations__.keys() == _native.compile_option_kinds().keys()


def test_an_unknown_keyword_is_refused_with_the_known_ones(tmp_path):
    model = small.save(small.difference(), tmp_path)
    with pytest.raises(TypeError, match=r"'fastmath'.* fix_dims, consts"):
        anyshape.InferenceSession(model, fastmath=False)
    with pytest.raises(TypeError, match="'copy_before_write'"):
        anyshape.compile(model, tmp_path / "model.anyshape", copy_before_write=True)


def test_the_flags_and_the_keywords_write_the_same_module(command, tmp_path):
    model = small.save(small.difference(), tmp_path)
    np.save(tmp_path / "b.npy", B)
    flags = ["--fix-dim", "batch=2", "--const", f"b={tmp_path / 'b.npy'}"]
    flags += ["--precision", "fp16", "--no-fast-math"]
    command("compile", model, "-o", tmp_path / "flags", "--target", "spirv", *flags)
    anyshape.compile(model, tmp_path / "keywords", ["spirv"], **OPTIONS)
    assert (tmp_path / "flags").read_bytes() == (tmp_path / "keywords").read_bytes()


def test_a_pickled_session_keeps_every_option(cache, tmp_path):
    model = small.save(small.difference(), tmp_path)
    anyshape.InferenceSession(model, **OPTIONS)
    # Under any other options the copy would miss the cache, and may not compile.
    session = anyshape.InferenceSession(model, allow_compile=False, **OPTIONS)
    copy = pickle.loads(pickle.dumps(session))
    np.testing.assert_array_equal(copy.run(None, {"a": 3 * B})[0], 2 * B)
    assert len(list(cache.glob("*.anyshape"))) == 1
