// anyshape._native, as anyshape/_native.pyi declares it. The package checks the arguments' types.

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <list>
#include <map>

#include "arrays.h"
#include "base/failure.h"
#include "base/version.h"
#include "dlpack.h"
#include "generator.h"
#include "options.h"
#include "rtc.h"
#include "runtime/devices/devices.h"
#include "runtime/load/open.h"
#include "runtime/session.h"
#include "tensors.h"
#include "without_gil.h"

namespace anyshape::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

struct Flag {
  std::atomic<bool> value = false;
};

std::string path_of(const nb::bytes& path) { return {path.c_str(), path.size()}; }

std::string_view name_of(nb::handle name) {
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(name.ptr(), &size);
  if (text == nullptr) {
    PyErr_Clear();
    fail(ErrorCode::invalid_input, "a name must be a string, not {}", nb::repr(name).c_str());
  }
  return {text, static_cast<size_t>(size)};
}

Array copy_of(const std::string& name, nb::handle value) {
  ArrayView view;
  if (!view.open(name, value, std::nullopt)) {
    fail(ErrorCode::unsupported, "the constant for '{}' has type {}, which is not supported", name,
         view.foreign_type());
  }
  const runtime::Input input = view.input(name);
  std::vector<std::byte> bytes(runtime::byte_count(input.type, input.shape));
  runtime::copy_row_major(input, bytes.data());
  return {input.type, {input.shape.begin(), input.shape.end()}, Bytes::own(std::move(bytes))};
}

module::NamedArrays arrays_of(const nb::dict& values) {
  module::NamedArrays arrays;
  for (const auto [key, value] : values) {
    const std::string name(name_of(key));
    arrays[name] = copy_of(name, value);
  }
  return arrays;
}

module::OptionValue option_value(const module::Option& option, nb::handle value) {
  switch (option.kind()) {
    case module::OptionKind::boolean:
      return nb::cast<bool>(value);
    case module::OptionKind::text:
      return std::string(name_of(value));
    case module::OptionKind::sizes: {
      module::NamedSizes sizes;
      for (const auto [name, size] : nb::cast<nb::dict>(value)) {
        sizes[std::string(name_of(name))] = nb::cast<int64_t>(size);
      }
      return sizes;
    }
    case module::OptionKind::arrays:
      return arrays_of(nb::cast<nb::dict>(value));
    case module::OptionKind::names:
      break;
  }
  internal_error("Python cannot give the option '{}'", option.key);
}

// `model` is the model itself, or else its path.
runtime::Source source_of(const nb::bytes& model, bool is_path, runtime::Copies copies) {
  if (!is_path) return {Bytes::copy(model.c_str(), model.size())};
  const std::string path = path_of(model);
  runtime::Source source;
  without_gil([&] { source = runtime::open_source(path, copies); });
  return source;
}

void define_source(nb::module_& native) {
  nb::class_<runtime::Source>(native, "Source")
      .def(nb::new_([](const nb::bytes& model, bool is_path) {
        return source_of(model, is_path, runtime::Copies::cached);
      }))
      .def("locations",
           [](const runtime::Source& source) {
             nb::list locations;
             for (const auto& [location, file] : source.files->opened()) {
               locations.append(nb::bytes(location.data(), location.size()));
             }
             return locations;
           })
      .def("fingerprint", [](const runtime::Source& source, const nb::bytes& location) {
        const std::string name = path_of(location);
        std::string fingerprint;
        without_gil([&] { fingerprint = source.files->open(name).fingerprint(); });
        return fingerprint;
      });
}

std::unique_ptr<runtime::Session> open_session(const runtime::Source& source,
                                               const Options& options) {
  std::unique_ptr<runtime::Session> session;
  without_gil([&] { session = std::make_unique<runtime::Session>(source, options.all); });
  return session;
}

/// The suffix by which the output after number `position` completes it, or nothing.
std::string_view container_suffix(const std::vector<module::DeclaredTensor>& ports,
                                  size_t position) {
  if (position + 1 == ports.size()) return {};
  const std::string_view name = ports[position].name;
  const std::string_view next = ports[position + 1].name;
  const std::string_view suffix = next.starts_with(name) ? next.substr(name.size()) : "";
  return suffix == module::shapes_suffix || suffix == module::keys_suffix ? suffix : "";
}

using NamedTensors = std::map<std::string, runtime::Tensor, std::less<>>;

/// The outputs called `wanted`, or else all.
nb::list outputs_of(const runtime::Results& results, const std::vector<std::string>& wanted,
                    const NamedTensors& tensors) {
  const std::vector<module::DeclaredTensor>& ports = results.model->signature().outputs;
  nb::list list;
  // Gives the number of arrays that it has taken.
  const auto append = [&](size_t position) -> size_t {
    const Array& array = results.outputs[position];
    if (const std::string_view suffix = container_suffix(ports, position); !suffix.empty()) {
      const nb::object join = nb::module_::import_("anyshape._containers").attr("put_together");
      list.append(join(to_numpy(array), to_text(suffix), to_numpy(results.outputs[position + 1])));
      return 2;
    }
    const auto tensor = tensors.find(ports[position].name);
    list.append(tensor == tensors.end() ? to_numpy(array)
                                        : nb::cast(tensor->second, nb::rv_policy::copy));
    return 1;
  };
  for (size_t position = 0; wanted.empty() && position < ports.size();)
    position += append(position);
  for (const std::string& name : wanted) append(results.model->output_position(name));
  return list;
}

nb::list run(runtime::Session& session, nb::handle names, const nb::dict& feed, const Flag* cancel,
             nb::handle out) {
  std::vector<std::string> wanted;
  if (!names.is_none()) {
    for (const nb::handle name : names) session.require_output(wanted.emplace_back(name_of(name)));
  }
  // The copy holds the names while other threads are free to change the caller's dictionary.
  const auto items = nb::steal<nb::dict>(PyDict_Copy(feed.ptr()));
  if (!items.is_valid()) throw nb::python_error();
  std::vector<ArrayView> views(items.size());
  std::list<runtime::Tensor> borrowed;
  std::vector<runtime::Input> inputs;
  inputs.reserve(views.size());
  for (const auto [key, value] : items) {
    const std::string_view name = name_of(key);
    if (const runtime::Tensor* tensor = tensor_in(value)) {
      inputs.push_back(runtime::input_of(name, *tensor));
      continue;
    }
    ArrayView& view = views[inputs.size()];
    if (!view.try_buffer(value)) {
      if (std::optional<runtime::Tensor> tensor = borrow_gpu_input(value)) {
        inputs.push_back(runtime::input_of(name, borrowed.emplace_back(std::move(*tensor))));
        continue;
      }
      const DType type = session.input_type(name);
      if (!view.open(name, value, type)) {
        fail(ErrorCode::invalid_input, "input '{}' has type {}, but the model takes {}", name,
             view.foreign_type(), onnx_name(type));
      }
    }
    inputs.push_back(view.input(name));
  }

  NamedTensors tensors;
  std::vector<runtime::NamedDestination> destinations;
  if (!out.is_none()) {
    for (const auto [key, value] : nb::cast<nb::dict>(out)) {
      auto& [name, tensor] = *tensors.try_emplace(std::string(name_of(key))).first;
      session.require_output(name);
      destinations.push_back({name, {.tensor = &tensor}});
      if (!value.is_none()) tensor = nb::cast<const runtime::Tensor&>(value);
    }
  }

  runtime::Results results;
  without_gil([&] {
    results = session.run(inputs, destinations, cancel == nullptr ? nullptr : &cancel->value);
  });
  return outputs_of(results, wanted, tensors);
}

nb::list ports(const std::vector<module::DeclaredTensor>& tensors) {
  nb::list list;
  for (const module::DeclaredTensor& tensor : tensors) {
    nb::list shape;
    for (const auto& [size, name] : tensor.shape) {
      if (size >= 0) {
        shape.append(size);
      } else {
        shape.append(name.empty() ? nb::none() : to_text(name));
      }
    }
    list.append(nb::make_tuple(to_text(tensor.name), onnx_name(tensor.type), shape, tensor.kind));
  }
  return list;
}

nb::tuple metadata(const module::Signature& signature) {
  const nb::dict custom;
  for (const auto& [key, value] : signature.metadata) custom[to_text(key)] = to_text(value);
  return nb::make_tuple(to_text(signature.producer_name), to_text(signature.graph_name),
                        to_text(signature.domain), to_text(signature.description),
                        to_text(signature.graph_description), signature.version, custom);
}

void define_session(nb::module_& native) {
  using module::PortKind;
  using runtime::Session;
  nb::enum_<PortKind>(native, "PortKind")
      .value("tensor", PortKind::tensor)
      .value("sequence", PortKind::sequence)
      .value("optional", PortKind::optional)
      .value("optional_sequence", PortKind::optional_sequence)
      .value("initializer", PortKind::initializer);
  nb::class_<Session>(native, "Session")
      .def("inputs", [](const Session& session) { return ports(session.inputs()); })
      .def("outputs", [](const Session& session) { return ports(session.signature().outputs); })
      .def("initializers",
           [](const Session& session) {
             std::vector<module::DeclaredTensor> found;
             for (const module::OpenInput& input : session.signature().open_inputs) {
               if (input.declared.kind == PortKind::initializer) found.push_back(input.declared);
             }
             return ports(found);
           })
      .def("metadata", [](const Session& session) { return metadata(session.signature()); })
      .def("specialised_inputs",
           [](const Session& session) {
             const std::set<std::string> names = session.specialised_inputs();
             return std::vector(names.begin(), names.end());
           })
      .def("run", run, "names"_a.none(), "feed"_a, "cancel"_a.none(), "out"_a.none() = nb::none())
      .def("release_memory", &Session::release_memory);
}

nb::list devices() {
  std::vector<runtime::DeviceInfo> found;
  without_gil([&] { found = runtime::list_devices(); });
  nb::list list;
  for (const runtime::DeviceInfo& device : found) {
    nb::list capabilities;
    for (const std::string& capability : device.capabilities) capabilities.append(capability);
    list.append(nb::make_tuple(device.name, device.kind, to_text(device.description),
                               device.memory_bytes, nb::tuple(capabilities)));
  }
  return list;
}

void raise_as_error(const std::exception_ptr& thrown, void* error_class) {
  try {
    std::rethrow_exception(thrown);
  } catch (...) {
    const Error error = current_failure();
    const nb::handle type(static_cast<PyObject*>(error_class));
    PyErr_SetObject(type.ptr(), type(code_name(error.code()), to_text(error.what())).ptr());
  }
}

void define_options(nb::module_& native) {
  nb::enum_<module::OptionKind>(native, "OptionKind")
      .value("boolean", module::OptionKind::boolean)
      .value("text", module::OptionKind::text)
      .value("sizes", module::OptionKind::sizes)
      .value("arrays", module::OptionKind::arrays);
  native.def("compile_option_kinds", [] {
    nb::dict kinds;
    for (const module::Option& option : module::option_table) {
      if (option.is_public()) kinds[to_text(option.keyword)] = option.kind();
    }
    return kinds;
  });
  nb::class_<Options>(native, "Options")
      .def(nb::init<>())
      .def("use_compiler",
           [](Options& options, const nb::bytes& library) {
             options.all.builder = runtime::builder_in_library(path_of(library));
           })
      .def("for_opening",
           [](Options& options, std::string device, int threads, uint64_t memory_limit,
              bool allow_compile) {
             options.all.device = std::move(device);
             options.all.threads = threads;
             options.all.memory_limit = memory_limit;
             options.all.allow_compile = allow_compile;
           })
      .def("set",
           [](Options& options, std::string_view keyword, nb::handle value) {
             const module::Option& option = module::option_with_keyword(keyword);
             option.set(options.all.compile, option_value(option, value));
           })
      .def("add_target",
           [](Options& options, const std::string& name) { options.all.targets.push_back(name); })
      .def("set_trusted", [](Options& options, bool on) { options.all.trusted = on; })
      .def("share_weights", [](Options& options) { options.all.share_weights = true; })
      .def("set_strip", [](Options& options, bool on) { options.all.strip = on; });
}

void define(nb::module_& native) {
  nb::set_leak_warnings(false);
  nb::object error_class = nb::module_::import_("anyshape._error").attr("Error");
  nb::register_exception_translator(raise_as_error, error_class.release().ptr());

  define_options(native);
  define_source(native);
  define_tensors(native);
  define_rtc(native);
  nb::class_<Flag>(native, "Flag")
      .def(nb::init<>())
      .def_prop_rw(
          "value", [](const Flag& flag) { return flag.value.load(); },
          [](Flag& flag, bool value) { flag.value = value; });
  define_session(native);
  define_generator(native);

  native.def("version", version);
  native.def("devices", devices);
  native.def("open", open_session);
  native.def("compile", [](const nb::bytes& model, bool is_path, const nb::bytes& output,
                           const Options& options) {
    const runtime::Source source = source_of(model, is_path, runtime::Copies::temporary);
    const std::string path = path_of(output);
    without_gil([&] { runtime::compile_to_file(source, path, options.all); });
  });
}

}  // namespace
}  // namespace anyshape::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares the parameter.
NB_MODULE(_native, native) { anyshape::python::define(native); }
