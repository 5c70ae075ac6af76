#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bufferize/options.h"
#include "tensor/function.h"

namespace anyshape::bufferize {

/// A read-after-write conflict: a read that expects the value of a definition, but may run after a
/// write to the same storage. A value in a region is named with its path, as "%4.0.%2".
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

/// The in-place decision for an operand that its user overwrites, grows, takes ownership of, or
/// needs with other strides.
struct Decision {
  tensor::Value user = 0;  ///< `function.size()` means that the user is an output.
  int operand = 0;
  Outcome outcome = Outcome::in_place;
  std::string reason;  ///< Why it is not in place, in the model's terms.
  std::optional<Conflict> conflict;
};

/// Where the memory of a region's output comes from.
struct Yield {
  bool is_new = false;  ///< Allocated once by the region, which could use the caller's instead.
  int input = -1;       ///< The input whose memory it is, if any.
};

struct Analysis {
  std::vector<Yield> yields;
  std::vector<Decision> decisions;  ///< In the order of their users.
  std::map<tensor::Value, std::vector<Analysis>> regions;
};

/// In-place analysis of a fused function and its regions. It decides whether:
///
///   - an insert or a scatter may overwrite its destination;
///   - a loop may take ownership of the initial values that it carries;
///   - a concat along the outermost axis may grow its first part, if that is a region's input or
///     result;
///   - an output may be the memory of its value, which must then be a whole buffer.
///
/// Each is allowed unless the storage is read-only, or its old contents are still live. A branch
/// may write the operands that its `if_` could; a loop's captures are read by the next iteration.
Analysis analyze(const tensor::Function& function, const Options& options = {});

}  // namespace anyshape::bufferize
