import subprocess

import onnx
import small_models as small
from programs import assert_runs_the_perceptron, output_of

STRUCTURES = """<ir_version: 10, opset_import: ["": 21]>
g (string[] words, seq(float[]) parts) => (string[] loud, float[] squeezed) {
  mark = Constant<value_string = "!">()
  loud = StringConcat(words, mark)
  joined = ConcatFromSequence<axis = 0>(parts)
  squeezed = Squeeze(joined)
}"""


def test_a_c_program_with_only_the_runtime_runs_a_stripped_module(build_dir, command, tmp_path):
    program, module = build_dir / "tests/c/run_module", tmp_path / "model.anyshape"
    libraries = output_of("ldd", program)
    assert "libanyshape_runtime" in libraries
    assert "LLVM" not in libraries and "libanyshape_compiler" not in libraries

    command("compile", small.save(small.perceptron(), tmp_path), "-o", module, "--strip")
    assert_runs_the_perceptron(program, module)


def test_without_the_compiler_the_error_names_the_command(build_dir, tmp_path):
    words = [build_dir / "tests/c/run_module", small.save(small.perceptron(), tmp_path)]
    result = subprocess.run(words, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert "anyshape compile" in result.stderr


def test_the_libraries_export_only_the_api(build_dir):
    for library in ("runtime", "compiler"):
        path = build_dir / f"lib/libanyshape_{library}.so"
        names = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", path).split()
        assert names and all(name.startswith("anyshape_") for name in names)


def test_the_api_through_its_cpp_wrapper(build_dir, tmp_path):
    model = small.difference()
    model.domain, model.doc_string, model.model_version = "its domain", "its text", 7
    model.graph.doc_string = "its graph's text"
    path = small.save(model, tmp_path)
    structures = tmp_path / "structures.onnx"
    onnx.save(onnx.parser.parse_model(STRUCTURES), structures)
    output_of(build_dir / "tests/c/api_checks", path, tmp_path / "model.anyshape", structures)
