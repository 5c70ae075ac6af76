"""The page of `inspect --html`, as headless Chromium shows it."""

import html
import json
import os
import re
import subprocess

import odd_names
import onnx.parser
import pytest
import small_models as small

# It runs after the page's own scripts, and leaves what it sees in the page. It also chooses each
# group in turn, by a click on its row.
PROBE = """<script>
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const texts = (selector, root) => all(selector, root).map((element) => element.textContent);
const seen = {
  title: document.title,
  header: document.querySelector("header").textContent,
  families: all("#families tr").map((row) => texts("th, td", row)),
  rows: all(".row").map((row) => ({
    depth: Number(row.style.getPropertyValue("--depth")),
    name: texts(".name > *", row),
    shape: texts(".shape > *", row),
  })),
  edges: rows.flatMap((row) => [...row.from].map((source) => [source.index, row.index])),
  paths: all(".edge").map((path) => path.getTotalLength()),
  blocks: all(".arena .block").map((block) => block.getBoundingClientRect()),
  arenas: facts.arenas,
  bars: all(".profile .block").length,
  elements: [...new Set(all("body *:not(script)").map((element) => element.tagName))],
  overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
  details: all("a.row").map((row) => {
    row.click();
    window.dispatchEvent(new Event("hashchange"));
    return row.matches(".chosen") && texts("#details")[0];
  }),
};
const box = document.querySelector("input");
box.value = "softmax";
box.dispatchEvent(new Event("input"));
seen.found = texts(".row:not(.unmatched) .name > span");
document.body.replaceChildren(Object.assign(html("output"), { textContent: JSON.stringify(seen) }));
</script>"""

CHROMIUM = [
    "chromium",
    "--headless",
    "--no-sandbox",  # It has none for root, or in most containers; the page is our own.
    "--disable-gpu",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--window-size=1400,900",
    "--enable-logging=stderr",
]
NO_BUS = {"DBUS_SESSION_BUS_ADDRESS": "disabled:", "DBUS_SYSTEM_BUS_ADDRESS": "disabled:"}

# Halves x while its sum is above 1, taking the sine of an iteration that has a negative element.
CONTROL = """<ir_version: 10, opset_import: ["" : 18]>
g (float[n] x) => (float[n] last, int64[1, k] places) {
    always = Constant<value = bool {1}>()
    start = Exp(x)
    [loop] last = Loop("", always, start) <
        body = iteration (int64 i, bool unused, float[n] before) => (bool more, after) {
            zero = Constant<value = float {0}>()
            one = Constant<value = float {1}>()
            least = ReduceMin<keepdims = 0>(before)
            negative = Less(least, zero)
            [choice] after = If(negative) <
                then_branch = a () => (sine) { sine = Sin(before) },
                else_branch = b () => (half) { half = Sub(before, one) }
            >
            total = ReduceSum<keepdims = 0>(after)
            more = Greater(total, one)
        }
    >
    places = NonZero(last)
}"""


@pytest.fixture
def look_at(command, tmp_path):
    """Writes the page for the given words, and gives what the probe sees there."""

    def look(*words):
        page = tmp_path / "page.html"
        assert command("inspect", *words, "--html", page).stdout == f"wrote {page}\n"
        text = page.read_text()
        assert not re.search(r"<(script|link)[^>]*(src|href)=|url\(|@import", text)
        page.write_text(text.replace("</body>", PROBE + "</body>"))
        browser = subprocess.run(
            [*CHROMIUM, f"--user-data-dir={tmp_path / 'browser'}", "--dump-dom", page.as_uri()],
            env=os.environ | NO_BUS,
            capture_output=True,
            text=True,
            timeout=120,
            check=True,
        )
        assert not [line for line in browser.stderr.splitlines() if ":CONSOLE" in line]
        seen = json.loads(html.unescape(re.search("<output>(.*)</output>", browser.stdout)[1]))
        assert seen["overflow"] <= 0 and all(seen["details"])
        assert len(seen["paths"]) == len(seen["edges"]) and min(seen["paths"]) > 0
        return seen

    return look


def row_of(seen, text):
    return next(i for i, row in enumerate(seen["rows"]) if text in " ".join(row["name"]))


def test_the_page_has_the_graph_the_loops_the_arena_and_the_profile(command, look_at, tmp_path):
    model, profile = small.save(small.classifier(), tmp_path), tmp_path / "profile.json"
    profile.write_text(command("bench", model, "--dim", "batch=3", "--profile", "--json").stdout)
    measured = json.loads(profile.read_text())
    assert measured["inputs"][0]["shape"] == [3, small.PIXELS]
    assert 0 < measured["best_ms"] <= measured["median_ms"] <= measured["p90_ms"]
    plan = json.loads(command("inspect", model, "--dim", "batch=3", "--json").stdout)
    assert sum(entry["operations"] for entry in measured["profile"]) == plan["operations"]
    seen = look_at(model, "--profile", profile)

    assert "batch = 3" in seen["header"] and "guessed" not in seen["header"]
    first, *groups, last = seen["rows"]
    assert (first["name"][0], last["name"][0]) == ("x", "y")
    assert groups[-1]["shape"] == ["f32 3 × 10", "row-major · [batch, 10]"]  # noqa: RUF001
    assert any(group["shape"][1].startswith("channels last") for group in groups)
    assert all([i, i + 1] in seen["edges"] for i in range(len(groups) + 1))
    assert all(
        "Loop nest" in text and "for " in text and "Time" in text for text in seen["details"]
    )
    assert len(seen["found"]) == 2 and all("Softmax" in name for name in seen["found"])
    assert seen["bars"] == len(groups) and "GFLOP/s" in seen["families"][0]

    (arena,) = seen["arenas"]
    assert arena["bytes"] == plan["arena_bytes"] and len(seen["blocks"]) >= len(groups) - 1
    for i, a in enumerate(seen["blocks"]):
        for b in seen["blocks"][:i]:
            across = min(a["right"], b["right"]) - max(a["left"], b["left"])
            up = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
            assert min(across, up) < 1

    other = small.save(small.perceptron(), tmp_path)
    words = "inspect", other, "--html", tmp_path / "other.html", "--profile", profile
    assert "the profile of another model" in command(*words, status=1).stderr
    for text, problem in {"[" * 9999: "nests", "us": "not JSON", "{}": "no 'profile'"}.items():
        profile.write_text(text)
        assert problem in command(*words, status=1).stderr
    assert not (tmp_path / "other.html").exists()


def test_the_page_nests_control_flow_and_shows_what_a_loop_carries(look_at, tmp_path):
    seen = look_at(small.save(onnx.parser.parse_model(CONTROL), tmp_path), "--target", "sm_80")
    assert "guessed" in seen["header"] and seen["bars"] == 0
    names = "Exp", "'loop'", "ReduceMin", "'choice'", "Sin", "else", "Sub", "ReduceSum", "places"
    places = [row_of(seen, name) for name in names]
    assert places == sorted(places)
    assert [seen["rows"][place]["depth"] for place in places] == [0, 0, 1, 1, 2, 1, 2, 1, 0]
    start, _, least, _, sine, _, lower, total, _ = places
    for source, user in (start, least), (sine, total), (lower, total), (sine, least):
        assert [source, user] in seen["edges"]
    assert [sine, lower] in seen["edges"], "the next iteration may take the other branch"
    assert all("threads" in text for text in seen["details"])


def test_a_stripped_module_keeps_its_graph_and_arena(command, look_at, tmp_path):
    module = tmp_path / "model.anyshape"
    model = small.save(small.perceptron(), tmp_path)
    command("compile", model, "-o", module, "--strip", "--target", "cpu")
    seen = look_at(module, "--dim", "batch=8")
    assert "stripped" in seen["header"] and all("stripped" in text for text in seen["details"])
    assert [row["name"][0] for row in seen["rows"]][-2:] == ["MatMul", "y"]
    assert seen["edges"] == [[0, 1], [1, 2], [2, 3]] and len(seen["blocks"]) == 1


def test_names_stay_text_in_the_page(look_at, tmp_path):
    seen = look_at(odd_names.save(tmp_path))
    assert seen["title"] == "model.onnx · Anyshape" and "IMG" not in seen["elements"]
    shown = [row["name"][0] for row in seen["rows"]]
    for name in odd_names.NAMES.values():
        spelt = re.sub("[\0-\x1f\x7f-\x9f\u2028\u202e]", lambda c: f"\\u{ord(c[0]):04x}", name)
        assert spelt in shown
