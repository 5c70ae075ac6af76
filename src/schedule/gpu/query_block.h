#pragma once

#include "schedule/gpu/attention.h"

namespace anyshape::schedule::gpu {

/// An attention's tensors as one block of its queries sees them, in terms of a kernel's arguments.
/// Queries count from the block's first. Loads past an edge repeat the last element, and so need no
/// branch.
class QueryBlock {
 public:
  /// The group's inputs, and then its result.
  static std::vector<kernel::Buffer> arguments(const Attention& attention);
  /// The blocks of `size` queries in all heads together.
  static sym::Expr count(const Attention& attention, int64_t size);

  /// `attention` must outlive this.
  QueryBlock(const Attention& attention, int64_t size, const sym::Expr& number);

  /// From the block's first query to the end of its head.
  sym::Expr queries_left() const;
  /// All of the block's scores from this key on are −infinity.
  sym::Expr needed_keys() const;

  tensor::Scalar query(const sym::Expr& query, const sym::Expr& feature) const;
  tensor::Scalar key(const sym::Expr& key, const sym::Expr& feature) const;
  /// From the two's `product`. It is −infinity for a key that does not exist,
  tensor::Scalar score(const sym::Expr& query, const sym::Expr& key,
                       const tensor::Scalar& product) const;
  /// whose values are 0.
  tensor::Scalar value(const sym::Expr& key, const sym::Expr& column) const;

  /// Stores the epilogue of a weighted `sum` of values, whose weights add up to `total`.
  kernel::Statement store(const sym::Expr& query, const sym::Expr& column,
                          const tensor::Scalar& sum, const tensor::Scalar& total) const;

 private:
  tensor::Shape indices_at(const sym::Expr& query, const sym::Expr& column) const;
  sym::Substitution place(const sym::Expr& query, const sym::Expr& key,
                          const sym::Expr& inner = 0) const;
  tensor::Scalar if_key_exists(const sym::Expr& key, const tensor::Scalar& value,
                               double otherwise) const;
  tensor::Scalar lowered(const tensor::Scalar& value, const sym::Substitution& where,
                         const tensor::Scalar& stage = nullptr) const;

  const Attention& attention_;
  int64_t size_;
  sym::Expr queries_;
  sym::Expr keys_;
  tensor::Shape origin_;  ///< In the axes of the last product.
};

}  // namespace anyshape::schedule::gpu
