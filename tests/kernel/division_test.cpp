// ANYSHAPE_TEST_COUNT sets the number of operands of each kind.

#include "kernel/math/division.h"

#include <gtest/gtest.h>

#include <bit>
#include <cstdlib>
#include <random>

#include "interpreted.h"
#include "support/ulps.h"

namespace anyshape::kernel {
namespace {

using tensor::Scalar;
using tensor::ScalarOp;

template <typename T>
class Division : public ::testing::Test {
 protected:
  using Limits = std::numeric_limits<T>;
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  using Pairs = std::vector<std::pair<T, T>>;
  using Formula = std::function<Scalar(const Scalar&, const Scalar&)>;
  static constexpr DType type = sizeof(T) == 4 ? DType::f32 : DType::f64;

  static Scalar corrected(const Scalar& value) {
    return correct_division(value, tensor::constant(DType::boolean, 0));
  }

  // With the worst accuracy that Vulkan allows.
  static std::vector<T> run(const Formula& formula, const Pairs& pairs) {
    constexpr int threads = Interpreted<T>::elements / 2;
    const sym::Expr t = sym::index("t", threads);
    const Scalar value =
        formula(tensor::load(0, type, {2 * t}), tensor::load(0, type, {2 * t + 1}));
    Interpreted<T> interpreted(
        {.name = "k",
         .buffers = {{"in", type, MemorySpace::device}, {"out", type, MemorySpace::device}},
         .body = {loop(LoopKind::thread, t, threads, {store(1, t, value)})},
         .threads = threads});
    interpreted.dispatch.accuracy = Accuracy::worst;
    std::vector<T> results;
    for (size_t first = 0; first < pairs.size(); first += threads) {
      const int count = std::min<size_t>(threads, pairs.size() - first);
      for (int i = 0; i < count; ++i) {
        std::tie(interpreted.in[2 * i], interpreted.in[2 * i + 1]) = pairs[first + i];
      }
      EXPECT_EQ(interpreted.run(), "no error");
      std::ranges::copy(interpreted.first(count), std::back_inserter(results));
    }
    return results;
  }

  static void expect_exact(const Formula& formula, const std::function<T(T, T)>& exact) {
    const Pairs pairs = hard_pairs();
    const std::vector<T> results = run(formula, pairs);
    for (size_t i = 0; i < pairs.size(); ++i) {
      const T wanted = exact(pairs[i].first, pairs[i].second);
      if (std::isnan(wanted) && std::isnan(results[i])) continue;
      ASSERT_EQ(std::bit_cast<Bits>(results[i]), std::bit_cast<Bits>(wanted))
          << std::hexfloat << pairs[i].first << " and " << pairs[i].second;
    }
  }

  static Pairs hard_pairs() {
    std::vector<T> edges;
    for (const T edge : {T{0}, T{1}, T{2}, T{3}, T{4}, Limits::denorm_min(), Limits::min(),
                         Limits::max(), Limits::infinity(), Limits::quiet_NaN()}) {
      edges.insert(edges.end(), {edge, -edge, std::nextafter(edge, T{0}),
                                 std::nextafter(edge, Limits::infinity())});
    }
    Pairs pairs;
    for (const T a : edges) {
      for (const T b : edges) pairs.emplace_back(a, b);
    }
    const char* setting = std::getenv("ANYSHAPE_TEST_COUNT");
    const int count = setting == nullptr ? 10000 : std::stoi(setting);
    std::mt19937_64 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
    const auto any = [&] { return std::bit_cast<T>(static_cast<Bits>(random())); };
    for (int i = 0; i < count; ++i) {
      const T x = any();
      const T whole = random() % 4096;
      const T near_one = 1 + (random() % 1024) * Limits::epsilon();
      const T denormal = std::bit_cast<T>(static_cast<Bits>(random()) >> (9 + i % 20));
      pairs.insert(pairs.end(), {{x, any()},
                                 {x, x},
                                 {x * whole, x},
                                 {whole * whole, whole},
                                 {near_one * near_one, near_one},
                                 {4 / near_one, 2 - near_one},
                                 {denormal, i % 9},
                                 {denormal, x}});
    }
    return pairs;
  }

  // The least and the greatest error, in units in the last place of a float.
  static std::pair<double, double> errors_of(const Formula& formula, double (*exact)(double)) {
    Pairs pairs;
    for (const float x : testing::evenly(1, 4, 5000)) pairs.emplace_back(x, 0);
    const std::vector<T> results = run(formula, pairs);
    std::vector<double> errors;
    for (size_t i = 0; i < pairs.size(); ++i) {
      const double wanted = exact(pairs[i].first);
      errors.push_back(std::ldexp(results[i] - wanted, 23 - std::ilogb(wanted)));
    }
    return {std::ranges::min(errors), std::ranges::max(errors)};
  }
};

using Floats = ::testing::Types<float, double>;
TYPED_TEST_SUITE(Division, Floats);

TYPED_TEST(Division, QuotientsAreCorrectlyRoundedOnTheWorstDevice) {
  this->expect_exact([&](auto& a, auto& b) { return this->corrected(a / b); },
                     [](auto a, auto b) { return a / b; });
}

TYPED_TEST(Division, SoAreThoseWithAConstant) {
  for (const TypeParam number : {0.0, 41.0, -3e38, 1e-40}) {
    const Scalar constant = tensor::constant(this->type, number);
    this->expect_exact([&](auto& a, auto&) { return this->corrected(a / constant); },
                       [&](auto a, auto) { return a / number; });
    this->expect_exact([&](auto& a, auto&) { return this->corrected(constant / a); },
                       [&](auto a, auto) { return number / a; });
  }
}

TYPED_TEST(Division, SoAreRoots) {
  this->expect_exact(
      [&](auto& a, auto&) { return this->corrected(tensor::apply(ScalarOp::sqrt, {a})); },
      [](auto a, auto) { return std::sqrt(a); });
}

using Pow = Division<float>;

TEST_F(Pow, NeedsNeitherDoublesNorAnExactQuotient) {
  const auto formula = [](auto& a, auto& b) {
    Scalar value = corrected(tensor::apply(ScalarOp::pow, {a, b}));
    tensor::visit(value, [](const Scalar& node) { EXPECT_LE(size_of(node->type), 4); });
    return value;
  };
  // The largest results magnify the logarithm's error most.
  Pairs pairs;
  for (const auto& bases : {testing::evenly(0.5, 2, 4001), testing::evenly(0.9999, 1.0001, 201),
                            testing::magnitudes(Limits::min(), Limits::max(), 2000)}) {
    for (const float base : bases) {
      if (base <= 0 || base == 1) continue;
      for (const double exponent : {-100.3, 0.37, 127.9}) {
        pairs.emplace_back(base, exponent / std::log2(double{base}));
      }
    }
  }
  const std::vector<float> results = run(formula, pairs);
  double worst = 0;
  for (size_t i = 0; i < pairs.size(); ++i) {
    const double exact = std::pow(double{pairs[i].first}, double{pairs[i].second});
    worst = std::max(worst, testing::ulps(results[i], exact));
  }
  EXPECT_LE(worst, 0.55);
}

TYPED_TEST(Division, TheWorstDeviceUsesAllTheErrorThatVulkanAllowsOnBothSides) {
  const auto [below, above] =
      this->errors_of([](auto& a, auto&) { return a / tensor::constant(a->type, 3); },
                      [](double x) { return x / 3; });
  EXPECT_TRUE(-2.5 <= below && below < -2) << below;
  EXPECT_TRUE(2 < above && above <= 2.5) << above;
  const auto [least, most] =
      this->errors_of([](auto& a, auto&) { return tensor::apply(ScalarOp::sqrt, {a}); },
                      [](double x) { return std::sqrt(x); });
  EXPECT_TRUE(-6.5 <= least && least < -5) << least;
  EXPECT_TRUE(5 < most && most <= 6.5) << most;
}

TYPED_TEST(Division, TheWorstDeviceFlushesDenormalsAndDoesNotFuse) {
  using Limits = std::numeric_limits<TypeParam>;
  const auto fma = [](auto& a, auto& b) {
    return tensor::apply(ScalarOp::multiply_add, {a, a, b});
  };
  const TypeParam step = Limits::epsilon();
  EXPECT_EQ(this->run(fma, {{1 + step, -1 - 2 * step}, {0, Limits::denorm_min()}}),
            (std::vector<TypeParam>{0, 0}));
}

}  // namespace
}  // namespace anyshape::kernel
