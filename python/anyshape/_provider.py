"""The plug-in through which ONNX Runtime runs models on Anyshape."""

from pathlib import Path

from anyshape._error import Error


def provider_library() -> str:
    """The path for `onnxruntime.register_execution_provider_library`."""
    library = Path(__file__).absolute().parent / "lib" / "libanyshape_provider.so"
    if not library.exists():
        raise Error("unsupported", "this build of anyshape has no compiler, and so no plug-in")
    return str(library)
