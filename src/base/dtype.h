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
  /// Only at a model's ports, where an element points to text that ends in a NUL, and during
  /// import, where it is a handle. Nothing parses as this type.
  string = 8,
  boolean = 9,
  f16 = 10,
  f64 = 11,
  u32 = 12,
  u64 = 13,
  bf16 = 16,
  f8e4m3fn = 17,
  f8e4m3fnuz = 18,
  f8e5m2 = 19,
  f8e5m2fnuz = 20,
  u4 = 21,
  i4 = 22,
  f4e2m1 = 23,
  f8e8m0 = 24,
  u2 = 25,
  i2 = 26,
};

int size_of(DType type);
bool is_float(DType type);
inline bool is_16_bit_float(DType type) { return type == DType::f16 || type == DType::bf16; }
bool is_signed_integer(DType type);
/// A float of under 32 bits or an integer of under 8. It is stored, moved and cast, but is no
/// operand of arithmetic, and is neither `is_float` nor `is_signed_integer`. An element of under 8
/// bits lies in the low bits of a byte.
bool is_narrow(DType type);
/// The unsigned integer of a narrow type's size, or else `type`.
DType storage_type(DType type);

/// The name in the text forms: "f32", "i64", "bool".
std::string_view short_name(DType type);
std::optional<DType> parse_dtype(std::string_view short_name);

/// The name in ONNX and in messages: "float", "int64", "bool".
std::string_view onnx_name(DType type);
std::optional<DType> dtype_from_onnx(int64_t code);

}  // namespace anyshape
