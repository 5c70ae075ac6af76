#include "arrays.h"

#include <nanobind/ndarray.h>

#include "base/error.h"
#include "dlpack.h"
#include "runtime/text/ports.h"

namespace anyshape::python {
namespace {

namespace nb = nanobind;

static_assert(sizeof(Py_ssize_t) == sizeof(int64_t) && sizeof(size_t) == sizeof(int64_t));

// From a format of Python's struct module.
std::optional<DType> type_of(std::string_view format, Py_ssize_t size) {
  if (format.starts_with('<') || format.starts_with('=') || format.starts_with('@')) {
    format.remove_prefix(1);
  }
  if (format.size() != 1) return std::nullopt;
  const auto is_one_of = [&](std::string_view letters) {
    return letters.find(format[0]) != std::string_view::npos;
  };
  const auto of_size = [&](std::initializer_list<DType> types) -> std::optional<DType> {
    for (const DType type : types) {
      if (size_of(type) == size) return type;
    }
    return std::nullopt;
  };
  if (is_one_of("fde")) return of_size({DType::f32, DType::f64, DType::f16});
  if (is_one_of("lqihb")) return of_size({DType::i64, DType::i32, DType::i16, DType::i8});
  if (is_one_of("LQIHB")) return of_size({DType::u8, DType::u16, DType::u32, DType::u64});
  if (is_one_of("?")) return DType::boolean;
  return std::nullopt;
}

nb::object slow_way(const char* function) {
  return nb::module_::import_("anyshape._arrays").attr(function);
}

}  // namespace

bool ArrayView::try_buffer(nb::handle value) {
  if (PyObject_GetBuffer(value.ptr(), &buffer_, PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();
    return false;
  }
  const auto type = type_of(buffer_.format == nullptr ? "B" : buffer_.format, buffer_.itemsize);
  if (!type) PyBuffer_Release(&buffer_);
  type_ = type.value_or(type_);
  return type.has_value();
}

void ArrayView::open_strings(std::string_view name, nb::handle value) {
  const nb::object encoded = slow_way("encode_strings")(to_text(name), value);
  for (const nb::handle extent : encoded[0]) shape_.push_back(nb::cast<int64_t>(extent));
  for (const nb::handle item : encoded[1]) {
    const auto bytes = nb::cast<nb::bytes>(item);
    texts_.push_back(runtime::escape_nuls({bytes.c_str(), bytes.size()}));
  }
  for (const std::string& text : texts_) pointers_.push_back(text.c_str());
  type_ = DType::string;
}

bool ArrayView::open(std::string_view name, nb::handle value, std::optional<DType> wanted) {
  if (try_buffer(value)) return true;
  if (wanted == DType::string) {
    open_strings(name, value);
    return true;
  }
  converted_ =
      slow_way("as_array")(to_text(name), value, wanted ? to_text(onnx_name(*wanted)) : nb::none());
  if (try_buffer(converted_)) return true;
  // The buffer protocol has no format for the types of ml_dtypes.
  const nb::object code = slow_way("narrow_code")(converted_);
  if (code.is_none()) return false;
  const DType type = dtype_from_onnx(nb::cast<int64_t>(code)).value();
  const bool is_open = try_buffer(converted_.attr("view")(to_text(onnx_name(storage_type(type)))));
  type_ = type;
  return is_open;
}

std::string ArrayView::foreign_type() const {
  return nb::str(nb::handle(converted_.attr("dtype"))).c_str();
}

runtime::Input ArrayView::input(std::string_view name) const {
  if (type_ == DType::string)
    return {name, type_, shape_, {}, static_cast<const void*>(pointers_.data())};
  const auto rank = static_cast<size_t>(buffer_.ndim);
  return {name,
          type_,
          {buffer_.shape, rank},
          {buffer_.strides, buffer_.strides == nullptr ? 0 : rank},
          buffer_.buf};
}

nb::object to_numpy(const Array& array) {
  if (array.type == DType::string) {
    nb::list texts;
    nb::list shape;
    const auto* first = reinterpret_cast<const char* const*>(array.bytes.data);
    for (const char* text : std::span(first, array.bytes.size / sizeof *first)) {
      texts.append(to_text(runtime::unescape_nuls(text)));
    }
    for (const int64_t extent : array.shape) shape.append(extent);
    return slow_way("string_array")(texts, shape);
  }
  if (is_narrow(array.type) && array.type != DType::f16) {
    const nb::object stored = to_numpy({storage_type(array.type), array.shape, array.bytes});
    return stored.attr("view")(slow_way("numpy_type")(to_text(onnx_name(array.type))));
  }
  const nb::capsule owner(new Bytes(array.bytes),
                          [](void* bytes) noexcept { delete static_cast<Bytes*>(bytes); });
  return nb::ndarray<nb::numpy>(const_cast<std::byte*>(array.bytes.data), array.shape.size(),
                                reinterpret_cast<const size_t*>(array.shape.data()), owner, nullptr,
                                dlpack_type(array.type).value(), nb::device::cpu::value)
      .cast(nb::rv_policy::reference);
}

nb::object to_text(std::string_view text) {
  PyObject* decoded =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal(decoded);
}

}  // namespace anyshape::python
