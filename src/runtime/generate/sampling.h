#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <span>

namespace anyshape::runtime {

/// How a token is chosen. The members apply in their order.
struct Sampling {
  double temperature = 0;  ///< Divides the logits. 0 takes the likeliest token.
  int64_t top_k = 0;       ///< Keeps this many of the likeliest. 0 keeps all.
  double top_p = 1;        ///< Keeps the fewest of the likeliest that have this share together.
  /// Without one, each generation gets its own from the system.
  std::optional<uint64_t> seed;
};

/// Throws an `invalid_input` error for a value out of range.
void require_valid(const Sampling& sampling);

/// Throws an `invalid_model` error if a logit is NaN or +infinity, or if all are −infinity.
int64_t sample(std::span<const float> logits, const Sampling& sampling, std::mt19937_64& random);

}  // namespace anyshape::runtime
