"""Run with ANYSHAPE_BUILD_DIR set to a build folder, and its python/ on PYTHONPATH."""

import os
import subprocess
from pathlib import Path

import pytest

# Any report of the validation layer or the command checker fails the run that caused it.
os.environ.setdefault("ANYSHAPE_VULKAN_CHECK", "1")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty disk cache for each test."""
    folder = tmp_path / "cache"
    monkeypatch.setenv("ANYSHAPE_CACHE_DIR", str(folder))
    return folder


@pytest.fixture(scope="session")
def build_dir():
    return Path(os.environ["ANYSHAPE_BUILD_DIR"]).absolute()


@pytest.fixture
def command(build_dir):
    """Runs `anyshape` with the given words, and checks its exit status."""

    def run(*words, status=0):
        result = subprocess.run(
            [build_dir / "bin/anyshape", *map(str, words)],
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run
