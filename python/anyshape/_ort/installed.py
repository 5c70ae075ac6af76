"""The installed onnxruntime, while Anyshape has its name. It is loaded only when it is needed."""

import importlib
import sys
import threading
import warnings
from functools import cache
from types import ModuleType
from typing import Any

from anyshape._error import Error
from anyshape._ort.options import SessionOptions
from anyshape._ort.session import InferenceSession

_IMPORTING = threading.Lock()


def _take_modules() -> dict[str, ModuleType]:
    """Those of the package itself, which leave `sys.modules`. Its tools stay."""
    core = [name for name in list(sys.modules) if f"{name}.".startswith("onnxruntime.capi.")]
    return {name: sys.modules.pop(name) for name in ["onnxruntime", *core] if name in sys.modules}


@cache
def _modules() -> dict[str, ModuleType]:
    with _IMPORTING:
        ours = _take_modules()
        try:
            importlib.import_module("onnxruntime")
        finally:
            theirs = _take_modules()
            sys.modules.update(ours)
        return theirs


def native_name(module: str, name: str) -> Any:
    """What its tools take from its native library, such as the routines that quantise weights."""
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(_modules()[module], name)


def _open(
    path_or_bytes: object,
    sess_options: object = None,
    providers: object = None,
    provider_options: object = None,
    **_: object,
) -> object:
    package = _modules()["onnxruntime"]
    options = package.SessionOptions()
    if isinstance(sess_options, SessionOptions):
        options.intra_op_num_threads = sess_options.intra_op_num_threads
        for key, value in sess_options._entries.items():
            options.add_session_config_entry(key, value)
        for name, size in sess_options._fix_dims.items():
            options.add_free_dimension_override_by_name(name, size)
    return package.InferenceSession(path_or_bytes, options, providers, provider_options)


class _FallsBack(type):
    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        try:
            return super().__call__(*arguments, **keywords)
        except Error as error:
            # A subclass's own methods would be lost.
            if error.code != "unsupported" or cls is not FallbackSession:
                raise
            warnings.warn(f"this model runs in onnxruntime, since {error}", stacklevel=2)
        return _open(*arguments, **keywords)


class FallbackSession(InferenceSession, metaclass=_FallsBack):
    """Gives a session of the installed onnxruntime for a model that is refused as unsupported."""
