#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/dtype.h"

namespace anyshape::module {

/// A dimension as the model's file declares it: a size, a name, or neither.
struct DeclaredDimension {
  int64_t size = -1;
  std::string name;
};

enum class PortKind { tensor, sequence, optional, optional_sequence, initializer };

struct DeclaredTensor {
  std::string name;
  DType type = DType::f32;
  std::vector<DeclaredDimension> shape;
  // These differ only for an OpenInput.
  PortKind kind = PortKind::tensor;
  bool has_rank = true;
};

/// An input whose form only a run shows: a tensor without a rank, a sequence, an optional, or an
/// initializer that may be overridden. A program takes one form of it, as `input_ranks` says.
struct OpenInput {
  DeclaredTensor declared;
  int position = 0;  ///< Among the inputs that are no initializers.
};

/// A sequence or an empty optional leaves a program as two flat tensors, of its elements and of
/// their shapes. The second has the name of the first with this suffix.
inline constexpr std::string_view shapes_suffix = "#shapes";
/// A map enters as its values, and maps with equal keys leave as a row of values for each. The keys
/// have that name with this suffix.
inline constexpr std::string_view keys_suffix = "#keys";

/// The name under which a program takes a tensor of a sequence. It takes an empty sequence as an
/// empty vector under the sequence's own name.
inline std::string item_name(const std::string& sequence, size_t position) {
  return sequence + "[" + std::to_string(position) + "]";
}

/// Which of a decoder's `outputs` has its logits: the one of that name, or else the first.
template <typename Outputs>
size_t logits_position(const Outputs& outputs) {
  for (size_t position = 0; position < outputs.size(); ++position) {
    if (outputs[position].name == "logits") return position;
  }
  return 0;
}

/// What a model says of itself. Inputs and outputs are in the order of every Plan's.
struct Signature {
  std::vector<DeclaredTensor> inputs;
  std::vector<DeclaredTensor> outputs;
  std::string producer_name;
  std::string graph_name;
  std::string graph_description;
  std::string domain;
  std::string description;
  int64_t version = 0;
  std::map<std::string, std::string> metadata;
  std::vector<OpenInput> open_inputs;
  /// The model's own strings, from handle 1 on. A Plan has an i64 for each string of a port.
  std::vector<std::string> strings;
};

}  // namespace anyshape::module
