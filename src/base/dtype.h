#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace anyshape {

/// An element type. The values are those of ONNX's TensorProto.DataType. A bool is one byte.
enum class DType : uint8_t {
  f32 = 1,
  u8 = 2,
  i8 = 3,
  u16 = 4,
  i16 = 5,
  i32 = 6,
  i64 = 7,
  boolean = 9,
  f64 = 11,
  u32 = 12,
  u64 = 13,
};

int size_of(DType type);
bool is_float(DType type);
bool is_signed_integer(DType type);

/// The name in the text forms: "f32", "i64", "bool".
std::string_view short_name(DType type);
std::optional<DType> parse_dtype(std::string_view short_name);

/// The name in ONNX and in messages: "float", "int64", "bool".
std::string_view onnx_name(DType type);
std::optional<DType> dtype_from_onnx(int64_t code);

}  // namespace anyshape
