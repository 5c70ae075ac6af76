"""The node tests that ship with the onnx package: each passes, or is refused as unsupported."""

import re
from pathlib import Path

import onnx
from onnx import numpy_helper
from onnx_models import assert_same

import anyshape

SUITE = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
LEAST_PASSES = 1050

# Their stored outputs contradict both the specification's text and ONNX Runtime.
WRONG_OUTPUTS = {
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
}


def read_arrays(folder: Path, kind: str) -> list:
    count = len(list(folder.glob(f"{kind}_*.pb")))
    return [
        numpy_helper.to_array(onnx.load_tensor(folder / f"{kind}_{i}.pb")) for i in range(count)
    ]


def run_case(case: Path) -> None:
    """Fixes each input that decides structure, as the refusal advises."""
    model = (case / "model.onnx").read_bytes()
    data = case / "test_data_set_0"

    def inputs() -> dict:
        names = [value.name for value in onnx.load_from_string(model).graph.input]
        return dict(zip(names, read_arrays(data, "input"), strict=True))

    constants = {}
    while True:
        try:
            session = anyshape.InferenceSession(model, consts=constants)
            break
        except anyshape.Error as error:
            advice = re.search(r"fix the inputs? (.*) with --const", str(error))
            if advice is None:
                raise
            constants |= {name: inputs()[name] for name in re.findall(r"'(.*?)'", advice[1])}
    feed = {name: array for name, array in inputs().items() if name not in constants}
    for got, wanted in zip(session.run(None, feed), read_arrays(data, "output"), strict=True):
        assert_same(got, wanted)


def test_each_case_passes_or_is_refused():
    passes = 0
    failures = []
    for case in sorted(SUITE.iterdir()):
        if case.name in WRONG_OUTPUTS:
            continue
        try:
            run_case(case)
            passes += 1
        except anyshape.Error as error:
            if error.code != "unsupported":
                failures.append(f"{case.name}: {error}")
        except AssertionError as error:
            failures.append(f"{case.name}: {error}")
    assert not failures, "\n".join(failures)
    assert passes >= LEAST_PASSES
