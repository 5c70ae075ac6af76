#pragma once

#include <functional>

namespace anyshape::python {

/// Calls `work` with the GIL released, and with enough stack. On the main thread, long work lets
/// Python's signal handlers run, and if one raises, as Ctrl-C's does, it ends with that exception.
/// A long compilation there shows a progress bar.
void without_gil(const std::function<void()>& work);

}  // namespace anyshape::python
