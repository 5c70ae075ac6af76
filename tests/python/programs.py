"""Running other programs, the C and C++ examples among them."""

import subprocess

import numpy as np
import small_models as small


def output_of(*words, **settings):
    """What the command prints. It must succeed."""
    result = subprocess.run(
        list(map(str, words)), capture_output=True, text=True, check=False, **settings
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def assert_runs_the_perceptron(*words):
    """The words start an example on `small.perceptron()`, and lack only the numbers of rows."""
    counts = (1, 13, 0, 100)
    for count, line in zip(counts, output_of(*words, *counts).splitlines(), strict=True):
        x = np.arange(count * 24).reshape(count, 24) / 8
        small.assert_is_perceptron_of(x, np.float32(line.split()).reshape(count, 5))
