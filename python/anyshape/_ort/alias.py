import sys
from functools import partial
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from pathlib import Path

from anyshape import _ort
from anyshape._error import Error
from anyshape._ort import installed

# The release whose interface this follows. Libraries compare it with the least that they need.
_VERSION = "1.32.0"

# Libraries import these to catch them, and each of them is Error.
_ERRORS = (
    "EPFail",
    "EngineError",
    "Fail",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "NoModel",
    "NoSuchFile",
    "NotImplemented",
    "RuntimeException",
)

# The package, and the private modules that libraries take those names from. Parents come first.
_MODULES = (
    "onnxruntime",
    "onnxruntime.capi",
    "onnxruntime.capi._pybind_state",
    "onnxruntime.capi.onnxruntime_inference_collection",
    "onnxruntime.capi.onnxruntime_pybind11_state",
)


def replace_onnxruntime(*, fallback: bool = False) -> None:
    """From now on, `import onnxruntime` in this process gives Anyshape, whether it is installed
    or not. Call this before importing the libraries that use it.

    With `fallback`, a model that is refused as unsupported opens in the installed onnxruntime,
    after a warning.
    """
    session = installed.FallbackSession if fallback else _ort.InferenceSession
    if present := sys.modules.get("onnxruntime"):
        if getattr(present, "InferenceSession", None) is session:
            return
        raise Error(
            "unsupported",
            "onnxruntime is imported already, and its users would go on using it; "
            "call replace_onnxruntime() before importing them",
        )
    found = find_spec("onnxruntime")
    folders = found.submodule_search_locations or [] if found else []
    if fallback and not folders:
        raise Error("unsupported", "fallback=True needs onnxruntime, which is not installed")
    names = {name: getattr(_ort, name) for name in _ort.__all__} | {"InferenceSession": session}
    for path in _MODULES:
        # The installed package's tools are found in its folders.
        spec = ModuleSpec(path, None, is_package=True)
        spec.submodule_search_locations = [str(Path(it, *path.split(".")[1:])) for it in folders]
        module = sys.modules[path] = module_from_spec(spec)
        vars(module).update(names, __version__=_VERSION)
        parent, _, name = path.rpartition(".")
        if parent:
            vars(module).update(dict.fromkeys(_ERRORS, Error))
            setattr(sys.modules[parent], name, module)
        if folders and name.endswith("_state"):
            vars(module).update(__getattr__=partial(installed.native_name, path))
