#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "runtime/exec/inputs.h"

namespace anyshape::python {

/// A NumPy array's memory, held through the buffer protocol. Needs the GIL to make and to destroy.
class ArrayView {
 public:
  ArrayView() = default;
  ArrayView(const ArrayView&) = delete;
  ArrayView& operator=(const ArrayView&) = delete;
  ~ArrayView() { PyBuffer_Release(&buffer_); }

  /// Only if `value` gives its elements by the buffer protocol.
  bool try_buffer(nanobind::handle value);
  /// Converts what is not yet an array in this machine's byte order; a plain list or number takes
  /// the type `wanted`, if there is one. False if the elements are of no type that Anyshape has.
  bool open(std::string_view name, nanobind::handle value, std::optional<DType> wanted);

  /// After `open` has failed, the name of the type that the elements have.
  std::string foreign_type() const;

  runtime::Input input(std::string_view name) const;

 private:
  void open_strings(std::string_view name, nanobind::handle value);

  Py_buffer buffer_{};
  DType type_ = DType::f32;
  nanobind::object converted_;
  // For strings, in place of a buffer.
  std::vector<int64_t> shape_;
  std::vector<std::string> texts_;
  std::vector<const char*> pointers_;
};

/// A writable NumPy array that shares `array`'s memory.
nanobind::object to_numpy(const Array& array);

/// Replaces what is not UTF-8.
nanobind::object to_text(std::string_view text);

}  // namespace anyshape::python
