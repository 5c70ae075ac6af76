// The C API with ownership and exceptions, for C++20. See anyshape.h for the contracts. What is not
// wrapped here is reached through `get()`.

#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "anyshape/anyshape.h"

// The inline namespace keeps these names apart from those inside the libraries.
namespace anyshape::inline v1 {

class Error : public std::runtime_error {
 public:
  Error(anyshape_code code, const char* message) : std::runtime_error(message), code_(code) {}
  anyshape_code code() const { return code_; }

 private:
  anyshape_code code_;
};

inline void check(anyshape_code code) {
  if (code != ANYSHAPE_OK) throw Error(code, anyshape_last_error());
}

/// Owns a handle of the C API.
template <typename Object, void (*Destroy)(Object*)>
class Handle {
 public:
  Object* get() const { return object_.get(); }

 protected:
  template <typename Create, typename... Arguments>
  explicit Handle(Create create, Arguments... arguments) : object_(nullptr, Destroy) {
    Object* object = nullptr;
    check(create(arguments..., &object));
    object_.reset(object);
  }

 private:
  std::unique_ptr<Object, void (*)(Object*)> object_;
};

class Options : public Handle<anyshape_options, anyshape_options_destroy> {
 public:
  Options() : Handle(anyshape_options_create) {}

  Options& builder(const anyshape_builder* builder) {
    return checked(anyshape_options_set_builder(get(), builder));
  }
  Options& device(const std::string& name) {
    return checked(anyshape_options_set_device(get(), name.c_str()));
  }
  Options& threads(int count) { return checked(anyshape_options_set_threads(get(), count)); }
  Options& memory_limit(uint64_t bytes) {
    return checked(anyshape_options_set_memory_limit(get(), bytes));
  }

 private:
  Options& checked(anyshape_code code) {
    check(code);
    return *this;
  }
};

class Model : public Handle<anyshape_model, anyshape_model_destroy> {
 public:
  explicit Model(const std::string& path, const Options& options = {})
      : Handle(anyshape_model_open, path.c_str(), options.get()) {}
};

class Tensor : public Handle<anyshape_tensor, anyshape_tensor_destroy> {
 public:
  Tensor(const std::string& device, anyshape_type type, std::span<const int64_t> shape)
      : Handle(anyshape_tensor_create, device.c_str(), type, shape.size(), shape.data()) {}

  /// `strides` has one for each axis of `shape`.
  Tensor view(int64_t offset, std::span<const int64_t> shape, const int64_t* strides) const {
    return Tensor(anyshape_tensor_view, get(), offset, shape.size(), shape.data(), strides);
  }
  /// The view from `start` up to `end` on one axis.
  Tensor slice(size_t axis, int64_t start, int64_t end) const {
    std::vector<int64_t> extents(shape().begin(), shape().end());
    if (axis >= extents.size() || start < 0 || start > end || end > extents[axis]) {
      throw Error(ANYSHAPE_INVALID_INPUT, "the slice is outside its tensor");
    }
    extents[axis] = end - start;
    return view(start * strides()[axis], extents, strides().data());
  }

  anyshape_type type() const { return describe().type; }
  std::span<const int64_t> shape() const { return {describe().shape, describe().rank}; }
  std::span<const int64_t> strides() const { return {describe().strides, describe().rank}; }
  std::string device() const { return anyshape_tensor_device(get()); }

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

/// A row-major tensor that a Run owns.
struct Output {
  anyshape_type type = 0;
  std::span<const int64_t> shape;
  const void* data = nullptr;
};

class Run : public Handle<anyshape_run, anyshape_run_destroy> {
 public:
  explicit Run(const Model& model) : Handle(anyshape_run_create, model.get()) {}

  void set_input(const std::string& name, anyshape_type type, std::span<const int64_t> shape,
                 const void* data, const int64_t* strides = nullptr) {
    check(anyshape_run_set_input(get(), name.c_str(), type, shape.size(), shape.data(), strides,
                                 data));
  }
  void set_output(const std::string& name, void* data, size_t bytes) {
    check(anyshape_run_set_output(get(), name.c_str(), data, bytes));
  }
  void set_input(const std::string& name, const Tensor& tensor) {
    check(anyshape_run_set_input_tensor(get(), name.c_str(), tensor.get()));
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
