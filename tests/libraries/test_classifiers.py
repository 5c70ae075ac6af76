"""What skl2onnx and onnxmltools export with their defaults."""

import importlib

import numpy as np
import onnxruntime
import pytest

import anyshape

pytestmark = [pytest.mark.libraries, pytest.mark.parametrize("device", ["cpu", "vulkan"])]

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.standard_normal((400, 6), np.float32)
CLASSES = (ROWS[:, 0] + ROWS[:, 1] * ROWS[:, 2] > 0).astype(int) + (ROWS[:, 3] > 0.5)
NAMES = np.array(["rot", "grün", "blau"])[CLASSES]
WORDS = [
    "the",
    "The",
    "a",
    "cat",
    "Cat",
    "dog's",
    "runs",
    "sleeps,",
    "fast",
    "slow",
    "naïve",
    "42",
    "x",
    "river",
    "bank.",
    "money",
]
TEXTS = np.array([" ".join(RANDOM.choice(WORDS, 1 + i % 9)) for i in range(400)], object)


def assert_agree(model, device, **columns):
    ours = anyshape.InferenceSession(model.SerializeToString(), device=device)
    theirs = onnxruntime.InferenceSession(model.SerializeToString())
    for ports in ("get_inputs", "get_outputs"):
        described = [[(p.name, p.type) for p in getattr(it, ports)()] for it in (ours, theirs)]
        assert described[0] == described[1]
    for count in (1, 7, 400):
        feed = {name: column[:count] for name, column in columns.items()}
        for got, wanted in zip(ours.run(None, feed), theirs.run(None, feed), strict=True):
            if isinstance(wanted, list):
                assert got == [pytest.approx(row, abs=2e-5) for row in wanted]
            elif wanted.dtype.kind == "f":
                np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=2e-5, strict=True)
            else:
                np.testing.assert_array_equal(got, wanted, strict=True)


def estimator(path, **options):
    module, _, name = path.partition(".")
    return getattr(importlib.import_module(f"sklearn.{module}"), name)(**options)


@pytest.mark.parametrize("labels", [CLASSES, NAMES, CLASSES > 0], ids=["numbers", "names", "two"])
@pytest.mark.parametrize(
    ("classifier", "options"),
    [
        ("linear_model.LogisticRegression", {}),
        ("ensemble.RandomForestClassifier", {"n_estimators": 20, "random_state": 0}),
        ("ensemble.GradientBoostingClassifier", {"n_estimators": 9, "random_state": 0}),
        ("naive_bayes.GaussianNB", {}),
        ("neighbors.KNeighborsClassifier", {}),
        ("svm.SVC", {"probability": True, "random_state": 0}),
        ("svm.SVC", {"kernel": "poly"}),
    ],
)
def test_a_pipeline_on_numbers(classifier, options, labels, device):
    from skl2onnx import to_onnx
    from sklearn.pipeline import make_pipeline

    pipeline = make_pipeline(
        estimator("preprocessing.StandardScaler"), estimator(classifier, **options)
    )
    labels = labels.astype(int) if labels.dtype == bool else labels
    assert_agree(to_onnx(pipeline.fit(ROWS, labels), ROWS[:1]), device, X=ROWS)


@pytest.mark.parametrize(
    "classifier", ["linear_model.LogisticRegression", "ensemble.RandomForestClassifier"]
)
@pytest.mark.parametrize(
    "options", [{}, {"ngram_range": (1, 3), "sublinear_tf": True}, {"stop_words": ["the", "a"]}]
)
def test_a_pipeline_on_text(options, classifier, device):
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import StringTensorType
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline

    vectorizer = TfidfVectorizer(**options)
    pipeline = make_pipeline(vectorizer, estimator(classifier, random_state=0)).fit(TEXTS, NAMES)
    # ONNX Runtime asks the system for this locale, and for en_US by default.
    locale = {id(vectorizer): {"locale": "C.UTF-8"}}
    model = to_onnx(pipeline, initial_types=[("X", StringTensorType([None, 1]))], options=locale)
    assert_agree(model, device, X=TEXTS[:, None])


def test_a_pipeline_on_columns_of_each_kind(device):
    import pandas
    from skl2onnx import to_onnx
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline

    towns = RANDOM.choice(["Oslo", "Łódź", "Rome"], 400).astype(object)
    columns = {"age": np.where(ROWS[:, 5] > 1, np.nan, ROWS[:, 0]), "town": towns}
    table = pandas.DataFrame(columns).astype({"town": object})
    features = make_column_transformer(
        (estimator("impute.SimpleImputer"), ["age"]),
        (estimator("preprocessing.OneHotEncoder", handle_unknown="ignore"), ["town"]),
        (estimator("preprocessing.OrdinalEncoder"), ["town"]),
    )
    pipeline = make_pipeline(features, estimator("linear_model.LogisticRegression"))
    model = to_onnx(pipeline.fit(table, NAMES), table[:1])
    assert_agree(model, device, **{name: column[:, None] for name, column in columns.items()})


@pytest.mark.parametrize(
    ("kind", "labels"),
    [("Classifier", NAMES), ("Classifier", CLASSES % 2), ("Regressor", ROWS[:, 0] * ROWS[:, 1])],
)
def test_lightgbm(kind, labels, device):
    import lightgbm
    from onnxmltools import convert_lightgbm
    from onnxmltools.convert.common.data_types import FloatTensorType

    rows = np.where(ROWS > 1.5, np.nan, ROWS)
    booster = getattr(lightgbm, f"LGBM{kind}")(n_estimators=30, verbose=-1).fit(rows, labels)
    model = convert_lightgbm(booster, initial_types=[("X", FloatTensorType([None, 6]))])
    assert_agree(model, device, X=rows)
