// The work moves to another stack rather than to another thread, so that it keeps all that belongs
// to the caller's: its watcher, its signals, its driver contexts and its share of the CPU time.

#include "base/os/stack.h"

#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cstddef>
#include <cstdint>
#include <exception>
#include <mutex>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/os/threads.h"

// AddressSanitizer has to be told of each switch. Without it these are null.
extern "C" {
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** saved, const void* bottom, size_t bytes);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* saved, const void** bottom, size_t* bytes);
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
}

namespace anyshape::os {
namespace {

constexpr size_t ample_bytes = full_stack_bytes / 2;
constexpr size_t guard_bytes = size_t{64} << 10U;

// Empty if the system does not say.
std::span<std::byte> stack_of_thread() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
  void* bottom = nullptr;
  size_t bytes = 0;
  pthread_attr_getstack(&attributes, &bottom, &bytes);
  pthread_attr_destroy(&attributes);
  return {static_cast<std::byte*>(bottom), bytes};
}

bool has_ample_stack() {
  thread_local const std::span<std::byte> own = stack_of_thread();
  const uintptr_t left = reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) -
                         reinterpret_cast<uintptr_t>(own.data());
  // A coroutine of the caller's lies outside the thread's stack, and its size is not known.
  return ample_bytes <= left && left < own.size();
}

// A stack for the length of one call. Stacks are kept for later calls, since mapping one and
// touching its pages takes longer than a small model's run.
class Stack {
 public:
  Stack() {
    {
      const std::lock_guard lock(fork_safe_mutex());
      if (idle != nullptr) record_ = std::exchange(idle, idle->next);
    }
    if (record_ == nullptr) record_ = new Record{map()};
  }
  Stack(const Stack&) = delete;
  Stack& operator=(const Stack&) = delete;
  ~Stack() {
    const std::lock_guard lock(fork_safe_mutex());
    record_->next = std::exchange(idle, record_);
  }

  void* bottom() const { return record_->bottom; }

 private:
  struct Record {
    void* bottom = nullptr;
    Record* next = nullptr;
  };

  static void* map() {
    void* start = mmap(nullptr, guard_bytes + full_stack_bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (start == MAP_FAILED) {
      fail(ErrorCode::out_of_memory, "cannot allocate {} bytes for a stack", full_stack_bytes);
    }
    mprotect(start, guard_bytes, PROT_NONE);
    return static_cast<std::byte*>(start) + guard_bytes;
  }

  static inline Record* idle = nullptr;
  Record* record_ = nullptr;
};

struct PendingCall {
  const std::function<void()>& body;
  std::exception_ptr failure;
};

// `makecontext` cannot pass a pointer.
thread_local PendingCall* starting = nullptr;

void make_call() {
  const bool is_sanitized = __sanitizer_start_switch_fiber != nullptr;
  const void* callers_bottom = nullptr;
  size_t callers_bytes = 0;
  if (is_sanitized) __sanitizer_finish_switch_fiber(nullptr, &callers_bottom, &callers_bytes);
  PendingCall& call = *starting;
  try {
    call.body();
  } catch (...) {
    call.failure = std::current_exception();
  }
  if (is_sanitized) __sanitizer_start_switch_fiber(nullptr, callers_bottom, callers_bytes);
}

}  // namespace

void with_ample_stack(const std::function<void()>& body) {
  if (has_ample_stack()) return body();
  const Stack stack;
  ucontext_t caller;
  ucontext_t callee;
  getcontext(&callee);
  callee.uc_stack = {.ss_sp = stack.bottom(), .ss_size = full_stack_bytes};
  callee.uc_link = &caller;
  makecontext(&callee, make_call, 0);

  PendingCall call{body};
  starting = &call;
  const bool is_sanitized = __sanitizer_start_switch_fiber != nullptr;
  void* saved = nullptr;
  if (is_sanitized) __sanitizer_start_switch_fiber(&saved, stack.bottom(), full_stack_bytes);
  swapcontext(&caller, &callee);
  if (is_sanitized) __sanitizer_finish_switch_fiber(saved, nullptr, nullptr);
  starting = nullptr;
  if (call.failure) std::rethrow_exception(call.failure);
}

}  // namespace anyshape::os
