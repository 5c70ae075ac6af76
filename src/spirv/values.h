#pragma once

#include <map>
#include <span>

#include "spirv/memory.h"

namespace anyshape::spirv {

/// What the parts of the emitter share.
struct Context {
  Builder& builder;
  Launch& launch;
  Indices& indices;
  Memory& memory;
};

/// Emits the scalar expressions of one store. An i64 that is known to fit 32 bits, such as an index
/// or a widened i32, is compared, converted and checked in those, so that it needs no Int64.
class Values {
 public:
  /// A bad index is reported only where `condition` holds. The id 0 means always true.
  Values(const Context& context, Id condition) : context_(context), condition_(condition) {}

  Id value(const tensor::Scalar& node) { return value(node, node->type); }
  /// For an operand of a product or a quotient.
  Id factor(const tensor::Scalar& node);

 private:
  /// i32 for an i64 that can be computed as one, and otherwise the node's type.
  DType least_type(const tensor::Scalar& node);
  DType least_type(std::span<const tensor::Scalar> nodes);
  /// `type` is the node's own or its `least_type`.
  Id value(const tensor::Scalar& node, DType type);
  Id emit(const tensor::Scalar& node, DType type);
  Id emit_load(const tensor::ScalarNode& load);
  Id emit_tile(const tensor::ScalarNode& tile);
  Id emit_choice(const tensor::ScalarNode& choice, DType type);
  Id emit_checked_index(const tensor::ScalarNode& node, DType type);

  Context context_;
  Id condition_;
  std::map<const tensor::ScalarNode*, DType> least_types_;
  std::map<std::pair<const tensor::ScalarNode*, DType>, Id> values_;
};

}  // namespace anyshape::spirv
