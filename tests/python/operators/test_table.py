import subprocess
from pathlib import Path

PAGE = Path(__file__).parents[3] / "docs" / "operators.md"


def test_the_documented_operators_are_the_importers(build_dir):
    table = subprocess.check_output([build_dir / "bin/anyshape-opt", "--operators"], text=True)
    assert f"\n\n{table}\n" in PAGE.read_text(), f"the table in {PAGE} should be:\n{table}"
