// The C API with ownership and exceptions, for C++20. See anyshape.h for the contracts. What is not
// wrapped here is reached through `get()`.

#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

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
};

}  // namespace anyshape::inline v1
