"""Fourier transforms are compared with NumPy's, which are in doubles."""

import numpy as np
import pytest
from onnx_models import Input, Model, single, weights


def number(value):
    return np.array(value, np.int64)


def complex_of(x):
    return x[..., 0].astype(float) + (1j * x[..., 1] if x.shape[-1] == 2 else 0)


def parts_of(z):
    return np.stack([z.real, z.imag], -1).astype(np.float32)


@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize(("inverse", "function"), [(0, np.fft.fft), (1, np.fft.ifft)])
def test_dft_of_any_length(parts, inverse, function):
    model = single("DFT", Input(f"b n 3 {parts}"), None, number(1), inverse=inverse)
    sizes = [(0, 4), (1, 1), (2, 7), (1, 40)]
    model.check("b n", sizes, lambda a: parts_of(function(complex_of(a), axis=1)))


@pytest.mark.parametrize(("inverse", "function"), [(0, np.fft.fft), (1, np.fft.ifft)])
def test_long_transforms_of_open_length_keep_their_digits(inverse, function):
    session = single("DFT", Input("b n 2"), inverse=inverse).session()
    for length in (2, 1024, 1031, 3000):
        x = weights(2, length, 2)
        wanted = function(complex_of(x))
        error = complex_of(session.run(None, {"a": x})[0]) - wanted
        assert np.linalg.norm(error) < 2e-6 * np.linalg.norm(wanted), length


@pytest.mark.parametrize("length", [6, 400, 521, 1024, 1042, 1200])
def test_dft_cut_or_padded_to_a_fixed_length(length):
    model = single("DFT", Input("b n 1"), number(length), onesided=1)
    model.check(
        "b n",
        [(1, 3), (3, 1100)],
        lambda a: parts_of(np.fft.rfft(a[..., 0].astype(float), length)),
        atol=2e-4,
    )


@pytest.mark.parametrize("length", [None, 7, 20])
def test_inverse_dft_of_one_side(length):
    model = single("DFT", Input("b n 2"), length and number(length), onesided=1, inverse=1)
    model.check(
        "b n",
        [(1, 2), (2, 9)],
        lambda a: np.fft.irfft(complex_of(a), length)[..., None].astype(np.float32),
    )


def test_stft():
    single("STFT", Input("b n 1"), number(5), weights(12)).check("b n", [(1, 12), (2, 61)])


@pytest.mark.parametrize("operator", ["HannWindow", "HammingWindow", "BlackmanWindow"])
@pytest.mark.parametrize("periodic", [0, 1])
def test_windows(operator, periodic):
    model = Model(f"n = Size(x) y = {operator}<periodic = {periodic}>(n)", x=Input("n"))
    model.check("n", [2, 9, 400])


@pytest.mark.parametrize(
    "operands", [(80, 400, 16000, 0.0, 8000.0), (23, 512, 22050, 60.0, 7600.0)]
)
def test_mel_weight_matrix(operands):
    arrays = [np.array(x, np.float32 if isinstance(x, float) else np.int64) for x in operands]
    single("MelWeightMatrix", *arrays).check("", [()])
