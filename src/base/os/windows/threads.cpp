#include "base/os/threads.h"

#include <algorithm>
#include <bit>
#include <memory>

#include "base/os/stack.h"
#include "base/os/windows/system.h"

namespace anyshape::os {

namespace {

// Threads that never end must keep their code, whoever unloads the library.
void pin_library() {
  HMODULE library = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                     reinterpret_cast<LPCWSTR>(&pin_library), &library);
}

DWORD WINAPI run_daemon(void* given) {
  (*std::unique_ptr<std::function<void()>>(static_cast<std::function<void()>*>(given)))();
  return 0;
}

}  // namespace

// Of one processor group, which is where new threads run.
int available_cpus() {
  DWORD_PTR own = 0;
  DWORD_PTR all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &own, &all);
  return own != 0 ? std::popcount(own) : std::max<int>(GetActiveProcessorCount(0), 1);
}

bool start_daemon(std::function<void()> body) {
  pin_library();
  auto* given = new std::function(std::move(body));
  HANDLE thread = CreateThread(nullptr, full_stack_bytes, run_daemon, given,
                               STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr);
  if (thread == nullptr) {
    delete given;
    return false;
  }
  CloseHandle(thread);
  return true;
}

void sleep_on(std::atomic<uint32_t>& word, uint32_t expected, int64_t nanoseconds) {
  const auto milliseconds = static_cast<DWORD>((nanoseconds + 999'999) / 1'000'000);
  WaitOnAddress(&word, &expected, sizeof expected, nanoseconds == 0 ? INFINITE : milliseconds);
}

void wake(std::atomic<uint32_t>& word) { WakeByAddressAll(&word); }

void yield() { SwitchToThread(); }

int64_t now_nanoseconds() {
  LARGE_INTEGER ticks{};
  LARGE_INTEGER rate{};
  QueryPerformanceCounter(&ticks);
  QueryPerformanceFrequency(&rate);
  constexpr int64_t second = 1'000'000'000;
  return ticks.QuadPart / rate.QuadPart * second +
         ticks.QuadPart % rate.QuadPart * second / rate.QuadPart;
}

// Windows has no fork.

std::mutex& fork_safe_mutex() {
  static auto& mutex = *new std::mutex;  // It outlasts the threads that never end.
  return mutex;
}

int fork_generation() { return 0; }
ForkDelay::ForkDelay() = default;
ForkDelay::~ForkDelay() = default;
ForkWindow::ForkWindow() : lifted_(0) {}
ForkWindow::~ForkWindow() = default;

}  // namespace anyshape::os
