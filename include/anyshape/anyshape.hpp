// The C API with ownership, element types and exceptions, for C++20. See anyshape.h for the
// contracts. Each class gives its C handle by `get()`, as for the functions of rtc.h.

#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <map>
#include <memory>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "anyshape/anyshape.h"

// The inline namespace keeps these names apart from those inside the libraries.
namespace anyshape::inline v1 {

class Error : public std::runtime_error {
 public:
  Error(anyshape_code code, const std::string& message)
      : std::runtime_error(message), code_(code) {}
  anyshape_code code() const { return code_; }

 private:
  anyshape_code code_;
};

/// Throws the failure of a C function.
inline void check(anyshape_code code) {
  if (code != ANYSHAPE_OK) throw Error(code, anyshape_last_error());
}

/// The element type of a C++ type, or 0. Specialise it for a 16- or 8-bit float of your own.
template <typename Element>
inline constexpr anyshape_type type_of = 0;
// clang-format off
template <> inline constexpr anyshape_type type_of<float> = ANYSHAPE_FLOAT32;
template <> inline constexpr anyshape_type type_of<double> = ANYSHAPE_FLOAT64;
template <> inline constexpr anyshape_type type_of<bool> = ANYSHAPE_BOOL;
template <> inline constexpr anyshape_type type_of<int8_t> = ANYSHAPE_INT8;
template <> inline constexpr anyshape_type type_of<int16_t> = ANYSHAPE_INT16;
template <> inline constexpr anyshape_type type_of<int32_t> = ANYSHAPE_INT32;
template <> inline constexpr anyshape_type type_of<int64_t> = ANYSHAPE_INT64;
template <> inline constexpr anyshape_type type_of<uint8_t> = ANYSHAPE_UINT8;
template <> inline constexpr anyshape_type type_of<uint16_t> = ANYSHAPE_UINT16;
template <> inline constexpr anyshape_type type_of<uint32_t> = ANYSHAPE_UINT32;
template <> inline constexpr anyshape_type type_of<uint64_t> = ANYSHAPE_UINT64;
template <> inline constexpr anyshape_type type_of<const char*> = ANYSHAPE_STRING;
// clang-format on

/// A vector, array or span of one of those types.
template <typename Range>
concept Elements = std::ranges::contiguous_range<Range> && std::ranges::sized_range<Range> &&
                   type_of<std::ranges::range_value_t<Range>> != 0;

/// A shape or strides as an argument: a list in braces, a vector, an array or a span. It does not
/// own the numbers.
class Axes : public std::span<const int64_t> {
 public:
  Axes() = default;
  Axes(std::initializer_list<int64_t> numbers) : span(numbers.begin(), numbers.size()) {}
  template <std::convertible_to<std::span<const int64_t>> Range>
  Axes(const Range& numbers) : span(numbers) {}
};

namespace detail {

inline std::string utf8(const std::filesystem::path& path) {
  const auto text = path.u8string();
  return {text.begin(), text.end()};
}

template <typename Object, void (*Destroy)(Object*)>
class Handle {
 public:
  Object* get() const { return object_.get(); }

 protected:
  template <typename... Parameters, typename... Arguments>
  explicit Handle(anyshape_code (*create)(Parameters...), Arguments... arguments)
      : object_(nullptr, Destroy) {
    Object* object = nullptr;
    check(create(arguments..., &object));
    object_.reset(object);
  }

 private:
  std::unique_ptr<Object, void (*)(Object*)> object_;
};

/// A shape whose count wraps round is left for the C API to refuse.
inline size_t count_of(Axes shape) {
  size_t count = 1;
  for (const int64_t extent : shape) count *= static_cast<size_t>(extent);
  return count;
}

inline void require_count(const std::string& input, Axes shape, size_t count) {
  if (count == count_of(shape)) return;
  throw Error(ANYSHAPE_INVALID_INPUT, "input '" + input + "' has " + std::to_string(count) +
                                          " elements, but its shape needs " +
                                          std::to_string(count_of(shape)));
}

template <typename Element>
void require_type(anyshape_type type) {
  if (type == type_of<Element>) return;
  throw Error(ANYSHAPE_INVALID_INPUT, "the elements have ONNX's type " + std::to_string(type) +
                                          ", not " + std::to_string(type_of<Element>));
}

inline void require_stride_for_each_axis(Axes shape, Axes strides) {
  if (strides.size() == shape.size()) return;
  throw Error(ANYSHAPE_INVALID_INPUT, "there are " + std::to_string(strides.size()) +
                                          " strides for " + std::to_string(shape.size()) + " axes");
}

}  // namespace detail

inline std::string version() { return anyshape_version(); }

struct Device {
  std::string name;
  std::string kind;
  std::string description;
  uint64_t memory = 0;
  std::vector<std::string> capabilities;
};

inline std::vector<Device> devices() {
  std::vector<Device> all;
  for (size_t index = 0; index < anyshape_device_count(); ++index) {
    std::vector<std::string> capabilities;
    while (const char* capability = anyshape_device_capability(index, capabilities.size())) {
      capabilities.emplace_back(capability);
    }
    all.push_back({anyshape_device_name(index), anyshape_device_kind(index),
                   anyshape_device_description(index), anyshape_device_memory(index),
                   std::move(capabilities)});
  }
  return all;
}

class Options : public detail::Handle<anyshape_options, anyshape_options_destroy> {
 public:
  Options() : Handle(anyshape_options_create) {}

  /// Takes `anyshape_compiler()`.
  Options& builder(const anyshape_builder* builder) {
    return call(anyshape_options_set_builder, builder);
  }

  Options& device(const std::string& name) {
    return call(anyshape_options_set_device, name.c_str());
  }
  Options& threads(int count) { return call(anyshape_options_set_threads, count); }
  Options& memory_limit(uint64_t bytes) { return call(anyshape_options_set_memory_limit, bytes); }
  Options& allow_compile(bool allowed) { return call(anyshape_options_set_allow_compile, allowed); }
  /// With a builder, takes a module from memory or under a name other than NAME.anyshape.
  Options& trusted(bool enabled) { return call(anyshape_options_set_trusted, enabled); }

  Options& fix_dim(const std::string& name, int64_t size) {
    return call(anyshape_options_fix_dim, name.c_str(), size);
  }
  template <Elements Range>
  Options& constant(const std::string& input, Axes shape, const Range& values) {
    detail::require_count(input, shape, std::ranges::size(values));
    return call(anyshape_options_set_const, input.c_str(),
                type_of<std::ranges::range_value_t<Range>>, shape.size(), shape.data(),
                std::ranges::data(values));
  }
  /// Any other compile option, as `set("precision", "fp16")` or `set("fast_math", "false")`.
  Options& set(const std::string& keyword, const std::string& value) {
    return call(anyshape_options_set, keyword.c_str(), value.c_str());
  }
  Options& precision(const std::string& name) {
    return call(anyshape_options_set_precision, name.c_str());
  }
  Options& fast_math(bool enabled) { return call(anyshape_options_set_fast_math, enabled); }

  Options& add_target(const std::string& name) {
    return call(anyshape_options_add_target, name.c_str());
  }
  Options& strip(bool enabled) { return call(anyshape_options_set_strip, enabled); }

 private:
  template <typename Setter, typename... Arguments>
  Options& call(Setter setter, Arguments... arguments) {
    check(setter(get(), arguments...));
    return *this;
  }
};

/// Writes a module. The options must have a builder.
inline void compile(const std::filesystem::path& model, const std::filesystem::path& module,
                    const Options& options) {
  check(anyshape_compile(detail::utf8(model).c_str(), detail::utf8(module).c_str(), options.get()));
}

/// An input or output as the model declares it.
struct Port {
  std::string name;
  anyshape_type type = 0;
  std::vector<int64_t> shape;          ///< -1 where the size is open.
  std::vector<std::string> dim_names;  ///< Empty where the axis has no name.
  anyshape_port_kind kind = ANYSHAPE_PORT_TENSOR;
};

struct ModelMetadata {
  std::string producer_name;
  std::string domain;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  int64_t version = 0;
  std::map<std::string, std::string> custom;  ///< ONNX's metadata_props.
};

class Model : public detail::Handle<anyshape_model, anyshape_model_destroy> {
 public:
  explicit Model(const std::filesystem::path& path, const Options& options = {})
      : Handle(anyshape_model_open, detail::utf8(path).c_str(), options.get()) {}
  /// `file` must stay unchanged until the model and its runs are destroyed.
  explicit Model(std::span<const std::byte> file, const Options& options = {})
      : Handle(anyshape_model_open_memory, file.data(), file.size(), options.get()) {}

  std::vector<Port> inputs() const { return ports(anyshape_model_input); }
  std::vector<Port> outputs() const { return ports(anyshape_model_output); }

  ModelMetadata metadata() const {
    std::map<std::string, std::string> custom;
    for (size_t index = 0; const char* key = anyshape_model_metadata_key(get(), index); ++index) {
      custom[key] = anyshape_model_metadata(get(), key);
    }
    const auto text = [&](const char* name) { return anyshape_model_property(get(), name); };
    return {text("producer_name"),     text("domain"),
            text("description"),       text("graph_name"),
            text("graph_description"), anyshape_model_version(get()),
            std::move(custom)};
  }

  void release_memory() { anyshape_model_release_memory(get()); }

 private:
  std::vector<Port> ports(const anyshape_port* (*port_at)(const anyshape_model*, size_t)) const {
    std::vector<Port> all;
    while (const anyshape_port* port = port_at(get(), all.size())) {
      all.push_back({anyshape_port_name(port),
                     anyshape_port_type(port),
                     {},
                     {},
                     anyshape_port_get_kind(port)});
      for (size_t axis = 0; axis < anyshape_port_rank(port); ++axis) {
        const char* name = anyshape_port_dim_name(port, axis);
        all.back().shape.push_back(anyshape_port_dim(port, axis));
        all.back().dim_names.emplace_back(name == nullptr ? "" : name);
      }
    }
    return all;
  }
};

class Tensor : public detail::Handle<anyshape_tensor, anyshape_tensor_destroy> {
 public:
  /// Row-major, and filled with zeros.
  Tensor(const std::string& device, anyshape_type type, Axes shape)
      : Handle(anyshape_tensor_create, device.c_str(), type, shape.size(), shape.data()) {}

  Tensor view(int64_t offset, Axes shape, Axes strides) const {
    detail::require_stride_for_each_axis(shape, strides);
    return Tensor(anyshape_tensor_view, get(), offset, shape.size(), shape.data(), strides.data());
  }
  /// The view from `start` up to `end` on one axis.
  Tensor slice(size_t axis, int64_t start, int64_t end) const {
    std::vector<int64_t> extents(shape().begin(), shape().end());
    if (axis >= extents.size() || start < 0 || start > end || end > extents[axis]) {
      throw Error(ANYSHAPE_INVALID_INPUT, "the slice is outside its tensor");
    }
    extents[axis] = end - start;
    return view(start * strides()[axis], extents, strides());
  }

  anyshape_type type() const { return describe().type; }
  std::span<const int64_t> shape() const { return {describe().shape, describe().rank}; }
  std::span<const int64_t> strides() const { return {describe().strides, describe().rank}; }
  std::string device() const { return anyshape_tensor_device(get()); }

  /// These take and give all the elements, in row-major order.
  template <Elements Range>
  void write(const Range& values) {
    detail::require_type<std::ranges::range_value_t<Range>>(type());
    write(std::ranges::data(values), std::span(values).size_bytes());
  }
  template <typename Element>
  std::vector<Element> read() const {
    detail::require_type<Element>(type());
    std::vector<Element> values(detail::count_of(shape()));
    read(values.data(), values.size() * sizeof(Element));
    return values;
  }
  void write(const void* data, size_t bytes) { check(anyshape_tensor_write(get(), data, bytes)); }
  void read(void* data, size_t bytes) const { check(anyshape_tensor_read(get(), data, bytes)); }
  void copy_from(const Tensor& other) { check(anyshape_tensor_copy(get(), other.get())); }

 private:
  friend class Run;
  struct Description {
    anyshape_type type = 0;
    size_t rank = 0;
    const int64_t* shape = nullptr;
    const int64_t* strides = nullptr;
  };

  template <typename... Parameters, typename... Arguments>
  explicit Tensor(anyshape_code (*create)(Parameters...), Arguments... arguments)
      : Handle(create, arguments...) {}

  Description describe() const {
    Description all;
    check(anyshape_tensor_describe(get(), &all.type, &all.rank, &all.shape, &all.strides));
    return all;
  }
};

/// A row-major output, which lasts until its Run's next execution ends.
struct Output {
  anyshape_type type = 0;
  std::span<const int64_t> shape;
  const void* data = nullptr;

  template <typename Element>
  std::span<const Element> values() const {
    detail::require_type<Element>(type);
    const size_t count = detail::count_of(shape);
    if (data == nullptr && count > 0) {
      throw Error(ANYSHAPE_INVALID_INPUT, "the output is a Tensor; get it by output_tensor");
    }
    return {static_cast<const Element*>(data), count};
  }
};

class Run : public detail::Handle<anyshape_run, anyshape_run_destroy> {
 public:
  explicit Run(const Model& model) : Handle(anyshape_run_create, model.get()) {}

  /// `values` are row-major. Each execution reads them where they are, so a temporary vector does
  /// not compile.
  template <Elements Range>
    requires std::ranges::borrowed_range<Range>
  void set_input(const std::string& name, Axes shape, Range&& values) {
    detail::require_count(name, shape, std::ranges::size(values));
    set_input(name, type_of<std::ranges::range_value_t<Range>>, shape,
              static_cast<const void*>(std::ranges::data(values)));
  }
  /// For any type, and any strides.
  void set_input(const std::string& name, anyshape_type type, Axes shape, const void* data,
                 Axes strides = {}) {
    if (!strides.empty()) detail::require_stride_for_each_axis(shape, strides);
    check(anyshape_run_set_input(get(), name.c_str(), type, shape.size(), shape.data(),
                                 strides.empty() ? nullptr : strides.data(), data));
  }
  void set_input(const std::string& name, const Tensor& tensor) {
    check(anyshape_run_set_input_tensor(get(), name.c_str(), tensor.get()));
  }

  void clear_inputs() { anyshape_run_clear_inputs(get()); }

  /// Has the output written into the caller's memory, or by a null `data` into the run's own again.
  void set_output(const std::string& name, void* data, size_t bytes) {
    check(anyshape_run_set_output(get(), name.c_str(), data, bytes));
  }
  void set_output(const std::string& name, const Tensor& tensor) {
    check(anyshape_run_set_output_tensor(get(), name.c_str(), tensor.get()));
  }
  /// Has each execution give the output as a new Tensor.
  void keep_on_device(const std::string& name) {
    check(anyshape_run_set_output_tensor(get(), name.c_str(), nullptr));
  }

  void execute() { check(anyshape_run_execute(get())); }
  void set_cancelled(bool cancelled) { anyshape_run_set_cancelled(get(), cancelled ? 1 : 0); }

  Output output(const std::string& name) const {
    Output output;
    size_t rank = 0;
    const int64_t* shape = nullptr;
    check(anyshape_run_get_output(get(), name.c_str(), &output.type, &rank, &shape, &output.data));
    output.shape = {shape, rank};
    return output;
  }
  Tensor output_tensor(const std::string& name) const {
    return Tensor(anyshape_run_get_output_tensor, get(), name.c_str());
  }
};

}  // namespace anyshape::inline v1
