#include "kernel/workgroup.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <iostream>

#include <fmt/format.h>
#include <cmath>
#include "ir_text/parse_kernel.h"
#include "kernel/text.h"
#include "runtime/devices/devices.h"
#include "support/arrays.h"
#include "support/awkward.h"
#include "support/on_vulkan.h"
#include "support/random.h"
#include "tensor/arithmetic.h"
#include "tensor/text/scalar_text.h"

namespace anyshape::testing {
namespace {

using tensor::Reducer;
using tensor::Scalar;

kernel::Kernel finished(const std::string& text) {
  kernel::Kernel kernel = kernel::parse_kernel(text);
  kernel::expand_reductions(kernel);
  kernel::place_barriers(kernel);
  return kernel;
}

Array array_from(const std::vector<Scalar>& constants) {
  const DType type = constants[0]->type;
  const size_t size = size_of(type);
  std::vector<std::byte> bytes(constants.size() * size);
  for (size_t i = 0; i < constants.size(); ++i) {
    std::memcpy(&bytes[i * size], &constants[i]->bits, size);
  }
  return {type, {std::ssize(constants)}, Bytes::own(std::move(bytes))};
}

TEST(Workgroup, MemoryOfARunTimeSizeHoldsEveryType) {
  for (const DType type : all_types) {
    const kernel::Kernel reverse = finished(fmt::format(
        R"(kernel k(x: device {0}, y: device {0}; n in [0, 1000]) threads 8 {{
  allocate before: workgroup i32[n + 1]
  allocate row: workgroup {0}[n]
  for t in 8 thread {{
    for i in (n - t + 7)/8 {{
      row[8*i + t] = x[8*i + t]
      before[8*i + t + 1] = -1_i32
    }}
  }}
  for t in 8 thread {{
    for i in (n - t + 7)/8 {{
      y[8*i + t] = row[n - 1 - 8*i - t]
    }}
  }}
}})",
        short_name(type)));
    const auto values = awkward_values(type);
    for (const int64_t length : {1, 999}) {
      std::vector<Scalar> row(length);
      for (int64_t i = 0; i < length; ++i) row[i] = values.at((i + 2) % value_count);
      const Array x = array_from(row);
      const Array y = run_on_vulkan({reverse, {x, x}, {length}})[1];
      std::ranges::reverse(row);
      EXPECT_TRUE(y.bytes.text() == array_from(row).bytes.text()) << short_name(type) << length;
    }
  }
}

// A task takes two rows. If they are of floats, the second has a NaN.
void expect_reduces(DType type, Reducer reducer, int threads) {
  SCOPED_TRACE(
      fmt::format("{} of {} {}", tensor::reducer_name(reducer), threads, short_name(type)));
  Random random(threads);
  std::vector<Scalar> elements;
  std::vector<Scalar> expected;
  for (int row = 0; row < 4; ++row) {
    Scalar total = tensor::identity(reducer, type);
    const int odd_one = random.below(threads);
    for (int i = 0; i < threads; ++i) {
      const int number =
          reducer == Reducer::product ? random.pick({-1, 1, 1, -1, 2}) : random.between(-999, 999);
      const bool is_nan = is_float(type) && row == 1 && i == odd_one;
      elements.push_back(is_nan ? tensor::constant(type, std::nan(""))
                                : tensor::integer_constant(type, number));
      total = tensor::combine(reducer, total, elements.back());
    }
    expected.insert(expected.end(), threads, total);
  }
  const kernel::Kernel kernel = finished(fmt::format(
      R"(kernel k(x: device {0}, y: device {0}) threads {1} {{
  for pair in 2 task {{
    allocate own: {0}[2]
    for t in {1} thread {{
      own[0] = x[2*{1}*pair + t]
      own[1] = x[2*{1}*pair + {1} + t]
    }}
    reduce {2} own[2]
    for t in {1} thread {{
      y[2*{1}*pair + t] = own[0]
      y[2*{1}*pair + {1} + t] = own[1]
    }}
  }}
}})",
      short_name(type), threads, tensor::reducer_name(reducer)));
  const Array x = array_from(elements);
  const auto result = elements_of<uint32_t>(run_on_vulkan({kernel, {x, x}})[1]);
  for (size_t i = 0; i < result.size(); ++i) {
    const auto text = [&](uint64_t bits) {
      const double value = tensor::to_double(type, bits);
      return std::isnan(value) ? "nan" : tensor::element_text(type, bits);
    };
    ASSERT_EQ(text(result[i]), text(expected[i]->bits)) << "at " << i;
  }
}

int subgroup_size() {
  const kernel::Kernel kernel = finished(R"(kernel k(y: device i32) threads 128 {
  allocate ones: i32[1]
  ones[0] = 1_i32
  subgroup_reduce sum ones[1]
  for t in 1 thread {
    y[0] = ones[0]
  }
})");
  return elements_of<int>(run_on_vulkan({kernel, {array_of<int>(DType::i32, {1}, {0})}})[0])[0];
}

class Subgroups : public ::testing::TestWithParam<int> {};

// lavapipe reads its vector width once, so each width takes a new process.
TEST_P(Subgroups, ReduceOverAWorkgroupWhateverTheirSize) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto reduce_all = [lanes = GetParam()] {
    setenv("LP_NATIVE_VECTOR_WIDTH", std::to_string(32 * lanes).c_str(), 1);
    setenv("MESA_SHADER_CACHE_DISABLE", "true", 1);  // Its keys leave the width out.
    const auto is_hardware = [](const runtime::DeviceInfo& device) {
      return device.name.starts_with("vulkan") && !device.description.starts_with("llvmpipe");
    };
    if (std::ranges::none_of(runtime::list_devices(), is_hardware)) {
      EXPECT_EQ(subgroup_size(), lanes);
    }
    for (const Reducer reducer : {Reducer::sum, Reducer::product, Reducer::min, Reducer::max}) {
      expect_reduces(DType::f32, reducer, 128);
      expect_reduces(DType::i32, reducer, 37);
      expect_reduces(DType::u32, reducer, 3);
    }
    const ::testing::TestResult& result =
        *::testing::UnitTest::GetInstance()->current_test_info()->result();
    for (int part = 0; part < result.total_part_count(); ++part) {
      std::cerr << result.GetTestPartResult(part);
    }
    std::_Exit(result.total_part_count());
  };
  EXPECT_EXIT(reduce_all(), ::testing::ExitedWithCode(0), "");
}

INSTANTIATE_TEST_SUITE_P(, Subgroups, ::testing::Values(4, 8, 16),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace anyshape::testing
