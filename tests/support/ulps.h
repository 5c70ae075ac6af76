#pragma once

// For measuring the error of a function of floats.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

namespace anyshape::testing {

inline std::vector<float> evenly(float first, float last, int count = 40000) {
  std::vector<float> values;
  for (int i = 0; i <= count; ++i) {
    values.push_back(std::lerp(first, last, static_cast<float>(i) / static_cast<float>(count)));
  }
  return values;
}

// Both signs, with as many values in each binade as in the next.
inline std::vector<float> magnitudes(float least, float most, uint32_t count = 10000) {
  const auto first = std::bit_cast<uint32_t>(least);
  const auto last = std::bit_cast<uint32_t>(most);
  std::vector<float> values;
  for (uint32_t bits = first; bits <= last; bits += (last - first) / count) {
    values.insert(values.end(), {std::bit_cast<float>(bits), -std::bit_cast<float>(bits)});
  }
  return values;
}

inline bool is_same(float a, float b) {
  return std::isnan(a) ? std::isnan(b) : std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b);
}

inline double ulps(float actual, double exact) {
  using Limits = std::numeric_limits<float>;
  const auto rounded = static_cast<float>(exact);
  if (is_same(actual, rounded) && !std::isnormal(rounded)) return 0;
  const int exponent = std::max(std::ilogb(exact), Limits::min_exponent - 1);
  const double error = std::abs(actual - exact) / std::ldexp(1.0, exponent - (Limits::digits - 1));
  return std::isnan(error) ? Limits::infinity() : error;
}

}  // namespace anyshape::testing
