#include "target/tile_operations.h"

#include <array>

namespace anyshape::target {
namespace {

constexpr TileOperand f32{DType::f32};
constexpr TileOperand f64{DType::f64};
constexpr TileOperand f16{DType::f16};
constexpr TileOperand bf16{DType::bf16};
constexpr TileOperand i32{DType::i32, INT32_MIN, INT32_MAX};
constexpr TileOperand i64{DType::i64, INT64_MIN, INT64_MAX};
constexpr TileOperand u8{DType::u8, 0, 255};
constexpr TileOperand s8{DType::i8, -128, 127};
constexpr TileOperand s16{DType::i16, -32768, 32767};

constexpr std::string_view two_products = "a[0] * b[0] + a[1] * b[1]";
constexpr std::string_view four_products = "a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]";

constexpr auto table = std::to_array<TileOperation>({
    {.name = "fma",
     .feature = "fma",
     .a = f32,
     .b = f32,
     .accumulator = DType::f32,
     .packing = Packing::elements,
     .reference = "a[0] * b[0]"},
    // Two instructions, with the product in a register between them.
    {.name = "multiply_then_add",
     .a = f32,
     .b = f32,
     .accumulator = DType::f32,
     .packing = Packing::elements,
     .temporaries = 1,
     .reference = "a[0] * b[0]"},
    {.name = "multiply_float64",
     .a = f64,
     .b = f64,
     .accumulator = DType::f64,
     .packing = Packing::elements,
     .temporaries = 1,
     .reference = "a[0] * b[0]"},
    {.name = "multiply_int32",
     .a = i32,
     .b = i32,
     .accumulator = DType::i32,
     .packing = Packing::elements,
     .temporaries = 1,
     .reference = "a[0] * b[0]"},
    {.name = "multiply_int64",
     .a = i64,
     .b = i64,
     .accumulator = DType::i64,
     .packing = Packing::elements,
     .temporaries = 1,
     .reference = "a[0] * b[0]"},
    {.name = "cooperative_matrix",
     .feature = "cooperative-matrix",
     .a = f16,
     .b = f16,
     .accumulator = DType::f32,
     .m = 0,
     .n = 0,
     .k = 0,
     .packing = Packing::fragments,
     .reference = "f32(a[0]) * f32(b[0])"},
    {.name = "bfloat16_matrix",
     .feature = bfloat16_matrix_feature,
     .a = bf16,
     .b = bf16,
     .accumulator = DType::f32,
     .m = 0,
     .n = 0,
     .k = 0,
     .packing = Packing::fragments,
     .reference = "f32(a[0]) * f32(b[0])"},
    {.name = "int8_matrix",
     .feature = int8_matrix_feature,
     .a = s8,
     .b = s8,
     .m = 0,
     .n = 0,
     .k = 4,
     .packing = Packing::fragments,
     .reference = four_products},
    {.name = "packed_dot",
     .feature = dot_product_feature,
     .a = s8,
     .b = s8,
     .n = 1,
     .k = 4,
     .reference = four_products},
    {.name = "vpdpbusd",
     .feature = "avx512vnni",
     .a = u8,
     .b = s8,
     .k = 4,
     .reference = four_products},
    {.name = "vpdpwssd",
     .feature = "avx512vnni",
     .a = s16,
     .b = s8,
     .k = 2,
     .reference = two_products},
    {.name = "vpdpbusd_vex",
     .feature = "avxvnni",
     .a = u8,
     .b = s8,
     .k = 4,
     .reference = four_products},
    {.name = "sdot", .feature = "dotprod", .a = s8, .b = s8, .k = 4, .reference = four_products},
    // With values this small, 16 bits hold the sums of eight applications.
    {.name = "pmaddubsw_nibbles",
     .feature = "x86-64-v2",
     .a = {DType::u8, 0, 15},
     .b = s8,
     .k = 4,
     .temporaries = 2,
     .chain = 8,
     .reference = four_products},
    {.name = "pmaddubsw",
     .feature = "x86-64-v2",
     .a = u8,
     .b = s8,
     .k = 4,
     .caveat = Caveat::saturates_pairs,
     .cost = 2,
     .temporaries = 2,
     .reference = "min(max(a[0] * b[0] + a[1] * b[1], -32768_i32), 32767_i32) + "
                  "min(max(a[2] * b[2] + a[3] * b[3], -32768_i32), 32767_i32)"},
    // The inner sums have 16 bits, so `a` leaves room for a byte.
    {.name = "pmaddwd_crossed",
     .feature = "x86-64-v2",
     .a = {DType::i16, s16.least - s8.least, s16.most - s8.most},
     .b = s8,
     .k = 4,
     .caveat = Caveat::adds_cross_terms,
     .words = 2,
     .cost = 2,
     .temporaries = 2,
     .reference = "(a[0] + b[2]) * (a[2] + b[0]) + (a[1] + b[3]) * (a[3] + b[1])"},
    {.name = "pmaddwd",
     .feature = "x86-64-v2",
     .a = s16,
     .b = s8,
     .k = 2,
     .temporaries = 1,
     .reference = two_products},
    // The same with weights of 16 bits, which take twice the memory.
    {.name = "vpdpwssd_wide",
     .feature = "avx512vnni",
     .a = s16,
     .b = s16,
     .k = 2,
     .reference = two_products},
    {.name = "vpdpwssd_wide_vex",
     .feature = "avxvnni",
     .a = s16,
     .b = s16,
     .k = 2,
     .reference = two_products},
    {.name = "pmaddwd_wide",
     .feature = "x86-64-v2",
     .a = s16,
     .b = s16,
     .k = 2,
     .temporaries = 1,
     .reference = two_products},
    // It takes denormals for 0.
    {.name = "vdpbf16ps",
     .feature = "avx512bf16",
     .a = bf16,
     .b = bf16,
     .accumulator = DType::f32,
     .k = 2,
     .reference = two_products},
    // It rounds its sums to odd, and takes denormals for 0.
    {.name = "bfdot",
     .feature = "bf16",
     .a = bf16,
     .b = bf16,
     .accumulator = DType::f32,
     .k = 2,
     .reference = two_products},
});

}  // namespace

std::span<const TileOperation> tile_operations() { return table; }

bool takes_words(const TileOperation& operation) { return operation.k > 1; }

MatrixShape matrix_shape(const TileOperation& operation, const Target& target) {
  MatrixShape shape = target.matrices.value();
  // A matrix has as many bytes as one of 16-bit floats.
  if (takes_words(operation)) shape.depth /= 2;
  return shape;
}

bool is_available(const TileOperation& operation, const Target& target) {
  // Finalised code has only the instructions of the portable program.
  return operation.feature.empty() || (!target.is_finalized && target.has(operation.feature));
}

const TileOperation* find_tile_operation(const Target& target,
                                         const std::function<bool(const TileOperation&)>& fits) {
  for (const TileOperation& operation : table) {
    if (is_available(operation, target) && fits(operation)) return &operation;
  }
  return nullptr;
}

const TileOperation* find_tile_operation(const Target& target, DType type) {
  return find_tile_operation(target, [&](const TileOperation& operation) {
    return operation.a.type == type && operation.b.type == type && !takes_words(operation);
  });
}

}  // namespace anyshape::target
