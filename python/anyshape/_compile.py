from collections.abc import Iterable, Mapping

from numpy.typing import ArrayLike

from anyshape import _native
from anyshape._options import FilePath, ModelSource, compile_options, encode_model, encode_path


def compile(
    model: ModelSource,
    output: FilePath,
    targets: Iterable[str] | None = None,
    *,
    strip: bool = False,
    fix_dims: Mapping[str, int] | None = None,
    consts: Mapping[str, ArrayLike] | None = None,
    precision: str = "fp32",
    fast_math: bool = True,
    trusted: bool = False,
) -> None:
    """Writes a module that runs `model` at any shape.

    The default targets are "cpu", which is every level of this machine's architecture, and "spirv"
    for every GPU. `strip` leaves the graph out and stores a CPU's weights packed. The other options
    are those of `InferenceSession`. `output` must not be one of the model's own files.
    """
    options = compile_options(fix_dims, consts, precision, fast_math, trusted)
    for target in [targets] if isinstance(targets, str) else targets or []:
        options.add_target(str(target))
    options.set_strip(bool(strip))
    _native.compile(*encode_model(model), encode_path(output), options)
