#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "runtime/devices/cuda_hip/entry_points.h"

namespace anyshape::runtime::cuda_hip {

enum class Vendor { cuda, hip };

template <typename Type>
struct Entry {
  Type* function = nullptr;
  const char* symbol = "";
};

/// The entry points that both vendors have.
struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define ANYSHAPE_DECLARE(member, cuda, hip, parameters) Entry<Result parameters> member;
  ANYSHAPE_DRIVER_FUNCTIONS(ANYSHAPE_DECLARE)
#undef ANYSHAPE_DECLARE
};

struct GraphApi {
#define ANYSHAPE_DECLARE(member, symbol, type) Entry<type> member;
  ANYSHAPE_GRAPH_FUNCTIONS(ANYSHAPE_DECLARE)
#undef ANYSHAPE_DECLARE
};

/// A vendor's library, loaded and started. It lasts as long as the process.
class Driver {
 public:
  /// Throws `device_unavailable`, and is then tried again by the next call.
  static const Driver& get(Vendor vendor);
  virtual ~Driver() = default;

  /// Throws the Error that stands for a failure's code.
  template <typename Type, typename... Arguments>
  void call(const Entry<Type>& entry, Arguments... arguments) const {
    check(entry.function(arguments...), entry.symbol);
  }
  void check(Result result, std::string_view symbol, std::string_view detail = "") const;
  int attribute(int number, int device) const;

  /// A driver does not survive a fork, so a child must not call it at all.
  bool is_inherited() const;
  void refuse_if_inherited() const;

  /// Such as "sm_90" or "gfx942".
  virtual std::string architecture(int device) const = 0;
  /// The context that all of the process shares on `device`, if the vendor has such a thing.
  virtual std::shared_ptr<void> retain(int device) const = 0;
  /// Makes a device the calling thread's, and gives what `leave` needs to undo that.
  virtual int enter(int device, Handle context) const = 0;
  virtual void leave(int previous) const noexcept = 0;
  virtual Handle load_module(const std::string& image) const = 0;
  /// Lets launches of `function` have `bytes` of shared memory, static and dynamic together.
  virtual void allow_shared_bytes(Handle function, int bytes) const = 0;
  virtual std::string error_name(Result result) const = 0;

  const std::string_view title;  ///< "CUDA" or "HIP".
  const Numbers numbers;
  Api api;
  std::optional<GraphApi> graph_api;

 protected:
  /// Loads the first of `libraries` that has `symbol`. `remedy` is for when there is none.
  Driver(std::string_view title, Numbers numbers, std::span<const char* const> libraries,
         const char* symbol, std::string_view remedy);

  template <typename Type>
  void find(Entry<Type>& entry, const char* symbol) const {
    entry = {reinterpret_cast<Type*>(address_of(symbol)), symbol};
  }

 private:
  void* address_of(const char* symbol) const;

  std::string library_;
  int generation_;
};

std::unique_ptr<Driver> load_cuda();
std::unique_ptr<Driver> load_hip();

}  // namespace anyshape::runtime::cuda_hip
