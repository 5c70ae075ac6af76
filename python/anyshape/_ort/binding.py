from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike, NDArray

from anyshape._containers import NodeArg
from anyshape._error import Error
from anyshape._ort.value import ElementType, OrtValue, device_named, value_at
from anyshape._session import Cancellation, CoreSession
from anyshape._tensor import Tensor


class IOBinding:
    """Where the inputs and outputs of a session's runs are. One thread may use it at a time."""

    def __init__(self, session: CoreSession) -> None:
        self._session = session
        self._input_ports = session.get_inputs() + session.get_overridable_initializers()
        self._output_ports = session.get_outputs()
        self._inputs: dict[str, ArrayLike | OrtValue] = {}
        #: The value to write into, or the device for a new one.
        self._places: dict[str, OrtValue | str] = {}
        self._outputs: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: ArrayLike) -> None:
        self._inputs[_known(name, "input", self._input_ports)] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[_known(name, "input", self._input_ports)] = _value(ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        value = value_at(buffer_ptr, device_type, device_id, element_type, shape)
        self.bind_ortvalue_input(name, value)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._places[_known(name, "output", self._output_ports)] = _value(ortvalue)
        self._outputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run makes a new value on that device."""
        if buffer_ptr is None:
            device = device_named(device_type, device_id)
            self._places[_known(name, "output", self._output_ports)] = device
            self._outputs.pop(name, None)
        elif element_type is None or shape is None:
            raise Error("invalid_input", "buffer_ptr needs element_type and shape")
        else:
            value = value_at(buffer_ptr, device_type, device_id, element_type, shape)
            self.bind_ortvalue_output(name, value)

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were first bound."""
        if len(self._outputs) != len(self._places):
            raise Error("invalid_input", "there are no outputs before run_with_iobinding")
        return [self._outputs[name] for name in self._places]

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [value._tensor.numpy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._places.clear()
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """Every copy has finished when its call returns, and a run follows the default stream."""

    def synchronize_outputs(self) -> None:
        """Every run has finished when its call returns."""

    def _run(self, run_options: Cancellation | None) -> None:
        if not self._places:
            raise Error("invalid_input", "no output is bound")
        session, on_cpu = self._session, self._session._recipe.device == "cpu"

        def is_local(value: object) -> bool:
            return isinstance(value, OrtValue) and (value.device_name() == "cpu") == on_cpu

        feed = {
            name: value.numpy() if isinstance(value, OrtValue) and not is_local(value) else value
            for name, value in self._inputs.items()
        }
        out = {
            name: place._tensor if isinstance(place, OrtValue) and is_local(place) else None
            for name, place in self._places.items()
        }
        results = session.run(list(out), feed, run_options, out=out)
        for (name, place), result in zip(self._places.items(), results, strict=True):
            if isinstance(place, str):
                is_there = result.device == place
                self._outputs[name] = OrtValue(result if is_there else Tensor(result, place))
            elif not is_local(place):
                place.update_inplace(OrtValue(result))


def _known(name: str, what: str, ports: list[NodeArg]) -> str:
    if all(port.name != name for port in ports):
        names = ", ".join(f"'{port.name}'" for port in ports)
        raise Error("invalid_input", f"the model has no {what} '{name}'; its {what}s are {names}")
    return name


def _value(value: object) -> OrtValue:
    if not isinstance(value, OrtValue):
        raise Error("invalid_input", f"expected an OrtValue, not {type(value).__name__}")
    return value
