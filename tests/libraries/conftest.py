"""These tests run by ./dev libraries, in the environment of requirements-libraries.txt."""

import os

import pytest


@pytest.fixture(autouse=True)
def settings(tmp_path, monkeypatch):
    """No library reports its use, installs anything or keeps settings."""
    switches = {
        "ANYSHAPE_CACHE_DIR": os.fspath(tmp_path / "cache"),
        "ANONYMIZED_TELEMETRY": "False",
        "DO_NOT_TRACK": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "YOLO_AUTOINSTALL": "false",
        "YOLO_CONFIG_DIR": os.fspath(tmp_path),
        "YOLO_OFFLINE": "true",
    }
    for name, value in switches.items():
        monkeypatch.setenv(name, value)
