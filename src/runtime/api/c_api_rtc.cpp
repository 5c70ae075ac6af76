#include "anyshape/rtc.h"
#include "runtime/api/c_api.h"
#include "runtime/rtc/module.h"
#include "runtime/rtc/program.h"

using namespace anyshape;
using runtime::guarded;
using runtime::required;
namespace rtc = runtime::rtc;

struct anyshape_rtc_program {
  rtc::Program program;
};

struct anyshape_rtc_module {
  rtc::Module module;
};

namespace {

template <typename Item>
std::span<const Item> list_of(const Item* items, size_t count, const char* name) {
  return {count == 0 ? items : required(items, name), count};
}

void launch(const anyshape_rtc_kernel* kernel, size_t count, anyshape_tensor* const* tensors,
            rtc::Arguments arguments) {
  for (const anyshape_tensor* tensor : list_of(tensors, count, "tensors")) {
    arguments.tensors.push_back(required(tensor, "tensors[i]")->tensor);
  }
  reinterpret_cast<const rtc::Kernel*>(required(kernel, "kernel"))->launch(std::move(arguments));
}

}  // namespace

anyshape_code anyshape_rtc_program_create(const anyshape_builder* compiler, const char* source,
                                          size_t size, const char* name,
                                          anyshape_rtc_program** program) {
  return guarded([&] {
    required(program, "program");
    const runtime::Builder& builder = *runtime::builder_of(required(compiler, "compiler"));
    const std::span text = list_of(source, size, "source");
    *program = new anyshape_rtc_program{
        {builder, {text.begin(), text.end()}, name == nullptr ? "" : name}};
  });
}

void anyshape_rtc_program_destroy(anyshape_rtc_program* program) { delete program; }

anyshape_code anyshape_rtc_program_compile(anyshape_rtc_program* program, size_t option_count,
                                           const char* const* options) {
  return guarded([&] {
    std::vector<std::string> words;
    for (const char* option : list_of(options, option_count, "options")) {
      words.emplace_back(required(option, "options[i]"));
    }
    required(program, "program")->program.compile(words);
  });
}

const char* anyshape_rtc_program_log(const anyshape_rtc_program* program) {
  return program == nullptr ? "" : program->program.log().c_str();
}

anyshape_code anyshape_rtc_program_code(const anyshape_rtc_program* program, const void** code,
                                        size_t* size) {
  return guarded([&] {
    const Bytes& bytes = required(program, "program")->program.code();
    required(size, "size");
    *required(code, "code") = bytes.data;
    *size = bytes.size;
  });
}

anyshape_code anyshape_rtc_program_loops(const anyshape_rtc_program* program, const char** loops) {
  return guarded(
      [&] { *required(loops, "loops") = required(program, "program")->program.loops().c_str(); });
}

anyshape_code anyshape_rtc_module_load(const void* code, size_t size,
                                       const anyshape_options* options,
                                       anyshape_rtc_module** module) {
  return guarded([&] {
    required(module, "module");
    *module = new anyshape_rtc_module{{Bytes::copy(required(code, "code"), size),
                                       options == nullptr ? runtime::Options() : options->options}};
  });
}

void anyshape_rtc_module_destroy(anyshape_rtc_module* module) { delete module; }

const char* anyshape_rtc_module_kernel_name(const anyshape_rtc_module* module, size_t index) {
  if (module == nullptr || index >= module->module.kernels().size()) return nullptr;
  return module->module.kernels()[index]->name().c_str();
}

anyshape_code anyshape_rtc_module_kernel(const anyshape_rtc_module* module, const char* name,
                                         const anyshape_rtc_kernel** kernel) {
  return guarded([&] {
    const rtc::Kernel& found = required(module, "module")->module.kernel(required(name, "name"));
    *required(kernel, "kernel") = reinterpret_cast<const anyshape_rtc_kernel*>(&found);
  });
}

anyshape_code anyshape_rtc_launch(const anyshape_rtc_kernel* kernel, size_t count,
                                  anyshape_tensor* const* tensors) {
  return guarded([&] { launch(kernel, count, tensors, {}); });
}

anyshape_code anyshape_rtc_launch_shader(const anyshape_rtc_kernel* kernel, size_t count,
                                         anyshape_tensor* const* tensors, const uint32_t* grid,
                                         const void* push_constants, size_t size) {
  return guarded([&] {
    required(grid, "grid");
    const auto* constants = static_cast<const std::byte*>(push_constants);
    launch(kernel, count, tensors,
           {.grid = std::array{grid[0], grid[1], grid[2]},
            .push_constants = list_of(constants, size, "push_constants")});
  });
}

uint64_t anyshape_rtc_address(const anyshape_tensor* tensor) {
  return tensor == nullptr ? 0 : tensor->tensor.address();
}
