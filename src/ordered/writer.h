#pragma once

#include <functional>
#include <string_view>

#include "ordered/rows.h"
#include "target/target.h"

namespace anyshape::ordered {

using Guards = std::vector<Expr>;

inline constexpr int workgroup_threads = target::most_workgroup_threads;

/// A buffer of the kernel that is being written.
struct Buffer {
  int number = 0;
  DType type = DType::f32;

  Scalar at(const Expr& index) const { return tensor::load(number, type, {index}); }
  /// `fill`, a constant, unless all guards are ≥ 0.
  Scalar at(const Expr& index, Guards guards, const Scalar& fill) const {
    return tensor::guarded_load(number, {index}, std::move(guards), fill);
  }
};

/// Writes one launch of a recipe, a statement at a time. Names need not be unique.
class Writer {
 public:
  using Body = std::function<void(const Expr& iteration)>;

  Writer(Work& work, std::string_view name);

  // Arguments come before any allocation.
  Buffer input(std::string_view name, const Strided& memory);
  Buffer output(std::string_view name, const Strided& memory);
  /// A positive value that the host passes, so that launches which differ in it share a kernel.
  Expr parameter(std::string_view name, const Expr& value);

  Buffer allocate(std::string_view name, DType type, int64_t elements,
                  MemorySpace space = MemorySpace::private_);
  Expr let(std::string_view name, const Expr& value);
  /// Binds a symbol to an integer from data, which must lie between 0 and `most`.
  Expr read(std::string_view name, const Scalar& value, int64_t most = INT32_MAX);
  /// The indices of row number `number`.
  Row row(const Expr& number, const Shape& shape);
  void store(const Buffer& buffer, const Expr& index, const Scalar& value,
             Reducer reducer = Reducer::none, Guards guards = {});

  void loop(std::string_view name, const Expr& extent, const Body& body,
            kernel::LoopKind kind = kernel::LoopKind::serial);
  void when(const Expr& condition, const std::function<void()>& body);
  void when(const Scalar& condition, const std::function<void()>& body);
  /// The kernel's outermost loop. On a GPU, an iteration is a workgroup.
  void tasks(const Expr& count, const Body& body);
  void threads(const Body& body);
  /// The outermost loops over independent items of about `cost` steps each. An item is a thread of
  /// a GPU, and a CPU's task takes enough of them to be worth claiming.
  void items(const Expr& count, const Expr& cost, const Body& body);

  /// Adds the launch to the recipe, to run where `condition` ≥ 0.
  void finish(const Expr& condition = 0);

 private:
  Expr fresh(std::string_view name, sym::Range range);
  Buffer add_buffer(std::string_view name, DType type, MemorySpace space);
  kernel::Block collect(const std::function<void()>& body);

  Work& work_;
  lower::Launch launch_;
  kernel::Block block_;
  int names_ = 0;
};

/// An integer for a private buffer of i32, from which `Writer::read` takes it again.
Scalar small(const Expr& value);

}  // namespace anyshape::ordered
