#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bufferize/options.h"
#include "tensor/function.h"

namespace anyshape::bufferize {

/// A read that expects what a definition gave, and may run after a write to the same storage. A
/// value in a region is named with its path, as "%4.0.%2".
struct Conflict {
  std::string definition;
  std::string write;
  std::string read;
};

enum class Outcome {
  in_place,
  new_buffer,  ///< The old contents are not needed.
  copy,
};

/// What becomes of an operand that its user writes, extends or takes over, or needs at other
/// strides.
struct Decision {
  tensor::Value user = 0;  ///< The function's size stands for its outputs.
  int operand = 0;
  Outcome outcome = Outcome::in_place;
  std::string reason;  ///< Why it is not in place, in the model's terms.
  std::optional<Conflict> conflict;
};

/// Where the memory of a region's output comes from.
struct Yield {
  bool is_new = false;  ///< The region allocates it once, and so could take the caller's.
  int input = -1;       ///< The input whose memory it is, if any.
};

struct Analysis {
  std::vector<Yield> yields;
  std::vector<Decision> decisions;  ///< In the order of their users.
  std::map<tensor::Value, std::vector<Analysis>> regions;
};

/// Decides, for a fused function and its regions, which memory each of these may take over:
///
///   - an insert or a scatter, its destination's;
///   - a loop, that of the first values that it carries;
///   - a concat along the outermost axis, that of a first part which came through a region's
///   border;
///   - an output, that of its value, which must then be the whole of its buffer.
///
/// Each may unless the storage is read-only, or a read that expects the old contents may follow.
/// A branch may write the operands that its `if_` could; a loop's captures are read by the next
/// iteration.
Analysis analyze(const tensor::Function& function, const Options& options = {});

}  // namespace anyshape::bufferize
