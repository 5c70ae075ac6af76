#include "runtime/generate/sampling.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/error.h"

namespace anyshape::runtime {
namespace {

struct Candidate {
  float weight = 0;  ///< At first its logit.
  int32_t token = 0;
};

bool is_likelier(const Candidate& a, const Candidate& b) {
  return a.weight != b.weight ? a.weight > b.weight : a.token < b.token;
}

size_t likeliest(std::span<const float> logits) {
  size_t best = 0;
  float most = -INFINITY;
  for (size_t token = 0; token < logits.size(); ++token) {
    if (logits[token] <= most) [[likely]]
      continue;
    best = token;
    most = logits[token];
    if (std::isnan(most)) break;
  }
  if (!std::isfinite(most)) fail(ErrorCode::invalid_model, "the model gives a logit of {}", most);
  return best;
}

std::vector<Candidate> top_k(std::span<const float> logits, int64_t count) {
  std::vector<Candidate> candidates(logits.size());
  for (size_t token = 0; token < logits.size(); ++token) {
    candidates[token] = {logits[token], static_cast<int32_t>(token)};
  }
  if (count == 0 || count >= std::ssize(logits)) return candidates;
  std::partial_sort(candidates.begin(), candidates.begin() + count, candidates.end(), is_likelier);
  candidates.resize(count);
  return candidates;
}

// Gives the weight of those that it keeps.
double keep_top_p(std::vector<Candidate>& candidates, double total, double share) {
  // Those below this weigh too little together to be needed, and are not worth sorting.
  const double least = (1 - share) * total / static_cast<double>(candidates.size());
  std::erase_if(candidates, [&](const Candidate& it) { return it.weight < std::min(least, 1.0); });
  std::ranges::sort(candidates, is_likelier);
  double kept = 0;
  size_t count = 0;
  while (count < candidates.size() && kept < share * total) kept += candidates[count++].weight;
  candidates.resize(count);
  return kept;
}

}  // namespace

void require_valid(const Sampling& sampling) {
  constexpr ErrorCode invalid = ErrorCode::invalid_input;
  if (!std::isfinite(sampling.temperature) || sampling.temperature < 0) {
    fail(invalid, "temperature must be finite and 0 or more, not {}", sampling.temperature);
  }
  if (sampling.top_k < 0) fail(invalid, "top_k must be 0 or more, not {}", sampling.top_k);
  if (std::isnan(sampling.top_p) || sampling.top_p <= 0 || sampling.top_p > 1) {
    fail(invalid, "top_p must be above 0 and at most 1, not {}", sampling.top_p);
  }
}

int64_t sample(std::span<const float> logits, const Sampling& sampling, std::mt19937_64& random) {
  const size_t best = likeliest(logits);
  if (sampling.temperature == 0) return static_cast<int64_t>(best);
  std::vector<Candidate> candidates = top_k(logits, sampling.top_k);
  double total = 0;
  for (Candidate& candidate : candidates) {
    // The bound keeps the exponent within a float.
    const double exponent =
        std::max((candidate.weight - logits[best]) / sampling.temperature, -1e3);
    total += candidate.weight = std::exp(static_cast<float>(exponent));
  }
  if (sampling.top_p < 1) total = keep_top_p(candidates, total, sampling.top_p);
  // The standard fixes the engine's numbers, but not what its distributions make of them.
  double rest = std::ldexp(static_cast<double>(random() >> 11U), -53) * total;
  for (const Candidate& candidate : candidates) {
    rest -= candidate.weight;
    if (rest < 0) return candidate.token;
  }
  return static_cast<int64_t>(best);
}

}  // namespace anyshape::runtime
