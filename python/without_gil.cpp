#include "without_gil.h"

#include <nanobind/nanobind.h>

#include <atomic>
#include <exception>

#include "base/bar_text.h"
#include "base/os/stack.h"
#include "base/os/threads.h"
#include "base/progress.h"

namespace anyshape::python {
namespace {

namespace nb = nanobind;

// Python is called only on the main thread, which can always take the GIL.
class PythonWatcher final : public Watcher {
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

  // A short compilation shows nothing.
  void show(const Progress& progress) override {
    constexpr int64_t patience_nanoseconds = 1'000'000'000;
    constexpr int64_t period_nanoseconds = 100'000'000;
    const int64_t now = os::now_nanoseconds();
    if (next_frame_ == 0) next_frame_ = now + patience_nanoseconds;
    if (now < next_frame_ || raised || !os::is_main_thread()) return;
    next_frame_ = now + period_nanoseconds;
    draw(bar_text(progress, frames_++));
  }

  void erase() {
    if (frames_ > 0) draw("");
  }

 private:
  void draw(const std::string& text) {
    const nb::gil_scoped_acquire locked;
    try {
      nb::module_::import_("anyshape._progress").attr("draw")(text.c_str());
    } catch (const nb::python_error&) {
      if (!raised) raised = std::current_exception();  // A signal's handler may have run.
    }
  }

  int64_t next_look_ = 0;
  int64_t next_frame_ = 0;
  size_t frames_ = 0;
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
  PythonWatcher watcher;
  const Watching watching(&watcher);
  std::exception_ptr failure;
  PyThreadState* state = PyEval_SaveThread();
  try {
    os::with_ample_stack(work);
  } catch (...) {
    failure = std::current_exception();
  }
  take_gil_back(state);
  watcher.erase();
  if (watcher.raised) std::rethrow_exception(watcher.raised);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace anyshape::python
