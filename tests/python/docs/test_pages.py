"""The commands and code in the docs run, and their links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import blocks
import onnx
import pytest
import small_models as small
from blocks import ROOT, blocks_of

import anyshape

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

HEADER = '<ir_version: 10, opset_import: ["" : 17]>'
TABLE = "<float[6, 2] table = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, int64[1] one = {1}>"
ENCODER = """
encoder (int64[batch, length] input_ids, int64[batch, length] attention_mask)
    => (float[batch, 2, 1] pooled) <TABLE> {
    words = Gather(table, input_ids)
    weights = Cast<to = 1>(attention_mask)
    row = Unsqueeze(weights, one)
    sums = MatMul(row, words)
    pooled = Transpose<perm = [0, 2, 1]>(sums)
}
"""
DECODER = """
decoder (int64[batch, new] input_ids, float[batch, 1, old, 2] past)
    => (float[batch, 1, new, all] logits, float[batch, 1, all, 2] present) <TABLE> {
    words = Gather(table, input_ids)
    fresh = Unsqueeze(words, one)
    present = Concat<axis = 2>(past, fresh)
    keys = Transpose<perm = [0, 1, 3, 2]>(present)
    logits = MatMul(fresh, keys)
}
"""


def parsed(text):
    return onnx.parser.parse_model(HEADER + text.replace("<TABLE>", TABLE))


def result_of(page, folder, build_dir):
    """model.onnx takes tokens if the page's code speaks of them, and else is the perceptron."""
    code = "".join(block.code for block in blocks_of(page.read_text()) if block.is_run)
    takes_tokens = re.search(r"attention_mask|length=", code)
    model = small.save(parsed(ENCODER) if takes_tokens else small.perceptron(), folder)
    if '"model.anyshape"' in code:
        anyshape.compile(model, folder / "model.anyshape", anyshape.devices()[0].capabilities[:1])
    onnx.save(parsed(DECODER), folder / "decoder.onnx")
    path = [build_dir / "bin", Path(sys.executable).parent, os.environ["PATH"]]
    return subprocess.run(
        [sys.executable, blocks.__file__, page],
        cwd=folder,
        env=os.environ | {"PATH": ":".join(map(str, path)), "ANYSHAPE_BUILD_DIR": str(build_dir)},
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(block.is_run for block in blocks_of(page.read_text()))],
    ids=lambda page: page.name,
)
def test_the_code_runs(page, tmp_path, build_dir):
    result = result_of(page, tmp_path, build_dir)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "anyshape.nothing"),
        ("sh", "false\ntrue"),
        ("c", "int main(void) { return 1; }"),
        ("cmake", "project(unchecked)"),
    ],
)
def test_a_block_that_fails_is_named(language, code, tmp_path, build_dir):
    page = tmp_path / "page.md"
    page.write_text(f"# Title\n\n```{language}\n{code}\n```\n")
    result = result_of(page, tmp_path, build_dir)
    assert result.returncode != 0 and "page.md:3" in result.stderr


def assert_exists(test):
    """`test` is `./dev VERB`, or a file and perhaps `::NAME`."""
    if test.startswith("./dev "):
        assert re.search(rf"^  {test.split()[1]}\)", (ROOT / "dev").read_text(), re.MULTILINE), test
    else:
        file, _, name = test.partition("::")
        assert re.search(rf"\b{name}\b", (ROOT / file).read_text()), test


@each_page
def test_code_that_is_not_run_names_what_covers_it(page):
    text = page.read_text()
    found = blocks_of(text)
    assert 2 * len(found) == len(re.findall(r"^ *```", text, re.MULTILINE))
    for block in found:
        assert block.note in (None, "file", "quotes", "tested by"), block
        if block.note == "quotes":
            source = (ROOT / block.subject).read_text()
            assert " ".join(block.code.split()) in " ".join(source.split()), block
        elif block.note == "tested by":
            for test in block.subject.split(", ") + re.findall(r"\./dev [\w-]+", block.code):
                assert_exists(test)


def prose_of(page):
    return blocks.FENCE.sub("", page.read_text())


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", prose_of(page))
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors_of(target), f"{file}#{anchor}"
