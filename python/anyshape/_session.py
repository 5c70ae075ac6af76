from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import ArrayLike

from anyshape import _native
from anyshape._containers import NodeArg, containers_among, node_args, take_apart
from anyshape._error import Error
from anyshape._recipe import Recipe
from anyshape._tensor import SupportsDLPack, Tensor


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class Cancellation:
    def __init__(self) -> None:
        self._cancel = _native.Flag()

    @property
    def terminate(self) -> bool:
        """While true, runs with these options end as "cancelled". Any thread may set it."""
        return self._cancel.value

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._cancel.value = bool(value)


class CoreSession:
    """A model on a device: `InferenceSession` without its onnxruntime compatibility layer."""

    def __init__(self, recipe: Recipe) -> None:
        self._open(recipe, recipe.read())

    def _open(self, recipe: Recipe, source: _native.Source) -> None:
        self.__model = _native.open(source, recipe.options())
        self.__input_containers = containers_among(CoreSession.get_inputs(self))
        self.__output_containers = containers_among(CoreSession.get_outputs(self))
        # The recipe already holds a model that was given as bytes.
        self.__files = source if recipe.is_path else None
        self._recipe = recipe.from_any_folder()

    def _move_to(self, device: str) -> None:
        self._open(replace(self._recipe, device=device), self.__files or self._recipe.read())

    def __getstate__(self) -> dict[str, Any]:
        """Pickles the recipe and a subclass's attributes, but not the loaded model."""
        state = {k: v for k, v in vars(self).items() if not k.startswith("_CoreSession__")}
        if self.__files is not None:
            state["_recipe"] = self._recipe.held_to(self.__files)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # A copy is most likely one of several workers on its machine.
        self._open(replace(self._recipe, share_weights=True), self._recipe.read())

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike | SupportsDLPack | Mapping[Any, Any] | None],
        run_options: Cancellation | None = None,
        *,
        out: Mapping[str, Tensor | None] | None = None,
    ) -> list[Any]:
        """Returns the named outputs, or all for None, as arrays that no later run touches.

        A sequence is a list, a map is a dict, and an empty optional is None.

        The outputs that `out` names stay on the device: each is written into its Tensor, which may
        overlap an input, or into a new one for None, and is returned as a Tensor.
        """
        if type(input_feed) is not dict:
            if not isinstance(input_feed, Mapping):
                raise Error("invalid_input", "input_feed must map the inputs' names to arrays")
            input_feed = dict(input_feed)
        if isinstance(output_names, str):
            raise Error("invalid_input", f"output_names must be a list, as [{output_names!r}]")
        if not (run_options is None or isinstance(run_options, Cancellation)):
            raise Error("invalid_input", "run_options must be an anyshape.RunOptions")
        cancel = None if run_options is None else run_options._cancel
        if self.__input_containers:
            input_feed = take_apart(input_feed, self.__input_containers)
        places = None if out is None else _places(out, self.__output_containers)
        results = self.__model.run(output_names, input_feed, cancel, places)
        if places:
            return [Tensor._of(it) if type(it) is _native.Tensor else it for it in results]
        return results

    def get_inputs(self) -> list[NodeArg]:
        return node_args(self.__model.inputs())

    def get_outputs(self) -> list[NodeArg]:
        return node_args(self.__model.outputs(), maps="seq({})")

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The initializers that a run may give other values."""
        return node_args(self.__model.initializers())

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(*self.__model.metadata())

    def release_memory(self) -> None:
        """Frees the memory that is kept between runs."""
        self.__model.release_memory()

    def _specialised(self) -> list[str]:
        return self.__model.specialised_inputs()


def _places(
    out: Mapping[str, Tensor | None], containers: Mapping[str, str]
) -> dict[str, _native.Tensor | None]:
    if not isinstance(out, Mapping):
        raise Error("invalid_input", "out must map the outputs' names to Tensors or None")
    for name, tensor in out.items():
        if name in containers or str(name).rpartition("#")[0] in containers:
            raise Error("invalid_input", f"output '{name}' is not a tensor, so it cannot be in out")
        if tensor is not None and not isinstance(tensor, Tensor):
            given = type(tensor).__name__
            raise Error("invalid_input", f"out['{name}'] must be a Tensor or None, not {given}")
    return {name: None if tensor is None else tensor._native for name, tensor in out.items()}
