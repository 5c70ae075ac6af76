"""The operators of the sweep: each family, in its common types."""

from typing import Any

import numpy as np

from bench.catalogue import Array
from bench.operators.case import Case, Given, Operand, Weights

FLOAT = (np.float32,)
FLOATS = (np.float32, np.float16, np.float64)
NUMBERS = (*FLOATS, np.int32, np.int64)
MOVED = (np.float32, np.float16, np.int64, np.uint8)
ROWS = (128, 1280)
IMAGES = (1, 10)

ROW = Given("n 768")
POSITIVE = Given("n 768", low=1, high=9)
IMAGE = Given("n 64 56 56")


def ints(*values: int) -> Array:
    return np.array(values, np.int64)


def floats(*values: float) -> Array:
    return np.array(values, np.float32)


def case(
    operator: str,
    *operands: Operand,
    sizes: tuple[int, int] = ROWS,
    types: tuple[type, ...] = FLOAT,
    outputs: int = 1,
    note: str = "",
    **attributes: Any,
) -> Case:
    return Case(operator, operands, sizes, types, attributes, outputs, note)


def boxes(random: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Corners in an image of 200 cells, and sides of up to 20."""
    corners = random.uniform(0, 180, (*shape[:-1], 2))
    return np.concatenate([corners, corners + random.uniform(2, 20, corners.shape)], -1)


def boxes_with_one_large(random: np.random.Generator, shape: tuple[int, ...]) -> Array:
    values = boxes(random, shape)
    values[0] = (0, 0, 199, 199)
    return values


def distinct(random: np.random.Generator, shape: tuple[int, ...]) -> Array:
    return random.permutation(np.prod(shape)).reshape(shape)


def positions(shape: str, end: int) -> Given:
    return Given(shape, np.int64, 0, end)


def roi_align(note: str, rois: Given, **attributes: Any) -> Case:
    return case(
        "RoiAlign",
        Given("1 64 200 200"),
        rois,
        positions("n", 1),
        sizes=(300, 3000),
        note=note,
        output_height=7,
        output_width=7,
        **attributes,
    )


def recurrent(operator: str, gates: int) -> Case:
    kernel = Weights(f"1 {gates * 128} 128", low=-0.1, high=0.1)
    return case(operator, Given("n 1 128"), kernel, kernel, sizes=(50, 500), hidden_size=128)


ELEMENTWISE = [
    *(case(name, ROW, POSITIVE, types=NUMBERS) for name in ("Add", "Mul", "Div", "Max", "Less")),
    case("Mod", POSITIVE, POSITIVE, types=(np.int32, np.int64)),
    case("Pow", POSITIVE, ROW, types=FLOATS),
    *(
        case(name, POSITIVE, types=FLOATS)
        for name in ("Exp", "Log", "Sqrt", "Tanh", "Sigmoid", "Sin")
    ),
    *(
        case(name, ROW)
        for name in ("Relu", "Erf", "Gelu", "Softplus", "HardSwish", "Round", "Atan")
    ),
    case("Where", Given("n 768", np.bool_), ROW, ROW, types=(np.float32, np.int64)),
    case(
        "Cast",
        POSITIVE,
        types=(np.float16, np.float64, np.int64, np.uint8),
        to=1,
        note="to float32 from",
    ),
    case("Cast", ROW, types=FLOATS, to=7, note="to int64 from"),
    case("Cast", ROW, to=10, note="to float16 from"),
    case("QuantizeLinear", ROW, np.array(0.02, np.float32), np.array(128, np.uint8)),
    case("DequantizeLinear", POSITIVE, np.array(0.02, np.float32), types=(np.uint8,)),
    case("DynamicQuantizeLinear", ROW, outputs=3),
]

REDUCTIONS = [
    *(
        case(name, ROW, ints(axis), types=(np.float32, np.float64, np.int64), note=f"axis {axis}")
        for name in ("ReduceSum", "ReduceMax")
        for axis in (0, 1)
    ),
    case("ReduceLogSumExp", ROW, ints(1)),
    case("ArgMax", ROW, types=(np.float32, np.int32), axis=1),
    case("Softmax", ROW, types=FLOATS),
    case("Softmax", Given("n 21 4096"), sizes=IMAGES, axis=1, note="of channels"),
    case("LayerNormalization", ROW, Weights("768"), Weights("768"), types=FLOATS),
    case("InstanceNormalization", IMAGE, Weights("64"), Weights("64"), sizes=IMAGES),
    case("BatchNormalization", IMAGE, *[Weights("64", low=1)] * 4, sizes=IMAGES),
    case("LRN", IMAGE, sizes=IMAGES, size=5),
    case("CumSum", ROW, np.array(1), types=(np.float32, np.int64)),
]

PRODUCTS = [
    case("MatMul", Given("n 256"), Weights("256 256"), types=NUMBERS),
    case(
        "MatMul",
        Given("n 128 64"),
        Given("n 64 128"),
        sizes=(12, 120),
        types=FLOATS,
        note="batched",
    ),
    case("Einsum", Given("n 128 64"), Given("n 128 64"), sizes=(12, 120), equation="bik,bjk->bij"),
    case("Det", Given("n 4 4"), sizes=(1000, 10000)),
    case("Conv", IMAGE, Weights("64 64 3 3"), sizes=IMAGES, pads=[1] * 4),
    case(
        "Conv", IMAGE, Weights("64 1 3 3"), sizes=IMAGES, pads=[1] * 4, group=64, note="depthwise"
    ),
    case("Conv", Given("1 64 n"), Weights("64 64 7"), sizes=(2000, 20000), note="1-D"),
    case("ConvTranspose", IMAGE, Weights("64 32 4 4"), sizes=IMAGES, strides=[2, 2], pads=[1] * 4),
    recurrent("LSTM", 4),
    recurrent("GRU", 3),
]

IMAGES_AND_BOXES = [
    case("MaxPool", IMAGE, sizes=IMAGES, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
    case(
        "MaxPool",
        Given("n 1 512 512"),
        sizes=IMAGES,
        kernel_shape=[15, 15],
        pads=[7] * 4,
        note="15x15",
    ),
    case("AveragePool", IMAGE, sizes=IMAGES, kernel_shape=[2, 2], strides=[2, 2]),
    case("GlobalAveragePool", IMAGE, sizes=IMAGES),
    *(
        case("Resize", IMAGE, None, floats(1, 1, 2, 2), sizes=IMAGES, mode=mode, note=mode)
        for mode in ("nearest", "linear", "cubic")
    ),
    case("GridSample", IMAGE, Given("n 56 56 2", low=-1, high=1), sizes=IMAGES),
    case("DepthToSpace", IMAGE, sizes=IMAGES, blocksize=2),
    roi_align("2x2 samples", Given("n 4", make=boxes), sampling_ratio=2),
    roi_align("one large box", Given("n 4", make=boxes_with_one_large)),
    case(
        "NonMaxSuppression",
        Given("1 n 4", make=boxes),
        Given("1 1 n", make=distinct),
        ints(300),
        floats(0.5),
        sizes=(10_000, 100_000),
    ),
]

MOVES = [
    case("Transpose", Given("n n"), sizes=(1296, 4096), types=MOVED),
    case("Transpose", IMAGE, sizes=IMAGES, perm=[0, 2, 3, 1], note="to channels last"),
    case("Concat", ROW, ROW, types=MOVED, axis=1),
    case("Slice", ROW, ints(0), ints(768), ints(1), ints(2), types=MOVED, note="by 2"),
    case("Pad", IMAGE, ints(0, 0, 1, 1, 0, 0, 1, 1), sizes=IMAGES, mode="reflect"),
    case("Tile", ROW, ints(1, 3)),
    case("Trilu", ROW),
    case("Gather", Weights("5000 768"), positions("n", 5000), types=MOVED),
    case("GatherElements", ROW, positions("n 768", 768), axis=1),
    case("GatherND", Given("1000 1000"), positions("n 2", 1000), sizes=(10_000, 100_000)),
    case("ScatterElements", ROW, positions("n 768", 768), ROW, axis=1, reduction="add"),
    case("ScatterND", Given("5000 768"), positions("n 1", 5000), ROW, reduction="add"),
    case("OneHot", positions("n", 768), np.array(768), floats(0, 1)),
]

SELECTIONS = [
    case(
        "TopK",
        Given("n 768", make=distinct),
        ints(5),
        types=(np.float32, np.int64),
        outputs=2,
        note="5 of each row",
    ),
    case(
        "TopK",
        Given("n", make=distinct),
        ints(1000),
        sizes=(100_000, 1_000_000),
        outputs=2,
        note="1000",
    ),
    case("NonZero", Given("n 768", np.bool_)),
    case("Compress", ROW, Given("n", np.bool_), axis=0),
    case("Unique", positions("n", 1000), sizes=(10_000, 100_000)),
]

SIGNALS = [
    case("DFT", Given("1 n 2"), sizes=(4096, 32768), note="of open length"),
    case("DFT", Given("1 n 2"), sizes=(500, 5000), note="of open length, no power of 2"),
    case("DFT", Given("n 4099 2"), sizes=IMAGES, note="of prime length"),
    case("STFT", Given("1 n 1"), np.array(160), Weights("400"), sizes=(16_000, 160_000)),
]

CASES = [*ELEMENTWISE, *REDUCTIONS, *PRODUCTS, *IMAGES_AND_BOXES, *MOVES, *SELECTIONS, *SIGNALS]
