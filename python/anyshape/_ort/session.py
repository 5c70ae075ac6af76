import os
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Unpack

from anyshape._devices import Device
from anyshape._error import Error
from anyshape._options import CompileOptions, ModelSource, encode_model, plain_options
from anyshape._ort.binding import IOBinding
from anyshape._ort.options import RunOptions, SessionOptions, checked
from anyshape._ort.providers import ProviderOptions, Providers, choose, provider_of
from anyshape._ort.value import OrtValue
from anyshape._recipe import Recipe
from anyshape._session import CoreSession


class InferenceSession(CoreSession):
    """A model on a device. Any number of threads may run it at once, at any shapes.

    `path_or_bytes` is an ONNX model or a module. A module is native code, so it must come from a
    path that ends in ".anyshape", unless it is `trusted`. The files are not needed afterwards.
    `sess_options`, `providers` and `provider_options` are onnxruntime's, and give way to the
    keywords. Its `disabled_optimizers` has no effect.

    `memory_limit` bounds the bytes that all its runs hold together, outputs included and weights
    not. Without `allow_compile`, the code must be in the module or the disk cache. `fix_dims` gives
    sizes to named dimensions, `consts` gives values to inputs, `precision="fp16"` rounds the
    operands of products to float16, `precision="fast"` to 16 bits where the device gains by that,
    and `fast_math=False` forbids algorithms that round more loosely than the model's own.

    It pickles as its path and these arguments, and unpickling opens it again. That fails if its
    files have other contents by then.
    """

    __module__ = "anyshape"

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        *,
        device: str | Device | None = None,
        threads: int | None = None,
        memory_limit: int | None = None,
        allow_compile: bool = True,
        trusted: bool = False,
        disabled_optimizers: Collection[str] | None = None,
        **compile_options: Unpack[CompileOptions],
    ) -> None:
        self.__options = options = checked(sess_options)
        self.__provider = (
            choose(providers, provider_options) if device is None else provider_of(str(device))
        )
        compile_options["fix_dims"] = {
            **options._fix_dims,
            **(compile_options.get("fix_dims") or {}),
        }
        recipe = Recipe(
            *encode_model(path_or_bytes),
            device=self.__provider.device,
            threads=options.intra_op_num_threads if threads is None else threads,
            memory_limit=memory_limit,
            allow_compile=allow_compile,
            compile_options=plain_options(compile_options),
            trusted=trusted,
        )
        super().__init__(recipe)

    @property
    def _model_path(self) -> str | None:
        """Libraries read this private name of onnxruntime's."""
        return os.fsdecode(self._recipe.model) if self._recipe.is_path else None

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on a new thread, which then gives `callback` the outputs, `user_data`, and the
        message of an error or else an empty string."""
        feed = dict(input_feed)

        def work() -> None:
            try:
                results, message = self.run(output_names, feed, run_options), ""
            except Error as error:
                results, message = [], str(error)
            callback(results, user_data, message)

        threading.Thread(target=work).start()

    def end_profiling(self) -> str:
        """The name of the profile's file, which is empty since none is written."""
        return ""

    def get_session_options(self) -> SessionOptions:
        return self.__options

    def get_providers(self) -> list[str]:
        """The one that runs the whole model."""
        return [self.__provider.name]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {self.__provider.name: dict(self.__provider.options)}

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        """Opens the model again, while no run is in flight. A failure changes nothing."""
        provider = choose(providers, provider_options)
        if provider.device != self.__provider.device:
            self._move_to(provider.device)
        self.__provider = provider

    def enable_fallback(self) -> None:
        """Work never moves to another device."""

    def disable_fallback(self) -> None:
        """Work never moves to another device."""

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if not isinstance(iobinding, IOBinding) or iobinding._session is not self:
            raise Error("invalid_input", "iobinding must come from this session's io_binding()")
        iobinding._run(run_options)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """The outputs are on the CPU."""
        binding = self.io_binding()
        for name, value in input_dict_ort_values.items():
            binding.bind_ortvalue_input(name, value)
        names = output_names or [port.name for port in self.get_outputs()]
        for name in names:
            binding.bind_output(name)
        binding._run(run_options)
        return [binding._outputs[name] for name in names]
