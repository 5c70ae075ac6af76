#include "ordered/rows.h"

namespace anyshape::ordered {

Strided Work::add_scratch(DType type, const Rows& rows, const Expr& condition) {
  recipe.scratch_bytes.push_back(
      sym::select(condition, rows.count() * rows.length * size_of(type), 0));
  Shape strides = tensor::row_major_strides(rows.shape);
  for (Expr& stride : strides) stride *= rows.length;
  return {{inputs + static_cast<int>(recipe.scratch_bytes.size())}, type, std::move(strides), 1};
}

}  // namespace anyshape::ordered
