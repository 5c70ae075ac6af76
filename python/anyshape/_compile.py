from collections.abc import Iterable
from typing import Unpack

from anyshape import _native
from anyshape._options import (
    CompileOptions,
    FilePath,
    ModelSource,
    encode_model,
    encode_path,
    native_options,
    plain_options,
)


def compile(
    model: ModelSource,
    output: FilePath,
    targets: Iterable[str] | None = None,
    *,
    strip: bool = False,
    trusted: bool = False,
    **compile_options: Unpack[CompileOptions],
) -> None:
    """Writes a module that runs `model` at any shape.

    The default targets are "cpu", which is every level of this machine's architecture, and "spirv"
    for every GPU. `strip` leaves the graph out and stores a CPU's weights packed. The other options
    are those of `InferenceSession`. `output` must not be one of the model's own files.
    """
    options = native_options(plain_options(compile_options), trusted)
    for target in [targets] if isinstance(targets, str) else targets or []:
        options.add_target(str(target))
    options.set_strip(bool(strip))
    _native.compile(*encode_model(model), encode_path(output), options)
