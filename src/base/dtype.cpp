#include "base/dtype.h"

#include <array>

#include "base/error.h"

namespace anyshape {
namespace {

struct Description {
  DType type;
  int size;
  std::string_view short_name;
  std::string_view onnx_name;
};

constexpr std::array<Description, 23> descriptions{{
    {DType::f32, 4, "f32", "float"},
    {DType::i64, 8, "i64", "int64"},
    {DType::boolean, 1, "bool", "bool"},
    {DType::i32, 4, "i32", "int32"},
    {DType::f64, 8, "f64", "double"},
    {DType::u8, 1, "u8", "uint8"},
    {DType::i8, 1, "i8", "int8"},
    {DType::u16, 2, "u16", "uint16"},
    {DType::i16, 2, "i16", "int16"},
    {DType::u32, 4, "u32", "uint32"},
    {DType::u64, 8, "u64", "uint64"},
    {DType::f16, 2, "f16", "float16"},
    {DType::bf16, 2, "bf16", "bfloat16"},
    {DType::f8e4m3fn, 1, "f8e4m3fn", "float8e4m3fn"},
    {DType::f8e4m3fnuz, 1, "f8e4m3fnuz", "float8e4m3fnuz"},
    {DType::f8e5m2, 1, "f8e5m2", "float8e5m2"},
    {DType::f8e5m2fnuz, 1, "f8e5m2fnuz", "float8e5m2fnuz"},
    {DType::f8e8m0, 1, "f8e8m0", "float8e8m0"},
    {DType::f4e2m1, 1, "f4e2m1", "float4e2m1"},
    {DType::u4, 1, "u4", "uint4"},
    {DType::i4, 1, "i4", "int4"},
    {DType::u2, 1, "u2", "uint2"},
    {DType::i2, 1, "i2", "int2"},
}};

const Description& describe(DType type) {
  static constexpr Description string{DType::string, 8, "string", "string"};
  if (type == DType::string) return string;
  for (const Description& description : descriptions) {
    if (description.type == type) return description;
  }
  internal_error("unknown element type {}", static_cast<int>(type));
}

}  // namespace

int size_of(DType type) { return describe(type).size; }

bool is_float(DType type) { return type == DType::f32 || type == DType::f64; }

bool is_signed_integer(DType type) {
  return type == DType::i8 || type == DType::i16 || type == DType::i32 || type == DType::i64;
}

bool is_narrow(DType type) { return type == DType::f16 || type >= DType::bf16; }

DType storage_type(DType type) {
  if (!is_narrow(type)) return type;
  return size_of(type) == 2 ? DType::u16 : DType::u8;
}

std::string_view short_name(DType type) { return describe(type).short_name; }

std::optional<DType> parse_dtype(std::string_view short_name) {
  for (const Description& description : descriptions) {
    if (description.short_name == short_name) return description.type;
  }
  return std::nullopt;
}

std::string_view onnx_name(DType type) { return describe(type).onnx_name; }

std::optional<DType> dtype_from_onnx(int64_t code) {
  for (const Description& description : descriptions) {
    if (static_cast<int64_t>(description.type) == code) return description.type;
  }
  return std::nullopt;
}

}  // namespace anyshape
