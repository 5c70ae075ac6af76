"""A reshape is lowered to a view exactly where NumPy needs no copy, and with NumPy's strides."""

import re

import numpy as np
from test_opt import output_of

CASES = 10_000


def regrouped(factors, random):
    shape = [1]
    for factor in factors:
        if random.random() < 0.7:
            shape.append(1)
        shape[-1] *= factor
    return shape


def random_case(random):
    """Bytes that are permuted, sliced, reversed or broadcast, and a shape for as many."""
    factors = random.choice(
        [0, 1, 2, 3, 4], random.integers(1, 6), p=[0.01, 0.14, 0.4, 0.3, 0.15]
    ).tolist()
    shape = regrouped(factors, random)
    steps = random.choice([1, 2, -1, 0], len(shape), p=[0.79, 0.07, 0.07, 0.07])
    stored = [
        n * abs(step) + (random.random() < 0.1) if step else 1
        for n, step in zip(shape, steps, strict=True)
    ]
    order = random.permutation(len(shape)) if random.random() < 0.4 else np.arange(len(shape))
    array = np.zeros([stored[axis] for axis in order], np.uint8).transpose(np.argsort(order))
    array = array[tuple(slice(None, None, step or 1) for step in steps)]
    array = np.broadcast_to(array[tuple(slice(n) for n in shape)], shape)
    if random.random() < 0.25:
        factors = random.permutation(factors).tolist()
    return array, regrouped(factors, random)


def test_views_are_those_of_numpy():
    random = np.random.default_rng(0)
    cases = [random_case(random) for _ in range(CASES)]
    text = "".join(
        f'%{2 * i} = input "x" u8{list(array.shape)} strides{list(array.strides)}\n'
        f"%{2 * i + 1} = reshape u8{target} %{2 * i}\n"
        for i, (array, target) in enumerate(cases)
    )
    lowered = output_of("-", "lower-reshape", text=text).split("= input")[1:]
    views = 0
    for (array, target), lines in zip(cases, lowered, strict=True):
        try:
            view = array.reshape(target, copy=False)
        except ValueError:
            assert "= compute" in lines, lines
            continue
        views += 1
        assert "= compute" not in lines, lines
        strides = re.search(r"= alias .* strides\[(.*)\]", lines)[1].split(",")
        for length, ours, theirs in zip(target, strides, view.strides, strict=True):
            assert length == 1 or view.size == 0 or int(ours) == theirs, lines
    assert CASES / 5 < views < CASES * 9 / 10
