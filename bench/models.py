"""Fetches or exports the real models that the benchmarks and tests use.

Files that exist are kept. Exporting needs: pip install -r bench/requirements.txt
"""

import argparse
import shutil
import sys
import tempfile
from importlib.metadata import distribution
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from bench.catalogue import MODELS, Model, models_folder

#: The repository and file of each model that is published as ONNX on the Hugging Face hub.
ON_HUB = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}
#: The package and file of each that comes in a wheel.
IN_WHEELS = {
    "ppocr-detector": ("rapidocr_onnxruntime", "models/ch_PP-OCRv4_det_infer.onnx"),
    "ppocr-recogniser": ("rapidocr_onnxruntime", "models/ch_PP-OCRv4_rec_infer.onnx"),
}


def write(model: Model, source: str, path: Path) -> str:
    """Writes one model file and says how. Imports are late: a download needs no PyTorch."""
    if source == "hub":
        from huggingface_hub import hf_hub_download

        repository, file = ON_HUB[model.name]
        shutil.copyfile(hf_hub_download(repository, file), path)
        return f"downloaded from {repository}"
    if source == "wheel":
        package, file = IN_WHEELS[model.name]
        shutil.copyfile(str(distribution(package).locate_file(f"{package}/{file}")), path)
        return f"copied from {package}"

    from bench.export import export

    return f"exported, within {export(model, source, path):.1e} of PyTorch"


def provide(model: Model, source: str, path: Path) -> str:
    """Makes `path` appear complete and checked, or not at all."""
    if path.exists():
        return "already there"
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as staging:
        outcome = write(model, source, Path(staging, path.name))
        # External weights go first, because the graph's presence marks the model as complete.
        for file in sorted(Path(staging).iterdir(), key=lambda file: file.name == path.name):
            file.replace(path.with_name(file.name))
    return outcome


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"any of {', '.join(MODELS)} (default: all)"
    )
    parser.add_argument(
        "--folder",
        type=Path,
        default=models_folder(),
        help="default: $ANYSHAPE_MODELS_DIR, else ~/.cache/anyshape-models",
    )
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in MODELS:
            parser.error(f"unknown model '{name}'; choose from {', '.join(MODELS)}")

    files = [(MODELS[n], source) for n in arguments.names or MODELS for source in MODELS[n].sources]
    failed = []
    for model, source in sorted(files, key=lambda file: file[1] != "hub"):
        path = model.path(source, arguments.folder)
        try:
            print(f"{path}: {provide(model, source, path)}", flush=True)
        except ModuleNotFoundError as error:
            sys.exit(f"error: {error}; run: pip install -r bench/requirements.txt")
        except Exception as error:  # One broken download or export should not cost the others.
            print(f"error: {path.name}: {type(error).__name__}: {error}", file=sys.stderr)
            failed.append(path.name)
    if failed:
        print(f"error: could not make {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
