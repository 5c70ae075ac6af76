#pragma once

// What the inputs and outputs of a decoder-only language model mean.

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "module/plan.h"
#include "module/signature.h"

namespace anyshape::runtime {

/// The inputs that a Generator fills anew for each step.
enum class StepInput {
  tokens,           ///< [batch, new tokens]
  mask,             ///< [batch, all tokens]
  positions,        ///< [batch, new tokens]
  cache_positions,  ///< [new tokens]
  has_past,         ///< Chooses the branch of a merged decoder.
  kept_logits,      ///< How many of the last positions get logits.
};

struct StepPort {
  StepInput meaning = StepInput::tokens;
  std::string name;
  DType type = DType::i64;
  size_t rank = 0;
};

/// An input that takes what an output gave in the step before.
struct CachePort {
  std::string past;
  std::string present;
  DType type = DType::f32;
  /// With any size on the two axes below.
  std::vector<int64_t> shape;
  int batch_axis = -1;  ///< Absent if it holds one sequence.
  /// Has a row for each token. Absent for a state of fixed size, such as a sliding window or a
  /// static cache, from which no token can be taken back.
  int length_axis = -1;
};

inline constexpr int64_t unlimited = std::numeric_limits<int64_t>::max();

struct Decoder {
  std::vector<StepPort> inputs;
  /// None if the model takes the whole text in each step.
  std::vector<CachePort> caches;
  size_t logits = 0;  ///< Among the outputs.
  int64_t vocabulary = 0;

  // As far as the model's sizes bound them.
  int64_t context_length = unlimited;
  int64_t longest_step = unlimited;
  /// The length of the mask, if that is fixed; else 0.
  int64_t mask_length = 0;
  /// Whether its shapes allow several sequences, and a mask to tell their lengths.
  bool takes_batches = false;
  /// Whether they show that it goes by the mask's sum to place new rows in a cache, as
  /// GroupQueryAttention does.
  bool counts_rows = false;
  /// Whether a past may then be as long as its present, which saves clearing the new rows.
  bool takes_long_past = false;

  const StepPort* find(StepInput meaning) const;
};

/// Goes by the names that exporters give, and by the sizes that the compiler has worked out. Throws
/// an `unsupported` error that says what is unlike a decoder.
Decoder recognize_decoder(const module::Signature& signature, const module::Plan& plan);

}  // namespace anyshape::runtime
