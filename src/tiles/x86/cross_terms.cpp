#include "tiles/x86/cross_terms.h"

#include <array>

#include "target/tuning/selection.h"
#include "tensor/tile.h"
#include "tiles/words.h"

namespace anyshape::tiles::x86 {

using target::TileOperation;
using tensor::Scalar;

namespace {

class InnerProduct final : public DotProduct {
 public:
  InnerProduct(const TileOperation& operation, const TileOperation& plain,
               const IntegerContraction& contraction)
      : DotProduct(operation, contraction), plain_(plain, contraction) {}

  // With zeros for one operand, the other's cross terms are all that is left.
  std::vector<Scalar> surplus(std::span<const Scalar> a, std::span<const Scalar> b) const override {
    const Scalar zero = word_constant(0);
    return {tensor::reference_body(operation(), std::array{a[0], a[1], zero, zero}),
            tensor::reference_body(operation(), std::array{zero, zero, b[0], b[1]})};
  }

  Scalar sum_of(const Scalar& word) const override { return plain_.sum_of(word); }

 private:
  DotProduct plain_;
};

}  // namespace

std::unique_ptr<DotProduct> without_cross_terms(const TileOperation& operation,
                                                const target::Target& target,
                                                const IntegerContraction& contraction) {
  const TileOperation* plain = find_exact_operation(
      target, [&](const TileOperation& other) { return other.a.type == operation.a.type; });
  if (plain == nullptr || contraction.is_batched ||
      sym::product(contraction.reduction).range().min < tuning::least_side_for_inner_product ||
      contraction.columns.range().min < tuning::least_side_for_inner_product) {
    return nullptr;
  }
  return std::make_unique<InnerProduct>(operation, *plain, contraction);
}

}  // namespace anyshape::tiles::x86
