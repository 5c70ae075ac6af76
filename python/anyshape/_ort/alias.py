import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

from anyshape import _ort
from anyshape._error import Error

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


def replace_onnxruntime() -> None:
    """From now on, `import onnxruntime` in this process gives Anyshape, whether it is installed
    or not. Call this before importing the libraries that use it."""
    if present := sys.modules.get("onnxruntime"):
        if getattr(present, "InferenceSession", None) is _ort.InferenceSession:
            return
        raise Error(
            "unsupported",
            "onnxruntime is imported already, and its users would go on using it; "
            "call replace_onnxruntime() before importing them",
        )
    names = {name: getattr(_ort, name) for name in _ort.__all__}
    for path in _MODULES:
        # A package with nowhere to search, so that no part of the real one can be imported.
        module = sys.modules[path] = module_from_spec(ModuleSpec(path, None, is_package=True))
        vars(module).update(names, __version__=_VERSION)
        parent, _, name = path.rpartition(".")
        if parent:
            vars(module).update(dict.fromkeys(_ERRORS, Error))
            setattr(sys.modules[parent], name, module)
