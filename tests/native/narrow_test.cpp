// Compiled casts against the evaluator's, which share only the description of the formats.

#include "base/narrow.h"

#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "compiler/pipeline.h"
#include "support/emulated.h"
#include "support/oracle.h"
#include "tensor/arithmetic.h"

namespace anyshape::testing {
namespace {

using tensor::Scalar;

constexpr std::array narrow_types{DType::f16,        DType::bf16,   DType::f8e4m3fn,
                                  DType::f8e4m3fnuz, DType::f8e5m2, DType::f8e5m2fnuz,
                                  DType::f8e8m0,     DType::f4e2m1, DType::u4,
                                  DType::i4,         DType::u2,     DType::i2};

std::vector<uint64_t> every_code(DType type) {
  std::vector<uint64_t> codes(size_t{1} << (8 * size_of(type)));
  for (size_t i = 0; i < codes.size(); ++i) codes[i] = i;
  return codes;
}

/// Each value of `type` and each tie between two, with their neighbours in `Real`.
template <typename Real, typename Bits>
std::vector<uint64_t> critical_values(DType type, size_t step) {
  constexpr Real infinity = std::numeric_limits<Real>::infinity();
  std::vector<Real> centres{infinity, std::numeric_limits<Real>::quiet_NaN(), 0x1p-140, 0x1p40};
  for (uint64_t code = 1; code < uint64_t{1} << bit_width(type); code += step) {
    const double value = tensor::to_double(type, code);
    const double half_step = (value - tensor::to_double(type, code - 1)) / 2;
    if (!(value > 0) || std::isinf(value)) continue;
    for (const double centre : {value - half_step, value, value + half_step}) {
      if (!std::isnan(centre)) centres.push_back(static_cast<Real>(centre));
    }
  }
  std::vector<uint64_t> values;
  for (const Real centre : centres) {
    for (const Real value :
         {std::nextafter(centre, -infinity), centre, -centre, std::nextafter(centre, infinity)}) {
      values.push_back(std::bit_cast<Bits>(value));
    }
  }
  return values;
}

class Narrow : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    const bool is_emulated = target.name == "aarch64" && can_emulate_aarch64();
    if (!target::runs_on_host(target) && !is_emulated) GTEST_SKIP() << "nothing here runs it";
  }

  void add_cast(DType from, const std::vector<uint64_t>& values, DType to) {
    const size_t size = size_of(from);
    std::vector<std::byte> bytes(values.size() * size);
    for (size_t i = 0; i < values.size(); ++i) std::memcpy(&bytes[i * size], &values[i], size);
    inputs.push_back({from, {std::ssize(values)}, Bytes::own(std::move(bytes))});
    const tensor::Shape shape{std::ssize(values)};
    const std::string number = std::to_string(inputs.size());
    const Scalar x =
        tensor::load(function, function.add(tensor::input_op("x" + number, from, shape)),
                     tensor::output_axes(shape));
    function.outputs.push_back(
        {"y" + number, function.add(tensor::compute_op(shape, tensor::cast(to, x)))});
  }

  std::string difference() const {
    return difference_from_evaluator(compiler::compile_program(function, target), function, inputs,
                                     0);
  }

  target::Target target = target::parse_target(GetParam());
  tensor::Function function;
  std::vector<Array> inputs;
};

TEST_P(Narrow, WidensEveryCode) {
  for (const DType type : narrow_types) add_cast(type, every_code(type), wide_type(type));
  EXPECT_EQ(difference(), "");
}

TEST_P(Narrow, RoundsAtEveryValueAndTie) {
  for (const DType type : narrow_types) {
    add_cast(DType::f32, critical_values<float, uint32_t>(type, 1), type);
  }
  EXPECT_EQ(difference(), "");
}

TEST_P(Narrow, RoundsADoubleOnce) {
  for (const DType type : {DType::f16, DType::bf16, DType::f8e4m3fnuz, DType::f8e8m0, DType::i4}) {
    add_cast(DType::f64, critical_values<double, uint64_t>(type, size_of(type) == 2 ? 7 : 1), type);
  }
  EXPECT_EQ(difference(), "");
}

TEST_P(Narrow, CastsToAndFromOtherKinds) {
  for (const DType type : {DType::f8e5m2, DType::i4}) {
    for (const DType other : {DType::boolean, DType::u16, DType::i64, DType::f16, DType::u2}) {
      add_cast(type, every_code(type), other);
    }
    add_cast(DType::i8, every_code(DType::i8), type);
  }
  EXPECT_EQ(difference(), "");
}

INSTANTIATE_TEST_SUITE_P(Targets, Narrow, ::testing::Values("x86-64-v2", "x86-64-v3", "aarch64"));

}  // namespace
}  // namespace anyshape::testing
