"""The model of docs/architecture.md goes through the stages as that page shows."""

import os
import re
import subprocess
from pathlib import Path

PAGE = (Path(__file__).parents[3] / "docs/architecture.md").read_text()


def pattern_of(shown):
    """On a line of its own, an ellipsis stands for any lines; elsewhere, for a part of its line."""
    return "".join(
        r"(?:.*\n)*?" if line.strip() == "…" else ".*".join(map(re.escape, line.split("…"))) + "\n"
        for line in shown.splitlines()
    )


def test_each_stage_prints_what_the_page_shows(build_dir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(build_dir / "bin"), prepend=os.pathsep)
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], {})
    sessions = re.findall(r"```console\n\$ (.*?)\n(.*?)```", PAGE, re.DOTALL)
    assert len(sessions) == PAGE.count("$ anyshape-opt") > 0
    for command, shown in sessions:
        printed = subprocess.check_output(["bash", "-o", "pipefail", "-c", command], text=True)
        assert re.fullmatch(pattern_of(shown), printed), f"`{command}` prints:\n{printed}"
