"""Options for a session and for a run. Those that only tune onnxruntime have no effect."""

import warnings
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NoReturn

from anyshape._error import Error
from anyshape._options import count
from anyshape._session import Cancellation

# Configuration entries that change what onnxruntime computes, unless they are "0".
_ENTRIES_THAT_CHANGE_RESULTS = {
    "mlas.enable_gemm_fastmath_arm64_bfloat16",
    "optimization.enable_gelu_approximation",
    "session.model_external_initializers_file_folder_path",
    "session.qdq_matmulnbits_accuracy_level",
}


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


# With slots, a misspelt or unknown option is an error.
@dataclass(slots=True, kw_only=True, eq=False)
class SessionOptions:
    """`intra_op_num_threads` is `threads`, and an override of a dimension is in `fix_dims`."""

    intra_op_num_threads: int = 0

    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _fix_dims: dict[str, int] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        if key in _ENTRIES_THAT_CHANGE_RESULTS and value != "0":
            refuse(f"the configuration entry '{key}'")
        self._entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        self._fix_dims[name] = count(f"the size of dimension '{name}'", size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        refuse("overriding a dimension by its denotation")

    def add_initializer(self, name: str, value: object, /) -> None:
        refuse("replacing an initializer")

    def add_external_initializers(self, names: object, values: object, /) -> None:
        refuse("replacing an initializer")

    def add_external_initializers_from_files_in_memory(self, *files: object) -> None:
        refuse("replacing an initializer")

    def register_custom_ops_library(self, path: str, /) -> None:
        refuse("a library of custom operators")


class RunOptions(Cancellation):
    """Only `terminate` has an effect."""

    def __init__(self) -> None:
        super().__init__()
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str, /) -> str:
        return _entry(self._entries, key)

    def add_active_adapter(self, adapter: object, /) -> None:
        refuse("a LoRA adapter")


def checked(options: object) -> SessionOptions:
    """The `sess_options` of a new session, after a warning about those that have no effect."""

    def warn(message: str) -> None:
        warnings.warn(message, stacklevel=4)

    if options is None:
        return SessionOptions()
    if not isinstance(options, SessionOptions):
        if not hasattr(options, "intra_op_num_threads"):
            given = type(options).__name__
            raise Error("invalid_input", f"sess_options must be a SessionOptions, not {given}")
        warn("sess_options is no anyshape.SessionOptions, so only intra_op_num_threads is read")
        return SessionOptions(intra_op_num_threads=options.intra_op_num_threads)
    if options.enable_profiling:
        warn("enable_profiling writes no file; run `anyshape bench --profile`")
    if options.optimized_model_filepath:
        warn("optimized_model_filepath is not written; anyshape.compile writes a module")
    return options


def refuse(option: str) -> NoReturn:
    raise Error("unsupported", f"{option} could change the results, and Anyshape cannot honour it")


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise Error("invalid_input", f"there is no configuration entry '{key}'")
    return entries[key]
