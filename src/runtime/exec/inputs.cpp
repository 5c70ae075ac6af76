#include "runtime/exec/inputs.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/text.h"

namespace anyshape::runtime {
namespace {

constexpr ErrorCode invalid = ErrorCode::invalid_input;

template <size_t Size>
std::byte* gather(const std::byte* source, int64_t stride, int64_t count, std::byte* destination) {
  if (stride == Size) {
    std::memcpy(destination, source, count * Size);
  } else {
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(destination + i * Size, source + i * stride, Size);
    }
  }
  return destination + count * Size;
}

std::byte* copy_axis(const Input& input, size_t axis, const std::byte* source,
                     std::byte* destination) {
  const int64_t count = input.shape[axis];
  const int64_t stride = input.byte_strides[axis];
  if (axis + 1 < input.shape.size()) {
    for (int64_t i = 0; i < count; ++i) {
      destination = copy_axis(input, axis + 1, source + i * stride, destination);
    }
    return destination;
  }
  switch (size_of(input.type)) {
    case 1:
      return gather<1>(source, stride, count, destination);
    case 2:
      return gather<2>(source, stride, count, destination);
    case 4:
      return gather<4>(source, stride, count, destination);
    default:
      return gather<8>(source, stride, count, destination);
  }
}

}  // namespace

int64_t byte_count(DType type, std::span<const int64_t> shape) {
  int64_t bytes = size_of(type);
  for (const int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(bytes, extent, &bytes)) {
      fail(invalid, "no tensor can have the shape {}", sizes_text(shape));
    }
  }
  return bytes;
}

bool is_row_major(const Input& input) {
  if (input.byte_strides.empty() || std::ranges::count(input.shape, 0) > 0) return true;
  int64_t expected = size_of(input.type);
  for (size_t axis = input.shape.size(); axis-- > 0;) {
    if (input.shape[axis] != 1 && input.byte_strides[axis] != expected) return false;
    expected *= input.shape[axis];
  }
  return true;
}

void copy_row_major(const Input& input, std::byte* destination) {
  const int64_t bytes = byte_count(input.type, input.shape);
  if (bytes == 0) return;
  if (is_row_major(input)) {
    std::memcpy(destination, input.data, bytes);
  } else {
    copy_axis(input, 0, static_cast<const std::byte*>(input.data), destination);
  }
}

InputBinder::InputBinder(const std::vector<module::Port>& ports, const module::Signature& signature)
    : ports_(ports), signature_(signature), symbol_at_(ports.size()) {
  std::unordered_map<std::string_view, int> known;
  for (int input = 0; input < std::ssize(ports); ++input) {
    positions_.emplace(ports[input].name, input);
    for (int axis = 0; axis < std::ssize(ports[input].shape); ++axis) {
      const sym::Expr& extent = ports[input].shape[axis];
      int symbol = -1;
      if (!extent.is_constant()) {
        const auto [entry, is_new] = known.try_emplace(extent.name(), symbols_.size());
        if (is_new) symbols_.push_back({extent, input, axis});
        symbol = entry->second;
      }
      symbol_at_[input].push_back(symbol);
    }
  }
}

DType InputBinder::type_of(int input) const {
  const bool is_string =
      input < std::ssize(signature_.inputs) && signature_.inputs[input].type == DType::string;
  return is_string ? DType::string : ports_[input].type;
}

std::string InputBinder::declared_name(int input, int axis) const {
  if (input >= std::ssize(signature_.inputs)) return {};
  const auto& shape = signature_.inputs[input].shape;
  return axis < std::ssize(shape) && shape[axis].name != "?" ? shape[axis].name : "";
}

std::string InputBinder::extent_text(int input, int axis, int64_t size) const {
  const std::string name = declared_name(input, axis);
  if (name.empty()) return fmt::format("size {} on axis {}", size, axis);
  return fmt::format("{} = {}", name, size);
}

std::string InputBinder::shape_text(int input) const {
  std::vector<std::string> extents;
  for (int axis = 0; axis < std::ssize(ports_[input].shape); ++axis) {
    const auto size = ports_[input].shape[axis].constant();
    const std::string name = declared_name(input, axis);
    extents.push_back(size ? std::to_string(*size) : name.empty() ? "?" : name);
  }
  return "[" + join(extents) + "]";
}

int InputBinder::position_of(std::string_view name) const {
  if (const auto found = positions_.find(name); found != positions_.end()) return found->second;
  if (ports_.empty()) fail(invalid, "the model has no input '{}'; it takes none", name);
  fail(invalid, "the model has no input '{}'; its inputs are {}", name,
       join(ports_, [](const module::Port& port) { return "'" + port.name + "'"; }));
}

void InputBinder::bind_shape(int input, const Input& given, std::vector<int64_t>& values) const {
  const module::Port& port = ports_[input];
  if (given.shape.size() != port.shape.size()) {
    fail(invalid, "input '{}' has rank {} (shape {}), but the model takes rank {} (shape {})",
         port.name, given.shape.size(), sizes_text(given.shape), port.shape.size(),
         shape_text(input));
  }
  for (int axis = 0; axis < std::ssize(port.shape); ++axis) {
    const int64_t size = given.shape[axis];
    const int symbol = symbol_at_[input][axis];
    if (size < 0 || (symbol < 0 && size != port.shape[axis].offset())) {
      fail(invalid, "input '{}' has {}, but the model takes the shape {}", port.name,
           extent_text(input, axis, size), shape_text(input));
    }
    if (symbol < 0) continue;
    const Symbol& first = symbols_[symbol];
    if (first.input == input && first.axis == axis) values[symbol] = size;
    if (values[symbol] != size) {
      fail(invalid, "input '{}' has {}, but '{}' has {}", port.name, extent_text(input, axis, size),
           ports_[first.input].name, extent_text(first.input, first.axis, values[symbol]));
    }
  }
}

void InputBinder::bind(std::span<const Input> given, std::vector<const Input*>& ordered,
                       std::vector<int64_t>& values) const {
  ordered.assign(ports_.size(), nullptr);
  values.resize(symbols_.size());
  for (const Input& input : given) {
    const Input*& place = ordered[position_of(input.name)];
    if (place != nullptr) fail(invalid, "input '{}' is given twice", input.name);
    place = &input;
  }
  if (given.size() < ports_.size()) {
    std::vector<std::string> missing;
    for (size_t i = 0; i < ports_.size(); ++i) {
      if (ordered[i] == nullptr) missing.push_back("'" + ports_[i].name + "'");
    }
    if (missing.size() == 1) fail(invalid, "input {} is missing", missing[0]);
    fail(invalid, "inputs {} are missing", join(missing));
  }
  for (int i = 0; i < std::ssize(ports_); ++i) {
    if (ordered[i]->type != type_of(i)) {
      fail(invalid, "input '{}' has type {}, but the model takes {}", ports_[i].name,
           onnx_name(ordered[i]->type), onnx_name(type_of(i)));
    }
    bind_shape(i, *ordered[i], values);
  }
}

std::string InputBinder::describe(std::span<const sym::Expr> exprs,
                                  std::span<const int64_t> values) const {
  std::vector<std::string> parts;
  for (size_t i = 0; i < symbols_.size(); ++i) {
    const auto& [symbol, input, axis] = symbols_[i];
    const std::string& name = symbol.name();
    if (std::ranges::any_of(exprs, [&](const sym::Expr& expr) { return depends_on(expr, name); })) {
      parts.push_back(fmt::format("input '{}' has {}", ports_[input].name,
                                  extent_text(input, axis, values[i])));
    }
  }
  return join(parts);
}

}  // namespace anyshape::runtime
