#include "rtc.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "base/error.h"
#include "options.h"
#include "runtime/rtc/module.h"
#include "runtime/rtc/program.h"
#include "without_gil.h"

namespace anyshape::python {
namespace {

namespace nb = nanobind;
namespace rtc = runtime::rtc;
using namespace nb::literals;

void create_program(rtc::Program* place, const Options& options, const nb::bytes& source,
                    const std::string& name) {
  if (options.all.builder == nullptr) fail(ErrorCode::unsupported, "there is no compiler");
  new (place) rtc::Program(*options.all.builder, {source.c_str(), source.size()}, name);
}

void compile(rtc::Program& program, const std::vector<std::string>& options) {
  without_gil([&] { program.compile(options); });
}

void load(rtc::Module* place, const nb::bytes& code, const Options& options) {
  const Bytes copy = Bytes::copy(code.c_str(), code.size());
  without_gil([&] { new (place) rtc::Module(copy, options.all); });
}

nb::list kernel_names(const rtc::Module& module) {
  nb::list names;
  for (const auto& kernel : module.kernels()) names.append(to_text(kernel->name()));
  return names;
}

void launch(const rtc::Kernel& kernel, std::vector<runtime::Tensor> tensors,
            std::optional<std::array<uint32_t, 3>> grid, const nb::bytes& push_constants) {
  const std::span constants(push_constants.c_str(), push_constants.size());
  without_gil([&] { kernel.launch({std::move(tensors), grid, std::as_bytes(constants)}); });
}

}  // namespace

void define_rtc(nb::module_& native) {
  nb::class_<rtc::Program>(native, "Program")
      .def("__init__", create_program, nb::keep_alive<1, 2>())
      .def("compile", compile)
      .def("log", [](const rtc::Program& program) { return to_text(program.log()); })
      .def("loops", [](const rtc::Program& program) { return to_text(program.loops()); })
      .def("code", [](const rtc::Program& program) {
        return nb::bytes(program.code().data, program.code().size);
      });
  nb::class_<rtc::Kernel>(native, "Kernel")
      .def("launch", launch, "tensors"_a, "grid"_a.none(), "push_constants"_a);
  nb::class_<rtc::Module>(native, "Module")
      .def("__init__", load)
      .def("kernel_names", kernel_names)
      .def(
          "kernel",
          [](const rtc::Module& module, const std::string& name) { return &module.kernel(name); },
          nb::rv_policy::reference_internal);
  native.def("address", &runtime::Tensor::address);
}

}  // namespace anyshape::python
