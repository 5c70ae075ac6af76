#include "cli/arrays.h"

#include <fmt/core.h>

#include <bit>
#include <cstring>

#include "base/narrow.h"
#include "base/printable.h"
#include "base/text.h"
#include "tensor/arithmetic.h"

namespace anyshape::cli {

size_t element_count(const Array& array) { return array.bytes.size / size_of(array.type); }

uint64_t element_bits(const Array& array, size_t position) {
  uint64_t bits = 0;
  std::memcpy(&bits, array.bytes.data + position * size_of(array.type), size_of(array.type));
  return bits;
}

double element_value(const Array& array, size_t position) {
  return tensor::to_double(array.type, element_bits(array, position));
}

std::string element_text(const Array& array, size_t position) {
  if (is_real(array.type)) return fmt::format("{:.7g}", element_value(array, position));
  const uint64_t bits = element_bits(array, position);
  if (array.type == DType::string) return "'" + printable(std::bit_cast<const char*>(bits)) + "'";
  if (array.type == DType::u64) return std::to_string(bits);
  return std::to_string(tensor::to_integer(array.type, bits));
}

std::string type_text(const Array& array) {
  return std::string(onnx_name(array.type)) + sizes_text(array.shape);
}

Json tensor_json(const std::string& name, DType type, Json shape) {
  return Json::object({{"name", name},
                       {"type", fmt::format("tensor({})", onnx_name(type))},
                       {"shape", std::move(shape)}});
}

Json array_json(const std::string& name, const Array& array) {
  return tensor_json(name, array.type, Json::array(array.shape));
}

}  // namespace anyshape::cli
