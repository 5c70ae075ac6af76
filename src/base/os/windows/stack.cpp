// GCC takes the way in which GetCurrentFiber reads its segment for an access out of bounds.
#pragma GCC diagnostic ignored "-Warray-bounds"

#include "base/os/stack.h"

#include <exception>
#include <memory>
#include <utility>

#include "base/error.h"
#include "base/os/threads.h"
#include "base/os/windows/system.h"

namespace anyshape::os {

namespace {

bool has_ample_stack() {
  ULONG_PTR bottom = 0;
  ULONG_PTR top = 0;
  GetCurrentThreadStackLimits(&bottom, &top);
  return reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - bottom >= full_stack_bytes / 2;
}

// A fiber that makes one call after another. Fibers are kept, since making one takes longer than a
// small model's run.
struct Helper {
  void* fiber = nullptr;
  Helper* next = nullptr;
  void* caller = nullptr;
  const std::function<void()>* body = nullptr;
  std::exception_ptr failure;
};

constinit Helper* idle = nullptr;

void WINAPI serve(void* given) {
  for (auto& helper = *static_cast<Helper*>(given);; SwitchToFiber(helper.caller)) {
    try {
      (*helper.body)();
    } catch (...) {
      helper.failure = std::current_exception();
    }
  }
}

Helper* take_helper() {
  {
    const std::lock_guard lock(fork_safe_mutex());
    if (idle != nullptr) return std::exchange(idle, idle->next);
  }
  auto helper = std::make_unique<Helper>();
  helper->fiber = CreateFiberEx(0, full_stack_bytes, FIBER_FLAG_FLOAT_SWITCH, serve, helper.get());
  return helper->fiber == nullptr ? nullptr : helper.release();
}

}  // namespace

void with_ample_stack(const std::function<void()>& body) {
  if (has_ample_stack()) return body();
  const bool was_fiber = IsThreadAFiber() != 0;
  void* caller =
      was_fiber ? GetCurrentFiber() : ConvertThreadToFiberEx(nullptr, FIBER_FLAG_FLOAT_SWITCH);
  Helper* helper = caller == nullptr ? nullptr : take_helper();
  if (helper != nullptr) {
    helper->caller = caller;
    helper->body = &body;
    SwitchToFiber(helper->fiber);
  }
  if (!was_fiber && caller != nullptr) ConvertFiberToThread();
  if (helper == nullptr) {
    fail(ErrorCode::out_of_memory, "cannot allocate {} bytes for a stack", full_stack_bytes);
  }
  const std::exception_ptr failure = std::exchange(helper->failure, nullptr);
  {
    const std::lock_guard lock(fork_safe_mutex());
    helper->next = std::exchange(idle, helper);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace anyshape::os
