#include "runtime/api/c_api.h"

#include <algorithm>
#include <map>

#include "base/failure.h"
#include "base/os/per_thread.h"
#include "base/version.h"
#include "runtime/devices/devices.h"
#include "runtime/session.h"

using namespace anyshape;
using runtime::guarded;
using runtime::or_default;
using runtime::required;

struct anyshape_model {
  std::shared_ptr<runtime::Session> session;
};

struct anyshape_run {
  struct Tensor {
    DType type;
    std::vector<int64_t> shape;
    std::vector<int64_t> byte_strides;
    const void* data;
    runtime::Tensor on_device;  // Instead, if it has a device.
  };
  std::shared_ptr<runtime::Session> session;
  std::map<std::string, Tensor> inputs;
  std::map<std::string, runtime::Destination> buffers;
  std::map<std::string, runtime::Tensor> wanted_tensors;  // A new one has no device.
  runtime::Results results;
  std::map<std::string, runtime::Tensor> output_tensors;
  std::atomic<bool> cancelled = false;
};

namespace {

std::string& last_error() { return os::per_thread<std::string, anyshape_code>(); }

template <typename Body>
anyshape_code change(anyshape_options* options, const Body& body) {
  return guarded([&] { body(required(options, "options")->options); });
}

std::optional<DType> port_type(anyshape_type type) {
  return type == ANYSHAPE_STRING ? DType::string : dtype_from_onnx(type);
}

anyshape_run::Tensor tensor_of(const char* name, anyshape_type type, size_t rank,
                               const int64_t* shape, const int64_t* strides, const void* data) {
  const std::optional<DType> known = port_type(type);
  if (!known) fail(ErrorCode::invalid_input, "input '{}' has the unknown type {}", name, type);
  if (rank > 0) required(shape, "shape");
  anyshape_run::Tensor tensor{*known, {shape, shape + rank}, {}, data};
  if (runtime::byte_count(tensor.type, tensor.shape) > 0) required(data, "data");
  for (size_t axis = 0; strides != nullptr && axis < rank; ++axis) {
    if (__builtin_mul_overflow(strides[axis], size_of(*known),
                               &tensor.byte_strides.emplace_back())) {
      fail(ErrorCode::invalid_input, "input '{}' has the impossible stride {}", name,
           strides[axis]);
    }
  }
  return tensor;
}

const std::vector<runtime::DeviceInfo>& devices() {
  static const std::vector<runtime::DeviceInfo> list = [] {
    std::vector<runtime::DeviceInfo> found;
    guarded([&] { found = runtime::list_devices(); });
    return found;
  }();
  return list;
}

const module::Signature& signature_of(const anyshape_model* model) {
  static const module::Signature none;
  return model == nullptr ? none : model->session->signature();
}

const std::vector<module::DeclaredTensor>& inputs_of(const anyshape_model* model) {
  return model == nullptr ? signature_of(model).inputs : model->session->inputs();
}

const anyshape_port* port_at(const std::vector<module::DeclaredTensor>& ports, size_t index) {
  return index < ports.size() ? reinterpret_cast<const anyshape_port*>(&ports[index]) : nullptr;
}

const module::DeclaredTensor& declared(const anyshape_port* port) {
  static const module::DeclaredTensor none{.type = DType{}};
  return port == nullptr ? none : *reinterpret_cast<const module::DeclaredTensor*>(port);
}

size_t existing_output(const anyshape_run* run, const char* name) {
  required(name, "name");
  if (required(run, "run")->results.model != nullptr)
    return run->results.model->output_position(name);
  run->session->require_output(name);
  fail(ErrorCode::invalid_input, "output '{}' does not exist until an execution succeeds", name);
}

}  // namespace

const runtime::Builder* runtime::builder_of(const anyshape_builder* handle) {
  const auto* given = reinterpret_cast<const Builder*>(handle);
  if (given != nullptr && std::string_view(given->release()) != version()) {
    fail(ErrorCode::unsupported, "the compiler's library is release {}, but the runtime's is {}",
         given->release(), version());
  }
  return given;
}

anyshape_code runtime::report_failure() noexcept {
  try {
    const Error error = current_failure();
    last_error() = error.what();
    return static_cast<anyshape_code>(error.code());
  } catch (...) {
    last_error().clear();
    return ANYSHAPE_OUT_OF_MEMORY;
  }
}

const char* anyshape_version(void) { return version(); }

const char* anyshape_last_error(void) { return last_error().c_str(); }

const char* anyshape_code_name(anyshape_code code) {
  if (code == ANYSHAPE_OK) return "ok";
  if (code < ANYSHAPE_OK || code > ANYSHAPE_INTERNAL) return nullptr;
  return code_name(static_cast<ErrorCode>(code)).data();  // Each is a whole literal.
}

size_t anyshape_type_size(anyshape_type type) {
  const std::optional<DType> known = port_type(type);
  return known ? size_of(*known) : 0;
}

size_t anyshape_device_count(void) { return devices().size(); }

const char* anyshape_device_name(size_t index) {
  return index < devices().size() ? devices()[index].name.c_str() : nullptr;
}

const char* anyshape_device_kind(size_t index) {
  return index < devices().size() ? devices()[index].kind.c_str() : nullptr;
}

const char* anyshape_device_description(size_t index) {
  return index < devices().size() ? devices()[index].description.c_str() : nullptr;
}

uint64_t anyshape_device_memory(size_t index) {
  return index < devices().size() ? devices()[index].memory_bytes : 0;
}

const char* anyshape_device_capability(size_t index, size_t position) {
  if (index >= devices().size() || position >= devices()[index].capabilities.size()) return nullptr;
  return devices()[index].capabilities[position].c_str();
}

anyshape_code anyshape_options_create(anyshape_options** options) {
  return guarded([&] {
    required(options, "options");
    *options = new anyshape_options;
  });
}

void anyshape_options_destroy(anyshape_options* options) { delete options; }

anyshape_code anyshape_options_set_builder(anyshape_options* options,
                                           const anyshape_builder* builder) {
  return change(options,
                [&](runtime::Options& all) { all.builder = runtime::builder_of(builder); });
}

anyshape_code anyshape_options_set_device(anyshape_options* options, const char* name) {
  return change(options, [&](runtime::Options& all) { all.device = required(name, "name"); });
}

anyshape_code anyshape_options_set_threads(anyshape_options* options, int threads) {
  return change(options, [&](runtime::Options& all) { all.threads = threads; });
}

anyshape_code anyshape_options_set_memory_limit(anyshape_options* options, uint64_t bytes) {
  return change(options, [&](runtime::Options& all) { all.memory_limit = bytes; });
}

anyshape_code anyshape_options_set_allow_compile(anyshape_options* options, int allowed) {
  return change(options, [&](runtime::Options& all) { all.allow_compile = allowed != 0; });
}

anyshape_code anyshape_options_set_trusted(anyshape_options* options, int trusted) {
  return change(options, [&](runtime::Options& all) { all.trusted = trusted != 0; });
}

anyshape_code anyshape_options_fix_dim(anyshape_options* options, const char* name, int64_t size) {
  return change(options, [&](runtime::Options& all) {
    all.compile.fixed_dimensions[required(name, "name")] = size;
  });
}

anyshape_code anyshape_options_set_const(anyshape_options* options, const char* input,
                                         anyshape_type type, size_t rank, const int64_t* shape,
                                         const void* data) {
  return change(options, [&](runtime::Options& all) {
    const auto tensor = tensor_of(required(input, "input"), type, rank, shape, nullptr, data);
    if (tensor.type == DType::string) fail(ErrorCode::unsupported, "a constant cannot be strings");
    all.compile.constants[input] = {
        tensor.type, tensor.shape,
        Bytes::copy(data, runtime::byte_count(tensor.type, tensor.shape))};
  });
}

anyshape_code anyshape_options_set(anyshape_options* options, const char* keyword,
                                   const char* value) {
  return change(options, [&](runtime::Options& all) {
    required(keyword, "keyword");
    module::set_from_text(all.compile, keyword, required(value, keyword));
  });
}

anyshape_code anyshape_options_set_precision(anyshape_options* options, const char* precision) {
  return anyshape_options_set(options, "precision", precision);
}

anyshape_code anyshape_options_set_fast_math(anyshape_options* options, int enabled) {
  return anyshape_options_set(options, "fast_math", enabled != 0 ? "true" : "false");
}

anyshape_code anyshape_options_add_target(anyshape_options* options, const char* name) {
  return change(options,
                [&](runtime::Options& all) { all.targets.emplace_back(required(name, "name")); });
}

anyshape_code anyshape_options_set_strip(anyshape_options* options, int enabled) {
  return change(options, [&](runtime::Options& all) { all.strip = enabled != 0; });
}

anyshape_code anyshape_compile(const char* model_path, const char* module_path,
                               const anyshape_options* options) {
  return guarded([&] {
    runtime::compile_to_file(runtime::open_source(required(model_path, "model_path")),
                             required(module_path, "module_path"), or_default(options));
  });
}

anyshape_code anyshape_model_open(const char* path, const anyshape_options* options,
                                  anyshape_model** model) {
  return guarded([&] {
    required(model, "model");
    const runtime::Source source =
        runtime::open_source(required(path, "path"), runtime::Copies::cached);
    *model = new anyshape_model{std::make_shared<runtime::Session>(source, or_default(options))};
  });
}

anyshape_code anyshape_model_open_memory(const void* data, size_t size,
                                         const anyshape_options* options, anyshape_model** model) {
  return guarded([&] {
    required(model, "model");
    const Bytes bytes{nullptr, static_cast<const std::byte*>(required(data, "data")), size};
    *model = new anyshape_model{
        std::make_shared<runtime::Session>(runtime::Source{bytes}, or_default(options))};
  });
}

void anyshape_model_destroy(anyshape_model* model) { delete model; }

void anyshape_model_release_memory(anyshape_model* model) {
  guarded([&] { required(model, "model")->session->release_memory(); });
}

const char* anyshape_model_metadata(const anyshape_model* model, const char* key) {
  for (const auto& [name, value] : signature_of(model).metadata) {
    if (key != nullptr && name == key) return value.c_str();
  }
  return nullptr;
}

const char* anyshape_model_metadata_key(const anyshape_model* model, size_t index) {
  const auto& metadata = signature_of(model).metadata;
  return index < metadata.size() ? std::next(metadata.begin(), index)->first.c_str() : nullptr;
}

const char* anyshape_model_property(const anyshape_model* model, const char* name) {
  const module::Signature& signature = signature_of(model);
  const std::string_view wanted = name == nullptr ? "" : name;
  if (wanted == "producer_name") return signature.producer_name.c_str();
  if (wanted == "domain") return signature.domain.c_str();
  if (wanted == "description") return signature.description.c_str();
  if (wanted == "graph_name") return signature.graph_name.c_str();
  if (wanted == "graph_description") return signature.graph_description.c_str();
  return nullptr;
}

int64_t anyshape_model_version(const anyshape_model* model) { return signature_of(model).version; }

size_t anyshape_model_input_count(const anyshape_model* model) { return inputs_of(model).size(); }

size_t anyshape_model_output_count(const anyshape_model* model) {
  return signature_of(model).outputs.size();
}

const anyshape_port* anyshape_model_input(const anyshape_model* model, size_t index) {
  return port_at(inputs_of(model), index);
}

const anyshape_port* anyshape_model_output(const anyshape_model* model, size_t index) {
  return port_at(signature_of(model).outputs, index);
}

const char* anyshape_port_name(const anyshape_port* port) { return declared(port).name.c_str(); }

anyshape_type anyshape_port_type(const anyshape_port* port) {
  return static_cast<anyshape_type>(declared(port).type);
}

anyshape_port_kind anyshape_port_get_kind(const anyshape_port* port) {
  return static_cast<anyshape_port_kind>(declared(port).kind);
}

size_t anyshape_port_rank(const anyshape_port* port) { return declared(port).shape.size(); }

int64_t anyshape_port_dim(const anyshape_port* port, size_t axis) {
  return axis < anyshape_port_rank(port) ? declared(port).shape[axis].size : -1;
}

const char* anyshape_port_dim_name(const anyshape_port* port, size_t axis) {
  if (axis >= anyshape_port_rank(port) || declared(port).shape[axis].name.empty()) return nullptr;
  return declared(port).shape[axis].name.c_str();
}

anyshape_code anyshape_run_create(anyshape_model* model, anyshape_run** run) {
  return guarded([&] {
    required(run, "run");
    const std::shared_ptr<runtime::Session> shared = required(model, "model")->session;
    *run = new anyshape_run{shared};
  });
}

void anyshape_run_destroy(anyshape_run* run) { delete run; }

anyshape_code anyshape_run_set_input(anyshape_run* run, const char* name, anyshape_type type,
                                     size_t rank, const int64_t* shape, const int64_t* strides,
                                     const void* data) {
  return guarded([&] {
    required(run, "run")->session->input_type(required(name, "name"));
    run->inputs.insert_or_assign(name, tensor_of(name, type, rank, shape, strides, data));
  });
}

void anyshape_run_clear_inputs(anyshape_run* run) {
  if (run != nullptr) run->inputs.clear();
}

anyshape_code anyshape_run_set_output(anyshape_run* run, const char* name, void* data,
                                      size_t bytes) {
  return guarded([&] {
    required(run, "run")->session->require_output(required(name, "name"));
    run->wanted_tensors.erase(name);
    run->buffers.erase(name);
    if (data != nullptr) run->buffers[name] = {static_cast<std::byte*>(data), bytes};
  });
}

anyshape_code anyshape_run_set_input_tensor(anyshape_run* run, const char* name,
                                            const anyshape_tensor* tensor) {
  return guarded([&] {
    required(run, "run")->session->input_type(required(name, "name"));
    run->inputs.insert_or_assign(
        name, anyshape_run::Tensor{.on_device = required(tensor, "tensor")->tensor});
  });
}

anyshape_code anyshape_run_set_output_tensor(anyshape_run* run, const char* name,
                                             anyshape_tensor* tensor) {
  return guarded([&] {
    required(run, "run")->session->require_output(required(name, "name"));
    run->buffers.erase(name);
    run->wanted_tensors[name] = tensor == nullptr ? runtime::Tensor() : tensor->tensor;
  });
}

anyshape_code anyshape_run_execute(anyshape_run* run) {
  return guarded([&] {
    // The previous run's outputs stay alive until this run ends, since they may be its inputs.
    const runtime::Results earlier = std::exchange(required(run, "run")->results, {});
    std::vector<runtime::Input> inputs;
    inputs.reserve(run->inputs.size());
    for (const auto& [name, tensor] : run->inputs) {
      inputs.push_back(
          tensor.on_device.device != nullptr
              ? runtime::input_of(name, tensor.on_device)
              : runtime::Input{name, tensor.type, tensor.shape, tensor.byte_strides, tensor.data});
    }
    run->output_tensors = run->wanted_tensors;
    std::vector<runtime::NamedDestination> destinations;
    destinations.reserve(run->buffers.size() + run->output_tensors.size());
    for (const auto& [name, buffer] : run->buffers) destinations.push_back({name, buffer});
    for (auto& [name, tensor] : run->output_tensors) {
      destinations.push_back({name, {.tensor = &tensor}});
    }
    run->results = run->session->run(inputs, destinations, &run->cancelled);
  });
}

void anyshape_run_set_cancelled(anyshape_run* run, int cancelled) {
  if (run != nullptr) run->cancelled = cancelled != 0;
}

anyshape_code anyshape_run_get_output(const anyshape_run* run, const char* name,
                                      anyshape_type* type, size_t* rank, const int64_t** shape,
                                      const void** data) {
  return guarded([&] {
    const size_t position = existing_output(run, name);
    const Array& output = run->results.outputs[position];
    if (type != nullptr) *type = static_cast<anyshape_type>(output.type);
    if (rank != nullptr) *rank = output.shape.size();
    if (shape != nullptr) *shape = output.shape.data();
    if (data != nullptr) *data = output.bytes.data;
  });
}

anyshape_code anyshape_run_get_output_tensor(const anyshape_run* run, const char* name,
                                             anyshape_tensor** tensor) {
  return guarded([&] {
    required(tensor, "tensor");
    existing_output(run, name);
    if (!run->output_tensors.contains(name)) {
      fail(ErrorCode::invalid_input, "output '{}' was not asked for as a tensor", name);
    }
    *tensor = new anyshape_tensor{run->output_tensors.at(name)};
  });
}
