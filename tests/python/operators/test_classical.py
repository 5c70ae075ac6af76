"""The operators of ai.onnx.ml."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx_models import Input, Model, assert_same, peer_session, single, weights

import anyshape

X = Input("n 5")
ROWS = [1, 7, 130, 2050]
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


def listed(*shape: int) -> list[float]:
    return weights(*shape).ravel().tolist()


def forest(prefix, targets, trees=6, depth=5, modes=MODES[:1], low=-1.0, stops=0.2) -> dict:
    """Attributes of seeded trees. Their thresholds are halves, so that inputs can equal them."""
    generator = np.random.default_rng(depth)
    nodes, leaves = [], []

    def grow(tree, level, may_stop):
        number = nodes[-1][1] + 1 if level else 0
        node = [tree, number, "LEAF", 0, 0.0, 0, 0, 0]
        nodes.append(node)
        if level == depth or (may_stop and generator.random() < stops):
            leaves.extend((tree, number, target, generator.uniform(low, 1)) for target in targets)
            return number
        test = str(generator.choice(modes)), int(generator.integers(5))
        node[2:5] = *test, generator.integers(-3, 4) / 2
        node[5:7] = grow(tree, level + 1, True), grow(tree, level + 1, False)
        node[7] = int(generator.integers(2)) if len(modes) > 1 else 0
        return number

    for tree in range(trees):
        grow(tree, 0, False)
    names = "treeids nodeids modes featureids values truenodeids falsenodeids"
    names = [f"nodes_{name}" for name in [*names.split(), "missing_value_tracks_true"]]
    names += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*leaves, strict=True)]
    return dict(zip(names, map(list, columns), strict=True))


def halves_and_gaps(n):
    x = np.random.default_rng(n).integers(-4, 6, (n, 5)).astype(np.float32) / 2
    return {"a": np.where(x > 2, np.float32("nan"), x)}


@pytest.mark.parametrize(
    ("trees", "options"),
    [
        ({}, {}),
        ({"modes": MODES}, {"aggregate_function": "AVERAGE", "base_values": [0.5, 2.0]}),
        ({"modes": MODES[1:2], "depth": 11}, {"aggregate_function": "MAX"}),
        ({"depth": 40, "stops": 1}, {"aggregate_function": "MIN"}),
        ({"depth": 0}, {"post_transform": "SOFTMAX"}),
    ],
)
def test_tree_regressor(trees, options):
    attributes = forest("target", [0, 1], **trees) | options
    model = single("ai.onnx.ml.TreeEnsembleRegressor", X, n_targets=2, **attributes)
    model.check("n", ROWS, fill=halves_and_gaps)


@pytest.mark.parametrize(
    ("labels", "trees", "options"),
    [
        ([4, 5, 9], {"targets": [0, 1, 2]}, {"post_transform": "SOFTMAX"}),
        ([4, 5, 9], {"targets": [0, 1, 2], "low": 0}, {"base_values": [0.1, 0.2, 0.3]}),
        # As converters write a random forest and a boosted model of two classes.
        ([0, 1], {"targets": [0], "low": 0, "trees": 1}, {}),
        ([0, 1], {"targets": [0]}, {"post_transform": "LOGISTIC", "base_values": [0.3]}),
    ],
)
def test_tree_classifier(labels, trees, options):
    attributes = forest("class", **trees) | options | {"classlabels_int64s": labels}
    single("ai.onnx.ml.TreeEnsembleClassifier", X, outputs=2, **attributes).check("n", ROWS)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": 0}, "cycle"),
        ({"nodes_truenodeids": 999}, "has no node 999"),
        ({"nodes_featureids": 5}, "has 5 features"),
        ({"target_ids": 3}, "names target 3"),
    ],
)
def test_a_broken_tree_is_refused(change, message):
    attributes = forest("target", [0])
    for name, value in change.items():
        attributes[name][0] = value
    with pytest.raises(anyshape.Error, match=message):
        single("ai.onnx.ml.TreeEnsembleRegressor", X, n_targets=1, **attributes).session()


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
def test_linear_models(transform):
    line = {"coefficients": listed(3, 5), "intercepts": listed(3), "post_transform": transform}
    single("ai.onnx.ml.LinearRegressor", X, targets=3, **line).check("n", ROWS)
    labels = {"classlabels_ints": [7, 3, 5]}
    single("ai.onnx.ml.LinearClassifier", X, outputs=2, **labels, **line).check("n", ROWS)


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
def test_support_vector_regression(kernel):
    vectors = {"n_supports": 4, "support_vectors": listed(4, 5), "coefficients": listed(4)}
    function = {"kernel_type": kernel, "kernel_params": [0.3, 0.2, 3.0], "rho": [0.1]}
    single("ai.onnx.ml.SVMRegressor", X, **vectors, **function).check("n", ROWS)


CODES = Input("n 5", np.int64, 0, 5)


@pytest.mark.parametrize(
    ("name", "operands", "attributes"),
    [
        ("ArrayFeatureExtractor", [X, np.array([4, 0, 0])], {}),
        ("Binarizer", [X], {"threshold": 0.5}),
        ("FeatureVectorizer", [X, X], {"inputdimensions": [3, 7]}),
        ("Imputer", [CODES], {"imputed_value_int64s": [9], "replaced_value_int64": 2}),
        ("LabelEncoder", [CODES], {"keys_int64s": [3, 1], "values_floats": [0.5, 7.0]}),
        ("Normalizer", [X], {"norm": "L1"}),
        ("Normalizer", [X], {"norm": "L2"}),
        ("Normalizer", [X], {"norm": "MAX"}),
        ("OneHotEncoder", [CODES], {"cats_int64s": [4, 1, 2]}),
        ("Scaler", [CODES], {"offset": listed(5), "scale": listed(5, 1)}),
    ],
)
def test_features(name, operands, attributes):
    single(f"ai.onnx.ml.{name}", *operands, **attributes).check("n", ROWS)


def test_imputer_replaces_nan():
    values = {"imputed_value_floats": listed(5), "replaced_value_float": np.nan}
    single("ai.onnx.ml.Imputer", X, **values).check("n", ROWS, fill=halves_and_gaps)


def test_zip_map_gives_dicts_from_a_module_too(tmp_path):
    made = Model("y = ai.onnx.ml.ZipMap<classlabels_int64s = [9, 2, 4, 0, 1]>(x)", x=X)
    model = onnx.load_from_string(made.bytes)
    entry = helper.make_map_type_proto(
        TensorProto.INT64, helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    )
    model.graph.output[0].type.CopyFrom(helper.make_sequence_type_proto(entry))
    peer = peer_session(model.SerializeToString())
    del model.opset_import[:2]  # Converters name only the domains that they use.
    anyshape.compile(model.SerializeToString(), tmp_path / "maps.anyshape", ["cpu"])
    session = anyshape.InferenceSession(tmp_path / "maps.anyshape", device="cpu")
    ports = [[(port.name, port.type) for port in each.get_outputs()] for each in (session, peer)]
    assert ports[0] == ports[1]
    for n in (1, 3):
        assert session.run(None, made.feed(n=n)) == peer.run(None, made.feed(n=n))


def test_a_forest_takes_no_rows():
    model = single("ai.onnx.ml.TreeEnsembleRegressor", X, n_targets=1, **forest("target", [0]))
    assert_same(model.session().run(None, model.feed(n=0))[0], np.zeros((0, 1), np.float32))


@pytest.mark.parametrize("kernel", ["LINEAR", "RBF"])
@pytest.mark.parametrize(
    "labels", [{"classlabels_ints": [4, 7]}, {"classlabels_strings": list("xyz")}]
)
@pytest.mark.parametrize("calibrates", [False, True])
def test_support_vector_classifier(kernel, labels, calibrates):
    (classes,) = map(len, labels.values())
    pairs = classes * (classes - 1) // 2
    attributes = {
        "support_vectors": listed(2 * classes, 5),
        "vectors_per_class": [2] * classes,
        "coefficients": listed(classes - 1, 2 * classes),
        "rho": listed(pairs),
        "kernel_type": kernel,
        "kernel_params": [0.2, 0.0, 3.0],
    }
    if calibrates:
        attributes |= {"prob_a": [-1.5] * pairs, "prob_b": listed(pairs)}
    single("ai.onnx.ml.SVMClassifier", X, outputs=2, **attributes, **labels).check(
        "n", [1, 40], atol=1e-4
    )


def test_the_first_class_wins_a_tie_whatever_the_order_of_the_votes():
    votes = np.random.default_rng(0).permutation([0, 1, 2] * 33).tolist()
    attributes = forest("class", [0], trees=99, depth=0) | {"class_weights": [1 / 99] * 99}
    for shift in range(3):
        attributes |= {
            "class_ids": [(v + shift) % 3 for v in votes],
            "classlabels_int64s": [4, 5, 9],
        }
        model = single("ai.onnx.ml.TreeEnsembleClassifier", X, outputs=2, **attributes)
        model.check("n", [1, 40])
