#include "onnx/import/declarations.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "module/dimension_names.h"
#include "onnx/import/node.h"
#include "onnx/proto/tensor_reader.h"

namespace anyshape::onnx {
namespace {

using module::DeclaredDimension;

/// Checks a value given for an input, and fixes the named dimensions that it has.
void bind_constant(const ValueInfoProto& input, const Array& array, Sizes& sizes) {
  constexpr ErrorCode code = ErrorCode::invalid_input;
  const DType type = declared_type(input, "input");
  if (input.kind != ValueKind::tensor && input.kind != ValueKind::optional) {
    fail(code, "input '{}' is no tensor, so no constant can be given for it", input.name);
  }
  if (array.type != type) {
    fail(code, "input '{}' is {}, but the constant given for it is {}", input.name, onnx_name(type),
         onnx_name(array.type));
  }
  if (!input.shape) return;
  if (input.shape->size() != array.shape.size()) {
    fail(code, "input '{}' has rank {}, but the constant given for it has rank {}", input.name,
         input.shape->size(), array.shape.size());
  }
  for (size_t axis = 0; axis < array.shape.size(); ++axis) {
    const DeclaredDimension& dimension = (*input.shape)[axis];
    int64_t wanted = dimension.size;
    if (module::names_one_size(dimension.name)) {
      wanted = sizes.try_emplace(dimension.name, array.shape[axis]).first->second;
    }
    if (wanted >= 0 && wanted != array.shape[axis]) {
      fail(code, "input '{}' has size {} on axis {}, but the constant given for it has {}",
           input.name, wanted, axis, array.shape[axis]);
    }
  }
}

}  // namespace

DType declared_type(const ValueInfoProto& info, std::string_view role) {
  const std::string label = fmt::format("{} '{}'", role, info.name);
  const ValueKind impossible = role == "input" ? ValueKind::sequence_of_maps : ValueKind::map;
  if (info.kind == ValueKind::other || info.kind == impossible) {
    unsupported("{} is a sparse tensor, or a container of a kind that is not supported", label);
  }
  return element_type(info.element_type, label);
}

Sizes fixed_sizes(const GraphProto& graph, const ImportOptions& options) {
  constexpr ErrorCode code = ErrorCode::invalid_input;
  std::set<std::string> names;
  for (const ValueInfoProto& input : graph.inputs) {
    if (!input.shape) continue;
    for (const DeclaredDimension& dimension : *input.shape) names.insert(dimension.name);
  }
  names.erase("");
  for (const auto& [name, size] : options.fixed_dimensions) {
    if (size < 0) fail(code, "dimension '{}' cannot be fixed to {}", name, size);
    if (names.contains(name)) continue;
    const std::string list =
        join(names, [](const std::string& other) { return "'" + other + "'"; });
    fail(code, "no input has a dimension named '{}'; the model has {}", name,
         list.empty() ? "no named dimensions" : list);
  }
  Sizes sizes = options.fixed_dimensions;
  for (const auto& constant : options.constants) {
    const auto input = std::find_if(graph.inputs.begin(), graph.inputs.end(),
                                    [&](const auto& info) { return info.name == constant.first; });
    if (input == graph.inputs.end()) {
      fail(code, "a constant is given for '{}', which is not an input", constant.first);
    }
    bind_constant(*input, constant.second, sizes);
  }
  return sizes;
}

std::vector<DeclaredDimension> with_sizes(std::vector<DeclaredDimension> shape,
                                          const Sizes& sizes) {
  for (DeclaredDimension& dimension : shape) {
    if (const auto found = sizes.find(dimension.name); found != sizes.end()) {
      dimension = {.size = found->second};
    }
  }
  return shape;
}

}  // namespace anyshape::onnx
