#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "runtime/generate/kv_cache.h"
#include "runtime/session.h"

namespace anyshape::runtime {

/// The logits of the last token of each sequence of a step.
class StepLogits {
 public:
  explicit StepLogits(Array all) : all_(std::move(all)) {}

  /// Lasts until the next call.
  std::span<const float> of(size_t sequence);

 private:
  Array all_;
  std::vector<float> widened_;
};

/// Runs the decoder once, on `tokens`: as many for each of `slots` slots of `cache`, from `first`
/// on. The cache then holds them.
StepLogits run_step(Session& session, const Decoder& decoder, KvCache& cache, size_t first,
                    size_t slots, std::span<const int64_t> tokens, const std::atomic<bool>* cancel);

}  // namespace anyshape::runtime
