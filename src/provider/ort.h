#pragma once

// What the plug-in uses of ONNX Runtime's C API. That API is a table of functions which only grows
// at its end, so a function is declared here by its position in the table.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace anyshape::provider::ort {

/// That of ONNX Runtime 1.23, the first with plug-ins.
inline constexpr uint32_t api_version = 23;

struct Attribute;
struct Device;
struct Graph;
struct HardwareDevice;
struct KernelContext;
struct Logger;
struct Node;
struct Pairs;
struct SessionOptions;
struct Status;
struct SupportInfo;
struct TensorInfo;
struct TypeInfo;
struct Value;
struct ValueInfo;

enum class Code : int { fail = 1, invalid_argument = 2, not_implemented = 9 };
enum class Severity : int { info = 1, warning = 2 };
enum class HardwareKind : int { cpu };
enum class TypeKind : int { unknown, tensor };
enum class AttributeKind : int {
  undefined,
  integer,
  integers,
  real,
  reals,
  text,
  texts,
  graph,
  tensor
};

using Table = void (*const*)();

struct ApiBase {
  Table (*get_api)(uint32_t version);
  const char* (*get_version)();
};

// ---- What a plug-in implements. A function that is left null has a default. ----

struct Kernel {
  uint32_t version = api_version;
  Status* (*create_state)(Kernel*, void* context, void** state);
  Status* (*compute)(Kernel*, void* state, KernelContext*);
  void (*release_state)(Kernel*, void* state);
};

struct Provider {
  uint32_t version = api_version;
  const char* (*get_name)(const Provider*);
  Status* (*get_capability)(Provider*, const Graph*, SupportInfo*);
  Status* (*compile)(Provider*, const Graph** graphs, const Node** fused_nodes, size_t count,
                     Kernel** kernels, Node** context_nodes);
  void (*release_kernels)(Provider*, Kernel** kernels, size_t count);
  void (*others[8])() = {};
};

struct Factory {
  uint32_t version = api_version;
  const char* (*get_name)(const Factory*);
  const char* (*get_vendor)(const Factory*);
  Status* (*get_devices)(Factory*, const HardwareDevice* const* hardware, size_t hardware_count,
                         Device** devices, size_t room, size_t* count);
  Status* (*create_provider)(Factory*, const HardwareDevice* const*, const Pairs* const*, size_t,
                             const SessionOptions*, const Logger*, Provider**);
  void (*release_provider)(Factory*, Provider*);
  uint32_t (*get_vendor_id)(const Factory*);
  const char* (*get_version)(const Factory*);
  void (*validate_compiled_model)() = nullptr;
  Status* (*create_allocator)(Factory*, const void*, const Pairs*, void** allocator);
  void (*release_allocator)(Factory*, void*);
  Status* (*create_data_transfer)(Factory*, void** transfer);
  bool (*is_stream_aware)(const Factory*);
  void (*create_stream)() = nullptr;
};

struct FusionOptions {
  uint32_t version = api_version;
  bool drop_constant_initializers = true;
};

// ---- What a plug-in calls ----

/// Set before any function below is called.
inline Table api = nullptr;
inline Table provider_api = nullptr;

/// Frees `status`, and throws its message unless it is null.
void check(Status* status);

template <size_t Position, typename Signature, const Table& Functions = api>
struct Function;
template <size_t Position, typename Result, typename... Arguments, const Table& Functions>
struct Function<Position, Result(Arguments...), Functions> {
  Result operator()(Arguments... arguments) const {
    return reinterpret_cast<Result (*)(Arguments...)>(Functions[Position])(arguments...);
  }
};

/// A function that gives one property of an object.
template <size_t Position, typename Object, typename Result>
Result property(const Object* object) {
  Result result{};
  check(Function<Position, Status*(const Object*, Result*)>()(object, &result));
  return result;
}

/// A function that fills a list, whose length the function before it gives.
template <size_t Position, typename Object, typename Item>
std::vector<Item> list(const Object* object) {
  std::vector<Item> items(property<Position - 1, Object, size_t>(object));
  if (items.empty()) return items;
  check(Function<Position, Status*(const Object*, Item*, size_t)>()(object, items.data(),
                                                                    items.size()));
  return items;
}

template <size_t Position, typename Object>
using Owned = std::unique_ptr<Object, Function<Position, void(Object*)>>;
using OwnedStatus = Owned<93, Status>;
using OwnedValue = Owned<96, Value>;
using OwnedTensorInfo = Owned<99, TensorInfo>;
using OwnedPairs = Owned<300, Pairs>;

inline constexpr Function<0, Status*(Code, const char*)> create_status;
inline constexpr Function<2, const char*(const Status*)> message_of;
inline constexpr Function<247, Status*(const Logger*, Severity, const char* message,
                                       const char* file, int line, const char* function)>
    log;
inline constexpr Function<307, HardwareKind(const HardwareDevice*)> hardware_kind;
inline constexpr Function<317, Table()> get_provider_api;
inline constexpr auto session_settings = property<379, SessionOptions, Pairs*>;
inline constexpr Function<298, void(const Pairs*, const char* const** keys,
                                    const char* const** values, size_t* count)>
    read_pairs;

inline constexpr auto as_tensor_info = property<55, TypeInfo, const TensorInfo*>;
inline constexpr auto type_kind = property<56, TypeInfo, TypeKind>;
inline constexpr auto element_type = property<60, TensorInfo, int>;
inline constexpr auto dimensions = list<62, TensorInfo, int64_t>;
inline constexpr Function<63, Status*(const TensorInfo*, const char**, size_t)> dimension_names;

inline constexpr auto tensor_info = property<65, Value, TensorInfo*>;
inline constexpr auto tensor_data = property<378, Value, const void*>;
inline constexpr auto writable_data = property<51, Value, void*>;
inline constexpr auto tensor_bytes = property<318, Value, size_t>;
inline constexpr Function<90, Status*(const KernelContext*, size_t, const Value**)> kernel_input;
inline constexpr Function<91, Status*(KernelContext*, size_t, const int64_t*, size_t, Value**)>
    kernel_output;

inline constexpr auto value_name = property<289, ValueInfo, const char*>;
inline constexpr auto value_type = property<290, ValueInfo, const TypeInfo*>;
inline constexpr auto initial_value = property<326, ValueInfo, const Value*>;
inline constexpr auto is_constant = property<331, ValueInfo, bool>;

inline constexpr auto model_path = property<334, Graph, const char*>;
inline constexpr auto opset_count = property<336, Graph, size_t>;
inline constexpr Function<337, Status*(const Graph*, const char**, int64_t*, size_t)> opsets;
inline constexpr auto graph_inputs = list<339, Graph, const ValueInfo*>;
inline constexpr auto graph_outputs = list<341, Graph, const ValueInfo*>;
inline constexpr auto graph_initializers = list<343, Graph, const ValueInfo*>;
/// In topological order.
inline constexpr auto graph_nodes = list<345, Graph, const Node*>;
inline constexpr auto parent_node = property<346, Graph, const Node*>;

inline constexpr auto node_id = property<348, Node, size_t>;
inline constexpr auto node_name = property<349, Node, const char*>;
inline constexpr auto node_type = property<350, Node, const char*>;
inline constexpr auto node_domain = property<351, Node, const char*>;
/// One that is left out is null.
inline constexpr auto node_inputs = list<354, Node, const ValueInfo*>;
inline constexpr auto node_outputs = list<356, Node, const ValueInfo*>;
/// What its subgraphs read from outside.
inline constexpr auto node_captures = list<358, Node, const ValueInfo*>;
inline constexpr auto node_attributes = list<360, Node, const Attribute*>;
inline constexpr auto subgraph_count = property<365, Node, size_t>;
inline constexpr Function<366, Status*(const Node*, const Graph**, size_t, const char**)> subgraphs;
/// Null until a provider has claimed it.
inline constexpr auto node_provider = property<368, Node, const char*>;

inline constexpr Function<272, Status*(const Attribute*, AttributeKind, void*, size_t, size_t*)>
    read_attribute;
inline constexpr auto attribute_tensor = property<362, Attribute, Value*>;
inline constexpr auto attribute_kind = property<363, Attribute, AttributeKind>;
inline constexpr auto attribute_name = property<364, Attribute, const char*>;

inline constexpr Function<
    0, Status*(Factory*, const HardwareDevice*, const Pairs*, const Pairs*, Device**), provider_api>
    create_device;
inline constexpr Function<
    2, Status*(SupportInfo*, const Node* const*, size_t, const FusionOptions*), provider_api>
    fuse_nodes;

}  // namespace anyshape::provider::ort
