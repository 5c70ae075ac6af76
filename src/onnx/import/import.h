#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "module/signature.h"
#include "tensor/function.h"

namespace anyshape::onnx {

struct Source {
  Bytes model;
  /// Gives the whole of an external data file, by the location that the model names. Empty for a
  /// model that came from memory.
  std::function<Bytes(const std::string& location)> open_external;
};

struct ImportOptions {
  /// Sizes for named dimensions.
  std::map<std::string, int64_t> fixed_dimensions;
  /// Values for inputs, which then leave the signature.
  std::map<std::string, Array> constants;
  /// Dimension names whose occurrences may differ in size, unless an operator requires them to be
  /// equal.
  std::set<std::string> separate_dimensions;
  // As in module/options.h.
  std::map<std::string, int64_t> input_ranks;
  std::map<std::string, int64_t> choices;
  bool last_logits = false;
};

struct Imported {
  tensor::Function function;
  module::Signature signature;
};

/// Reads a model and evaluates its shape computations symbolically. Constants point into the
/// source's bytes where they can. One `unsupported` error lists every unsupported operator. If no
/// input could satisfy the operators while each name is one size, every occurrence of a name gets
/// its own symbol.
Imported import_model(const Source& source, const ImportOptions& options = {});

/// The inputs and outputs as the file declares them, whether or not it can be imported. One whose
/// element type is missing or not supported is left out.
module::Signature declared_ports(const Bytes& model);

/// A model without its large tensors: each is external data whose location is its position in
/// `weights`, in decimal.
struct Detached {
  Bytes model;
  std::vector<Bytes> weights;
};
Detached detach_weights(const Source& source);

/// Reads a serialised TensorProto, as in a `.pb` file.
Array read_tensor(const Bytes& message);

}  // namespace anyshape::onnx
