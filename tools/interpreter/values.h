#pragma once

#include <vector>

#include "interpreter/indices.h"
#include "interpreter/memory.h"
#include "interpreter/meter.h"

namespace anyshape::kernel::interpreter {

struct Node {
  const tensor::ScalarNode* scalar = nullptr;
  std::vector<int> operands;  ///< Earlier nodes.
  Index index;
  std::vector<Index> guards;
  std::vector<Index> data_indices;  ///< The variables that a load's operands set.
};

/// A compiled scalar expression, whose value is its last node's.
using Value = std::vector<Node>;

/// Compiles scalar expressions, and evaluates each node for many threads before the next.
class Values {
 public:
  /// `meter` may be null.
  Values(Indices& indices, Memory& memory, Meter* meter, int threads, Accuracy accuracy)
      : indices_(indices), memory_(memory), meter_(meter), threads_(threads), accuracy_(accuracy) {}

  /// `root` must outlive the result.
  Value compile(const tensor::Scalar& root);
  std::vector<Index> compile(const std::vector<sym::Expr>& guards);

  /// Gives an element for each thread of the workgroup, until the next call. A checked index is
  /// silent in a thread for which `guards` do not hold.
  const Element* evaluate(const Value& value, const Threads& threads,
                          const std::vector<Index>& guards);

  Element combine(tensor::Reducer reducer, DType type, const Element& a, const Element& b) const;

  /// These throw a Fault if the answer is undefined.
  int64_t integer(const Index& index, int thread) const;
  bool all_hold(const std::vector<Index>& guards, int thread) const;

  const module::IndexFault& index_fault() const { return index_fault_; }

 private:
  Element& element(int node, int thread) { return elements_[node * threads_ + thread]; }
  uint64_t compute(tensor::ScalarOp op, DType type, DType operand_type,
                   std::span<const uint64_t> operands) const;
  Element load(const Node& node, int thread);
  Element checked_index(const Node& node, int thread, bool is_silent);
  Element arithmetic(const Node& node, int thread);

  Indices& indices_;
  Memory& memory_;
  Meter* meter_;
  int threads_;
  Accuracy accuracy_;
  std::vector<tensor::Scalar> roots_;  ///< Keeps the nodes of compiled values alive.
  std::vector<Element> elements_;
  module::IndexFault index_fault_;
};

}  // namespace anyshape::kernel::interpreter
