"""Strings as inputs, outputs and constants."""

import numpy as np
import onnx
import pytest
from onnx_models import Input, Model, assert_same, ints, single

import anyshape

LIST = Input("n", object)
TEXTS = ["The cat", "", "  naïve  Straße ", "a,b,,c", "日本語 text", "the", "x" * 300]


def strings(*values):
    return np.array(values, object)


def lists(name="a"):
    return [{name: strings(*TEXTS[:count])} for count in (1, 4, 7)]


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Identity(a)",
        "y = StringConcat(a, ending)",
        "y = Concat<axis = 0>(ending, a, a)",
        "y = Gather(a, places)",
        'y = RegexFullMatch<pattern = "(?i)the( \\\\w+)?|a|a,b.*">(a)',
        "same = Equal(a, word) y = Where(same, ending, a)",
        "joined = StringConcat(a, ending) y = Equal(joined, whole)",
        "y = Unique(a)",
        "y = Unique<sorted = 0>(a)",
        "y = Shape(a)",
    ],
)
def test_an_operator_on_strings(nodes):
    constants = {"ending": strings("!"), "word": strings("the"), "whole": strings("the!")}
    Model(nodes, a=LIST, places=ints(0, -1, 0), **constants).check_feeds(lists())


@pytest.mark.parametrize(
    "options", [{}, {"delimiter": ","}, {"maxsplit": 1}, {"delimiter": "  ", "maxsplit": 1}]
)
def test_split(options):
    session = single("StringSplit", LIST, outputs=2, **options).session()
    wanted = [
        (text if "delimiter" in options else text.strip()).split(
            options.get("delimiter"), options.get("maxsplit", -1)
        )
        for text in TEXTS
        if text
    ]
    pieces, counts = session.run(None, {"a": [text for text in TEXTS if text]})
    assert [list(row[:count]) for row, count in zip(pieces, counts, strict=True)] == wanted


@pytest.mark.parametrize("action", ["NONE", "LOWER", "UPPER"])
@pytest.mark.parametrize("sensitive", [0, 1])
def test_normalizer(action, sensitive):
    options = {"case_change_action": action, "is_case_sensitive": sensitive, "locale": "C.UTF-8"}
    single("StringNormalizer", LIST, stopwords=["the cat", "the"], **options).check_feeds(lists())


@pytest.mark.parametrize(
    "options",
    [
        {"tokenexp": "[a-zA-Z]+"},
        {"separators": [" ", ","]},
        {"separators": [""]},
        {"tokenexp": "\\pL+", "mark": 1},
    ],
)
def test_tokenizer(options):
    options = {"mark": 0, "mincharnum": 1, "pad_value": "#"} | options
    single("com.microsoft.Tokenizer", LIST, **options).check_feeds(lists())


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_ngrams(mode):
    pool = {
        "pool_strings": list("abcabbaca"),
        "ngram_counts": [0, 3],
        "ngram_indexes": [5, 4, 3, 0, 1, 2],
    }
    options = {
        "min_gram_length": 1,
        "max_gram_length": 2,
        "max_skip_count": 1,
        "weights": [1.0, 2, 3, 4, 5, 6.0],
    }
    model = single("TfIdfVectorizer", Input("n m", object), mode=mode, **pool, **options)
    letters = np.random.default_rng(0).choice(list("abcd"), (3, 11)).astype(object)
    model.check_feeds([{"a": letters}, {"a": letters[:1, :1]}])


def test_casts():
    single("Cast", Input("n"), to=onnx.TensorProto.STRING).check_feeds(
        [{"a": np.float32([0, -1.5, 1e20, 0.1, np.inf, np.nan])}]
    )
    single("Cast", Input("n", np.int64), to=onnx.TensorProto.STRING).check_feeds(
        [{"a": ints(0, -(2**62))}]
    )
    numbers = single("Cast", LIST, to=onnx.TensorProto.FLOAT)
    numbers.check_feeds([{"a": strings("1", "-2.5e3", "+INF", "NaN")}])
    with pytest.raises(anyshape.Error, match="'one' is no number") as caught:
        numbers.session().run(None, {"a": ["one"]})
    assert caught.value.code == "invalid_input"


@pytest.mark.parametrize("positive", [0, 1])
def test_murmur_hash(positive):
    single("com.microsoft.MurmurHash3", LIST, seed=7, positive=positive).check_feeds(lists())
    single("com.microsoft.MurmurHash3", Input("n", np.int64, -99, 99), positive=positive).check(
        "n", [5]
    )


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        (
            "LabelEncoder",
            {"keys_strings": ["the", ""], "values_floats": [0.5, 2.0], "default_float": 9.0},
        ),
        ("LabelEncoder", {"keys_strings": ["the", ""], "values_strings": ["der", "leer"]}),
        (
            "CategoryMapper",
            {"cats_strings": ["the", ""], "cats_int64s": [4, 7], "default_int64": -3},
        ),
        ("OneHotEncoder", {"cats_strings": ["the", "The cat"]}),
    ],
)
def test_categories(name, attributes):
    single(f"ai.onnx.ml.{name}", LIST, **attributes).check_feeds(lists())


def test_every_form_of_text_is_taken_and_a_module_keeps_its_own(tmp_path):
    (tmp_path / "m.onnx").write_bytes(single("StringConcat", LIST, strings("\0é")).bytes)
    anyshape.compile(tmp_path / "m.onnx", tmp_path / "m.anyshape")
    session = anyshape.InferenceSession(tmp_path / "m.anyshape", allow_compile=False)
    texts = ["a\0b", "ü"]
    for given in (
        texts,
        np.array(texts),
        strings("", *texts)[1:],
        strings(*texts[::-1])[::-1],
        [t.encode() for t in texts],
    ):
        assert_same(session.run(None, {"a": given})[0], strings("a\0b\0é", "ü\0é"))
    assert session.run(None, {"a": strings()})[0].shape == (0,)


@pytest.mark.parametrize("given", [np.float32([1]), strings(None), [b"\xff"], ["\ud800"]])
def test_what_is_not_text_is_a_bad_input(given):
    with pytest.raises(anyshape.Error, match="'a'") as caught:
        single("Identity", LIST).session().run(None, {"a": given})
    assert caught.value.code == "invalid_input"


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Add(a, a)",
        "y = Less(a, a)",
        "y = ReduceMax(a)",
        "y = ArgMax(a)",
        "y = Neg(a)",
        "y = CumSum(a, k)",
        "y, i = TopK(a, k)",
        "y = MatMul(a, a)",
        "y = Sign(a)",
        "y = Max(a, a)",
    ],
)
def test_arithmetic_on_strings_is_refused(nodes):
    with pytest.raises(anyshape.Error, match="string"):
        Model(nodes, a=LIST, k=ints(1)).session()
