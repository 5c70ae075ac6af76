#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/bytes.h"
#include "module/plan.h"
#include "module/signature.h"

namespace anyshape::runtime {

struct Tensor;

/// A tensor that the caller owns, at any address.
struct Input {
  std::string_view name;
  DType type = DType::f32;
  std::span<const int64_t> shape;
  std::span<const int64_t> byte_strides;  ///< Empty for row-major.
  const void* data = nullptr;
  const Tensor* tensor = nullptr;  ///< Instead of `data` and its strides.

  static Input of(std::string_view name, const Array& array) {
    return {name, array.type, array.shape, {}, array.bytes.data};
  }
};

/// Throws an `invalid_input` error for a negative extent or an overflow.
int64_t byte_count(DType type, std::span<const int64_t> shape);
bool is_row_major(const Input& input);
void copy_row_major(const Input& input, std::byte* destination);

/// Matches a caller's inputs to a Plan's, and reports mismatches with the model's own names.
class InputBinder {
 public:
  /// Both must outlive this.
  InputBinder(const std::vector<module::Port>& ports, const module::Signature& signature);

  struct Symbol {
    sym::Expr expr;
    int input = 0;  ///< Where it first occurs.
    int axis = 0;
  };
  const std::vector<Symbol>& symbols() const { return symbols_; }

  bool has(std::string_view name) const { return positions_.contains(name); }
  /// Throws an error that lists the inputs if there is none of that name.
  int position_of(std::string_view name) const;

  /// Puts `given` in the Plan's order, and the value of each of `symbols` in `values`.
  void bind(std::span<const Input> given, std::vector<const Input*>& ordered,
            std::vector<int64_t>& values) const;

  /// As "input 'x' has batch = 2, input 'y' has size 3 on axis 1", for the symbols of `exprs`.
  std::string describe(std::span<const sym::Expr> exprs, std::span<const int64_t> values) const;

 private:
  void bind_shape(int input, const Input& given, std::vector<int64_t>& values) const;
  DType type_of(int input) const;
  std::string declared_name(int input, int axis) const;
  std::string extent_text(int input, int axis, int64_t size) const;
  std::string shape_text(int input) const;

  const std::vector<module::Port>& ports_;
  const module::Signature& signature_;
  std::unordered_map<std::string_view, int> positions_;
  std::vector<Symbol> symbols_;
  /// For each axis of each input, its position in `symbols_`, or −1 for a constant.
  std::vector<std::vector<int>> symbol_at_;
};

}  // namespace anyshape::runtime
