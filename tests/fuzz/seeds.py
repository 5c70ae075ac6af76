"""Where each fuzz target starts: inputs made from this project's tests, docs and examples."""

import hashlib
import io
import itertools
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import anyshape
from anyshape import rtc

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "tests/python" / folder) for folder in ("", "operators", "rtc")]


def texts(*patterns):
    paths = [path for pattern in patterns for path in sorted(ROOT.glob(pattern))]
    return [path.read_text() for path in paths]


def matches(expression, *patterns):
    flags = re.DOTALL | re.MULTILINE
    return [found for text in texts(*patterns) for found in re.finditer(expression, text, flags)]


def onnx_models():
    """Runs the operators' tests as far as their models, and compiles none."""
    import onnx_models
    import random_graphs

    models = [random_graphs.Graph(seed).model().bytes for seed in range(200)]

    def keep(model, *arguments, **options):
        models.append(model.bytes)

    def keep_and_skip(model, *arguments, **options):
        models.append(model)
        pytest.skip()

    folder = ROOT / "tests/python/operators"
    left_out = ["onnx_suite", "random_graphs", "table", "matrices"]
    with (
        mock.patch.multiple(onnx_models.Model, check=keep, check_feeds=keep),
        mock.patch.multiple(anyshape, InferenceSession=keep_and_skip, compile=keep_and_skip),
    ):
        ignored = [f"--ignore={folder}/test_{name}.py" for name in left_out]
        pytest.main(["-p", "no:terminal", str(folder), *ignored])
    return [model for model in models if isinstance(model, bytes)]


def ir_texts():
    literals = [found[2] for found in matches(r'R"(\w*)\((.*?)\)\1"', "tests/**/*.cpp")]
    return [text.encode() for text in literals if re.match(r"\s*(%0|symbol|kernel) ", text)]


def kernel_sources():
    import test_language

    files = ["docs/*.md", "examples/*.py", "tests/python/rtc/*.py"]
    sources = [found[0] for found in matches(r"kernel \w+\([^\n]*-> .*?\}(?=\"|\n```)", *files)]
    sources += [marked.replace("▸", "") for marked, _ in test_language.MISTAKES]
    return [source.replace("{{", "{").replace("}}", "}").encode() for source in sources]


def compiled(model, target, **options):
    with tempfile.TemporaryDirectory() as folder:
        anyshape.compile(model, f"{folder}/module", [target], **options)
        return Path(folder, "module").read_bytes()


def small_models():
    """Between them they have a prepare Plan, checks, every kind of step, and a growth."""
    from onnx_models import Input, Model, ints, single, weights

    body = """(int64 iteration, bool on, float[?] a) => (bool next, float[?] b) {
      next = Identity(on)
      b = Concat<axis = 0>(a, x)
    }"""
    branches = """
      then_branch = t () => (float[?] a) { a = Neg(x) },
      else_branch = e () => (float[?] b) { b = Concat<axis = 0>(x, x) }"""
    x, count, flag = Input("n"), Input("", np.int64), Input("", np.bool_)
    models = [
        single("MatMul", Input("n 2"), weights(2, 2)),
        single("Gather", Input("n 2"), Input("m", np.int64)),
        single("Concat", Input("n past 2"), Input("n new 2"), axis=1),
        single("NonZero", x),
        single("Pad", x, ints(1, 2), mode="reflect"),
        Model(f"y = Loop<body = g {body}>(count, flag, x)", x=x, count=count, flag=flag),
        Model(f"y = If<{branches}>(flag)", x=x, flag=flag),
    ]
    return [model.bytes for model in models]


def parts_of(module):
    """A module's manifest, without its list of blobs, and the blobs."""
    start = module.rindex(b'{"blobs":')
    manifest, _ = json.JSONDecoder().raw_decode(module[start:].decode(errors="replace"))
    places = manifest.pop("blobs")
    return manifest, [module[place["offset"] :][: place["size"]] for place in places]


def contents_of(module, most_bytes):
    """In the form that module.cpp describes. Any blob but the Plans is cut at `most_bytes`."""
    manifest, blobs = parts_of(module)
    plans = {program["plans"] for program in manifest["programs"]}
    blobs = [blob if i in plans else blob[:most_bytes] for i, blob in enumerate(blobs)]
    text = '{"blobs":<table>,' + json.dumps(manifest, separators=(",", ":"))[1:]
    return b"<blob>".join([text.encode(), *blobs])


def modules():
    models = small_models()
    files = [path.read_bytes() for path in sorted(ROOT.glob("tests/formats/*.anyshape"))]
    files += [compiled(model, target) for model in models for target in ("x86-64-v2", "spirv")]
    files += [compiled(models[0], target, strip=True) for target in ("x86-64-v2", "gfx942")]
    files += [compiled(models[1], "sm_80", consts={"b": np.int64([0])}, fix_dims={"n": 3})]
    pair = rtc.Program("kernel f() -> y { y = 1 }\nkernel g() -> y { y = 2 }")
    pair.compile("--offload-arch=spirv")
    return [pair.code, *files, *(contents_of(file, most) for file in files for most in (8, 8192))]


def glslang(source, *options):
    """None for a source that is no whole compute shader."""
    with tempfile.TemporaryDirectory() as folder:
        words = ["glslangValidator", "--quiet", "-g0", "--target-env", "vulkan1.2", *options]
        done = subprocess.run([*words, "-o", f"{folder}/code"], input=source, capture_output=True)
        return Path(folder, "code").read_bytes() if done.returncode == 0 else None


def shaders():
    found = [glslang(b"", path) for path in sorted(ROOT.glob("tests/native/shaders/*.comp"))]
    literals = [text[1] for text in matches(r'R"\((.*?)\)"', "tests/native/*.cpp")]
    literals += [text[1] for text in matches(r'"""(.*?)"""', "tests/python/rtc/*.py")]
    for text in (text for text in literals if "void main" in text):
        found.append(glslang(f"#version 460\n{text}".encode(), "--stdin", "-S", "comp"))
    for model in small_models()[1:3]:
        manifest, blobs = parts_of(compiled(model, "spirv"))
        found.append(blobs[manifest["programs"][0]["image"]])
    return [shader for shader in found if shader]


def arrays():
    types = ["?", "i1", "<u2", ">i4", "<i8", "<f2", ">f4", "<f8", "V2", "<U2", "i1,f4"]
    shapes = [(), (0,), (3,), (2, 3), (2, 0, 2), (1, 2, 1, 3)]
    for dtype, shape, order, major in itertools.product(types, shapes, "CF", (1, 2, 3)):
        file = io.BytesIO()
        np.lib.format.write_array(file, np.zeros(shape, dtype, order), (major, 0))
        yield file.getvalue()


@dataclass
class Target:
    seeds: Callable[[], Iterable[bytes]]
    most_bytes: int
    #: The sources whose short string literals make its dictionary.
    sources: tuple[str, ...] = ()


SCALARS = ("src/sym/parse.cpp", "src/tensor/operations.cpp", "src/base/dtype.cpp")
TARGETS = {
    "onnx": Target(onnx_models, 4096, ("src/onnx/**/*.cpp",)),
    "ir": Target(ir_texts, 2048, (*SCALARS, "src/tensor/*parse.cpp", "src/*/text.cpp")),
    "language": Target(kernel_sources, 2048, (*SCALARS, "src/language/*.cpp")),
    "module": Target(modules, 16384, ("src/module/*.cpp",)),
    "spirv": Target(shaders, 16384),
    "npy": Target(arrays, 1024, ("src/cli/npy.cpp",)),
}


def write(name, folder):
    """Makes the folder `seeds` and the dictionary `words`."""
    target = TARGETS[name]
    words = {found[1] for found in matches(r'"([!#-\[\]-~]{1,32})"', *target.sources)}
    words |= {str(2**bits - less) for bits in (16, 31, 32, 62, 63) for less in (0, 1)}
    (folder / "words").write_text("".join(f'"{word}"\n' for word in sorted(words)))
    inputs = [seed for seed in target.seeds() if len(seed) <= target.most_bytes]
    (folder / "seeds").mkdir()
    for seed in inputs:
        (folder / "seeds" / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
