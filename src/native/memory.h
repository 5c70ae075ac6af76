#pragma once

#include <functional>
#include <map>
#include <tuple>
#include <vector>

#include "native/indices.h"

namespace anyshape::native {

struct Buffer {
  Ir base = nullptr;
  DType type = DType::f32;
  bool is_private = false;
  bool is_read_only = false;
  /// Its number of elements if that is constant, else 0.
  int64_t elements = 0;
};

/// Emits loads and stores, each in the cheapest form that its index and guards allow.
class Memory {
 public:
  Memory(Builder& builder, Indices& indices) : builder_(builder), indices_(indices) {}

  /// A predicated load: gives `fill`, and does not read the buffer, where a guard fails.
  Ir load(const Buffer& buffer, const sym::Expr& index, const std::vector<sym::Expr>& guards,
          uint64_t fill);

  /// Writes the lanes of `mask`, which may be null. With `rewrites_all`, a contiguous vector is
  /// read, blended and written back whole, which is faster than a masked store.
  void store(const Buffer& buffer, const sym::Expr& index, Ir value, Ir mask, bool rewrites_all);

 private:
  Ir load_whole(const Buffer& buffer, const sym::Expr& first, int lanes,
                const std::vector<sym::Expr>& guards, uint64_t fill);
  Ir load_strided(const Buffer& buffer, const Indices::Ramp& ramp);
  Ir load_mask(const std::vector<sym::Expr>& guards);
  Ir fill_array(DType type, uint64_t fill, int64_t elements);
  Ir pointers(const Buffer& buffer, const sym::Expr& index);
  Ir read(const Buffer& buffer, int lanes, Ir pointer);

  Builder& builder_;
  Indices& indices_;
  std::map<std::tuple<DType, uint64_t, int64_t>, Ir> fill_arrays_;
};

}  // namespace anyshape::native
