#include "without_gil.h"

#include <nanobind/nanobind.h>

#include <atomic>
#include <exception>

#include "base/os/stack.h"
#include "base/os/threads.h"
#include "base/progress.h"

namespace anyshape::python {
namespace {

namespace nb = nanobind;

class SignalWatcher final : public Watcher {
 public:
  std::exception_ptr raised;

  bool wants_to_stop() override {
    constexpr int64_t period_nanoseconds = 50'000'000;
    if (raised) return true;
    const int64_t now = os::now_nanoseconds();
    if (now < next_look_) return false;
    const bool is_first = next_look_ == 0;
    next_look_ = now + period_nanoseconds;
    if (is_first || !os::is_main_thread()) return false;
    const nb::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() != 0) raised = std::make_exception_ptr(nb::python_error());
    return raised != nullptr;
  }

 private:
  int64_t next_look_ = 0;
};

// Python ends a daemon thread that asks for the GIL during exit by unwinding its stack, which would
// free Python objects without the GIL. Such a thread sleeps here until the process is gone.
void take_gil_back(PyThreadState* state) {
  struct Trap {
    std::atomic<uint32_t> is_set = 1;
    ~Trap() {
      while (is_set != 0) os::sleep_on(is_set, 1);
    }
  } trap;
  PyEval_RestoreThread(state);
  trap.is_set = 0;
}

}  // namespace

void without_gil(const std::function<void()>& work) {
  SignalWatcher watcher;
  const Watching watching(&watcher);
  std::exception_ptr failure;
  PyThreadState* state = PyEval_SaveThread();
  try {
    os::with_ample_stack(work);
  } catch (...) {
    failure = std::current_exception();
  }
  take_gil_back(state);
  if (watcher.raised) std::rethrow_exception(watcher.raised);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace anyshape::python
