#pragma once

#include <deque>
#include <optional>

#include "runtime/generate/sampling.h"
#include "runtime/generate/step.h"

namespace anyshape::runtime {

struct GenerationOptions {
  int64_t max_tokens = unlimited;  ///< For each sequence.
  Tokens stop_tokens;              ///< Each ends its sequence, and is not given out.
  Sampling sampling;
};

struct GeneratedToken {
  size_t sequence = 0;  ///< The position of its prompt.
  int64_t token = 0;
};

/// Continues sequences of tokens with a decoder, whose cache it keeps on the device. One thread may
/// use it at a time.
///
/// Each prompt runs alone, in chunks, after the longest prefix that the cache already holds. The
/// sequences of a batch then take their steps together.
class Generator {
 public:
  /// An ONNX model is compiled with `last_logits`. A `context_length` of 0 leaves the limit to the
  /// model's own sizes.
  Generator(const Source& source, Options options, int64_t context_length);
  Generator(const Generator&) = delete;
  Generator& operator=(const Generator&) = delete;

  /// The most tokens of a sequence, its prompt included; or `unlimited`.
  int64_t context_length() const { return decoder_.context_length; }
  /// How many tokens of the present generation's prompts were found in the cache.
  int64_t reused_tokens() const { return reused_tokens_; }

  /// Replaces any generation that is under way, unless it throws an `invalid_input` error.
  void start(std::vector<Tokens> prompts, GenerationOptions options);
  /// Nothing once all sequences have ended. After a failure they have.
  std::optional<GeneratedToken> next(const std::atomic<bool>* cancel = nullptr);

 private:
  struct Sequence {
    size_t number = 0;
    Tokens tokens;
    int64_t left = 0;  ///< How many more it may get.
    std::mt19937_64 random;
  };
  /// Where the shorter sequences of a batch lie in the cache.
  enum class Padding { right, left, no_batches };

  void require_tokens(const Tokens& tokens, const std::string& what) const;
  Padding padding();
  bool writes_over_masked_rows();
  void advance(const std::atomic<bool>* cancel);
  void admit_batch();
  void reuse_prefix(size_t slot, const KvCache& source);
  StepLogits prefill(size_t slot, const std::atomic<bool>* cancel);
  void choose_token(Sequence& sequence, std::span<const float> logits);
  void retire_ended();

  Session session_;
  Decoder decoder_;
  std::optional<Padding> padding_;
  std::optional<KvCache> cache_;

  GenerationOptions options_;
  std::deque<Sequence> waiting_;
  /// By their slots in the cache. The first `prefilled_` have had their prompts run.
  std::vector<Sequence> running_;
  size_t prefilled_ = 0;
  std::deque<GeneratedToken> ready_;
  int64_t reused_tokens_ = 0;
};

}  // namespace anyshape::runtime
