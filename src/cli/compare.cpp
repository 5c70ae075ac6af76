#include "cli/compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/narrow.h"
#include "base/text.h"
#include "cli/arrays.h"

namespace anyshape::cli {
namespace {

// Values near the type's limit are masks, and say nothing of the size of errors.
constexpr double masked = 1e4;

// Sums in another order may round the other way, and later operators add a few more ULP.
double relative_tolerance(DType type) {
  const auto format = float_format(type);
  if (!format) return 1e-3;
  return std::ldexp(size_of(type) == 2 ? 4 : 1, -format->fraction_bits);
}

// A sum that cancels to almost nothing keeps the rounding error of its terms, whose size the other
// elements hint at.
double absolute_tolerance(const Array& expected, double least_share) {
  std::vector<double> magnitudes;
  for (size_t i = 0; i < element_count(expected); ++i) {
    const double magnitude = std::abs(element_value(expected, i));
    if (magnitude < masked) magnitudes.push_back(magnitude);
  }
  if (magnitudes.empty()) return 1e-5;
  const auto median = magnitudes.begin() + std::ssize(magnitudes) / 2;
  std::ranges::nth_element(magnitudes, median);
  const double share = size_of(expected.type) == 2 ? relative_tolerance(expected.type) : 1e-4;
  return std::max(1e-5, std::max(share, least_share) * *median);
}

bool is_close(double actual, double expected, double absolute, double relative) {
  if (std::isnan(expected)) return std::isnan(actual);
  if (std::isinf(expected)) return actual == expected;
  return std::abs(actual - expected) <= absolute + relative * std::abs(expected);
}

std::string index_text(const Array& array, size_t position) {
  std::vector<int64_t> index(array.shape.size());
  auto rest = static_cast<int64_t>(position);
  for (size_t axis = index.size(); axis-- > 0; rest /= array.shape[axis]) {
    index[axis] = rest % array.shape[axis];
  }
  return sizes_text(index);
}

}  // namespace

std::optional<std::string> difference(const Array& actual, const Array& expected,
                                      const Tolerance& tolerance) {
  if (actual.type != expected.type || actual.shape != expected.shape) {
    return fmt::format("it is {}, but should be {}", type_text(actual), type_text(expected));
  }
  const bool inexact = is_real(actual.type);
  const double least = std::array{0.0, 0.02, 0.1}.at(static_cast<size_t>(tolerance.precision));
  const double absolute =
      tolerance.absolute.value_or(inexact ? absolute_tolerance(expected, least) : 0);
  const double relative =
      tolerance.relative.value_or(std::max(relative_tolerance(actual.type), least));
  size_t wrong = 0;
  size_t first = 0;
  for (size_t i = 0; i < element_count(actual); ++i) {
    const bool agrees =
        inexact ? is_close(element_value(actual, i), element_value(expected, i), absolute, relative)
                : element_bits(actual, i) == element_bits(expected, i);
    if (!agrees && wrong++ == 0) first = i;
  }
  if (wrong == 0) return std::nullopt;
  return fmt::format("{} of {} elements are wrong; the first, at {}, is {} but should be {}", wrong,
                     element_count(actual), index_text(actual, first), element_text(actual, first),
                     element_text(expected, first));
}

std::optional<std::string> as_flipped_roundings(const Array& actual, const Array& expected) {
  const bool are_steps = actual.type == DType::i8 || actual.type == DType::u8;
  if (actual.type != expected.type || actual.shape != expected.shape ||
      !(are_steps || is_real(actual.type))) {
    return std::nullopt;
  }
  const auto value = [&](const Array& array, size_t i) -> double {
    if (!are_steps) return element_value(array, i);
    const auto bits = static_cast<uint8_t>(element_bits(array, i));
    return array.type == DType::i8 ? static_cast<int8_t>(bits) : bits;
  };
  double errors = 0;
  double whole = 0;
  for (size_t i = 0; i < element_count(actual); ++i) {
    const double ours = value(actual, i);
    const double theirs = value(expected, i);
    if (std::abs(theirs) >= masked || std::isnan(theirs)) {
      if (!is_close(ours, theirs, 0, 0.05)) return std::nullopt;
      continue;
    }
    errors += (ours - theirs) * (ours - theirs);
    whole += are_steps ? 1 : theirs * theirs;
  }
  const double share = errors == 0 ? 0 : std::sqrt(errors / whole);
  if (std::isnan(share) || share > (are_steps ? 1 : 0.05)) return std::nullopt;
  return are_steps ? fmt::format("{:.2g} steps", share) : fmt::format("{:.2g}%", 100 * share);
}

}  // namespace anyshape::cli
