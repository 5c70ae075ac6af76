#include "native/finalize/glsl.h"

#include <algorithm>
#include <numbers>

#include "kernel/math/formula.h"
#include "native/finalize/access.h"
#include "native/finalize/formulas.h"
#include "native/finalize/glsl_scalars.h"

namespace anyshape::native::finalizer {
namespace {

using namespace kernel::formula;
using tensor::cast;

/// The parts of a vector, or of a matrix by columns.
using Vector = std::vector<Scalar>;

Vector vector_of(size_t count, const std::function<Scalar(size_t)>& part) {
  Vector parts(count);
  for (size_t i = 0; i < count; ++i) parts[i] = part(i);
  return parts;
}

Scalar dot(const Vector& a, const Vector& b) {
  Scalar sum = a[0] * b[0];
  for (size_t i = 1; i < a.size(); ++i) sum = sum + a[i] * b[i];
  return sum;
}

Scalar length(const Vector& x) { return unary(ScalarOp::sqrt, dot(x, x)); }

Scalar determinant(const Vector& matrix, size_t size);

Scalar cofactor(const Vector& matrix, size_t size, size_t column, size_t row) {
  Vector minor;
  for (size_t i = 0; i < matrix.size(); ++i) {
    if (i / size != column && i % size != row) minor.push_back(matrix[i]);
  }
  const Scalar value = determinant(minor, size - 1);
  return (column + row) % 2 == 0 ? value : unary(ScalarOp::neg, value);
}

Scalar determinant(const Vector& matrix, size_t size) {
  if (size == 1) return matrix[0];
  return dot(vector_of(size, [&](size_t row) { return cofactor(matrix, size, 0, row); }), matrix);
}

Vector refracted(const Vector& ray, const Vector& normal, const Scalar& ratio) {
  const Scalar eta = cast(ray[0]->type, ratio);
  const Scalar along = dot(normal, ray);
  const Scalar k = like(eta, 1) - eta * eta * (like(eta, 1) - along * along);
  return vector_of(ray.size(), [&](size_t i) {
    return tensor::select(binary(ScalarOp::less, k, 0), like(k, 0),
                          eta * ray[i] - (eta * along + unary(ScalarOp::sqrt, k)) * normal[i]);
  });
}

/// Empty if `name` is not a function of whole vectors or matrices. `size` is the first one's
/// length.
Vector geometric(GLSLstd450 name, const std::vector<Vector>& operands, size_t size) {
  const Vector& x = operands[0];
  const Vector& y = operands[std::min<size_t>(1, operands.size() - 1)];
  const auto each = [&](const auto& part) { return vector_of(x.size(), part); };
  switch (name) {
    case GLSLstd450Length:
      return {length(x)};
    case GLSLstd450Distance:
      return {length(each([&](size_t i) { return x[i] - y[i]; }))};
    case GLSLstd450Cross:
      return each([&](size_t i) {
        return x[(i + 1) % 3] * y[(i + 2) % 3] - y[(i + 1) % 3] * x[(i + 2) % 3];
      });
    case GLSLstd450Normalize:
      return each([&](size_t i) { return x[i] / length(x); });
    case GLSLstd450FaceForward:
      return each([&](size_t i) {
        return tensor::select(binary(ScalarOp::less, dot(operands[2], y), 0), x[i],
                              unary(ScalarOp::neg, x[i]));
      });
    case GLSLstd450Reflect:
      return each([&](size_t i) { return x[i] - like(x[i], 2) * dot(y, x) * y[i]; });
    case GLSLstd450Refract:
      return refracted(x, y, operands[2][0]);
    case GLSLstd450Determinant:
      return {determinant(x, size)};
    case GLSLstd450MatrixInverse:
      return each(
          [&](size_t i) { return cofactor(x, size, i % size, i / size) / determinant(x, size); });
    default:
      return {};
  }
}

Scalar field(const Scalar& word, size_t position, DType type) {
  return cast(type, binary(ScalarOp::shift_right, word, 8 * size_of(type) * position));
}

Scalar joined(DType word, const Vector& fields) {
  const int width = 8 * size_of(word) / std::ssize(fields);
  Scalar result = tensor::constant(word, 0);
  for (size_t i = 0; i < fields.size(); ++i) {
    const Scalar bits = binary(ScalarOp::bit_and, cast(word, fields[i]), (1ULL << width) - 1);
    result = binary(ScalarOp::bit_or, result, binary(ScalarOp::shift_left, bits, width * i));
  }
  return result;
}

/// The number that stands for 1 in a normalised integer.
double unit_of(DType type) { return (1 << (8 * size_of(type) - is_signed_integer(type))) - 1; }

Vector packed(const Vector& x, DType type) {
  return {joined(DType::u32, vector_of(x.size(), [&](size_t i) {
                   if (type == DType::f16) return tensor::bitcast(DType::u16, cast(type, x[i]));
                   const Scalar within = clamp(x[i], is_signed_integer(type) ? -1 : 0, 1);
                   return cast(type, unary(ScalarOp::round, within * like(within, unit_of(type))));
                 }))};
}

Vector unpacked(const Scalar& word, DType type) {
  return vector_of(4 / size_of(type), [&](size_t i) {
    if (type == DType::f16) {
      return cast(DType::f32, tensor::bitcast(type, field(word, i, DType::u16)));
    }
    const Scalar value = cast(DType::f32, field(word, i, type));
    return binary(ScalarOp::max, value / like(value, unit_of(type)), -1);
  });
}

/// Empty if `name` neither packs nor unpacks.
Vector packing(GLSLstd450 name, const Vector& x) {
  switch (name) {
    case GLSLstd450PackSnorm4x8:
      return packed(x, DType::i8);
    case GLSLstd450PackUnorm4x8:
      return packed(x, DType::u8);
    case GLSLstd450PackSnorm2x16:
      return packed(x, DType::i16);
    case GLSLstd450PackUnorm2x16:
      return packed(x, DType::u16);
    case GLSLstd450PackHalf2x16:
      return packed(x, DType::f16);
    case GLSLstd450PackDouble2x32:
      return {tensor::bitcast(DType::f64, joined(DType::u64, x))};
    case GLSLstd450UnpackSnorm4x8:
      return unpacked(x[0], DType::i8);
    case GLSLstd450UnpackUnorm4x8:
      return unpacked(x[0], DType::u8);
    case GLSLstd450UnpackSnorm2x16:
      return unpacked(x[0], DType::i16);
    case GLSLstd450UnpackUnorm2x16:
      return unpacked(x[0], DType::u16);
    case GLSLstd450UnpackHalf2x16:
      return unpacked(x[0], DType::f16);
    case GLSLstd450UnpackDouble2x32:
      return vector_of(
          2, [&](size_t i) { return field(tensor::bitcast(DType::u64, x[0]), i, DType::u32); });
    default:
      return {};
  }
}

/// The fractions of `x`, and then its exponents or its whole parts.
Vector split(const Vector& x, bool gives_exponents) {
  return vector_of(2 * x.size(), [&](size_t i) {
    const Scalar& part = x[i % x.size()];
    if (gives_exponents) {
      return i < x.size() ? split_exponent(part).fraction : split_exponent(part).exponent;
    }
    const Scalar whole = scalar_formula(GLSLstd450Trunc, {part});
    return i < x.size() ? part - whole : whole;
  });
}

Vector formula_of(GLSLstd450 name, const std::vector<Vector>& operands, size_t size) {
  if (name == GLSLstd450Modf || name == GLSLstd450ModfStruct || name == GLSLstd450FrexpStruct) {
    return split(operands[0], name == GLSLstd450FrexpStruct);
  }
  if (Vector parts = geometric(name, operands, size); !parts.empty()) return parts;
  if (Vector parts = packing(name, operands[0]); !parts.empty()) return parts;
  return vector_of(operands[0].size(), [&](size_t part) {
    return scalar_formula(name,
                          vector_of(operands.size(), [&](size_t i) { return operands[i][part]; }));
  });
}

Ir emit_found_bit(const Code& code, GLSLstd450 name, Ir x) {
  const int width = Code::width_of(LLVMTypeOf(x));
  if (name == GLSLstd450FindSMsb) {
    x = code.binary(LLVMXor, x, code.binary(LLVMAShr, x, Code::like(x, width - 1)));
  }
  return code.resize(name == GLSLstd450FindILsb ? code.lowest_bit(x) : code.highest_bit(x), width,
                     true);
}

// A constant factor of the exponent joins log₂ e.
Ir emit_exp_estimate(const Code& code, Ir x) {
  Ir factor = LLVMConstReal(LLVMTypeOf(x), std::numbers::log2e);
  if (LLVMIsAInstruction(x) != nullptr && LLVMGetInstructionOpcode(x) == LLVMFMul &&
      LLVMIsConstant(LLVMGetOperand(x, 1)) != 0) {
    factor = code.binary(LLVMFMul, factor, LLVMGetOperand(x, 1));
    x = LLVMGetOperand(x, 0);
  }
  return code.estimate_exp2(code.binary(LLVMFMul, x, factor));
}

}  // namespace

std::optional<Parts> emit_glsl_function(const Code& code, const Operation& operation) {
  const auto name = static_cast<GLSLstd450>(operation.literals[0]);
  const Value& first = operation.operands[0];
  if (name == GLSLstd450FindILsb || name == GLSLstd450FindSMsb || name == GLSLstd450FindUMsb) {
    return map_parts(first.parts.size(),
                     [&](size_t part) { return emit_found_bit(code, name, first[part]); });
  }
  if (name == GLSLstd450Exp && code.estimate_exp2 &&
      LLVMTypeOf(first[0]) == code.type(DType::f32)) {
    return map_parts(first.parts.size(),
                     [&](size_t part) { return emit_exp_estimate(code, first[part]); });
  }
  const bool is_signed = name == GLSLstd450SAbs || name == GLSLstd450SSign ||
                         name == GLSLstd450SMin || name == GLSLstd450SMax ||
                         name == GLSLstd450SClamp || name == GLSLstd450Ldexp;
  Formulas formulas(code);
  std::vector<Vector> operands;
  for (const Value& operand : std::span(operation.operands)
                                  .first(name == GLSLstd450Modf ? 1 : operation.operands.size())) {
    if (operand.type->kind == Type::Kind::pointer) return std::nullopt;
    operands.push_back(vector_of(operand.parts.size(), [&](size_t part) {
      return formulas.input(operand[part], type_of(operand[part], is_signed));
    }));
  }
  const Vector results = formula_of(name, operands, first.type->length);
  if (!results[0]) return std::nullopt;
  Parts parts =
      map_parts(results.size(), [&](size_t part) { return formulas.emit(results[part]); });
  const size_t count = first.parts.size();
  if (name == GLSLstd450Modf) {
    const Parts wholes = map_parts(count, [&](size_t part) {
      Ir whole = parts[count + part];
      return first.type->scalar == DType::f16 ? emit_rounded_float16(code, whole) : whole;
    });
    emit_store(code, operation.operands[1], wholes, false);
    parts.resize(count);
  } else if (name == GLSLstd450FrexpStruct) {
    const int width = 8 * size_of(operation.type->members[1].type->scalar);
    for (size_t i = count; i < parts.size(); ++i) parts[i] = code.resize(parts[i], width, true);
  }
  return parts;
}

}  // namespace anyshape::native::finalizer
