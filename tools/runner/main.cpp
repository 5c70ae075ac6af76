// anyshape-runner MODE: compiles a model and runs it on a device that checks its kernels.
//
//   guard-pages      native code for this CPU, with each buffer between guard pages
//   worst-accuracy   the `spirv` kernels in the checking interpreter, with the worst accuracy that
//                    Vulkan allows
//   uncorrected      the same, without the correction of division and square roots
//
// A message is a line with its length, and then its bytes. The first on standard input is an ONNX
// model, and the reply describes its outputs. Each run is then a JSON list of input names, and a
// TensorProto for each; the reply describes the results, and a message with the bytes of each
// follows. Descriptions are JSON, and so is the error that may take their place.

#include <deque>
#include <iostream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "compiler/pipeline.h"
#include "guard_pages/device.h"
#include "kernel/math/division.h"
#include "kernel/narrow.h"
#include "onnx/import/import.h"
#include "runtime/devices/devices.h"
#include "runtime/model.h"
#include "spirv/launch.h"
#include "worst_case_device.h"

namespace anyshape::testing {
namespace {

using nlohmann::json;

Bytes receive() {
  std::string line;
  std::getline(std::cin, line);
  std::vector<std::byte> bytes(std::stoull(line));
  std::cin.read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));
  return Bytes::own(std::move(bytes));
}

void send(std::string_view message) {
  std::cout << message.size() << '\n' << message << std::flush;
}

void send_error(const Error& error) {
  send(json{{"code", error.code()}, {"message", error.what()}}.dump());
}

std::unique_ptr<runtime::Model> open_guarded(onnx::Imported imported) {
  // With two threads, kernels cut their work into tasks.
  constexpr int threads = 2;
  module::Program program = compiler::compile_program(std::move(imported.function),
                                                      runtime::best_target_of_device("cpu"));
  return std::make_unique<runtime::Model>(std::move(imported.signature),
                                          module::StoredProgram{std::move(program)},
                                          guarded_device(threads));
}

std::unique_ptr<runtime::Model> open_interpreted(onnx::Imported imported, bool is_corrected) {
  auto [program, kernels, groups] =
      compiler::plan_program(std::move(imported.function), target::parse_target("spirv"));
  for (kernel::Kernel& kernel : kernels) {
    program.kernels.push_back({kernel.name, spirv::argument_layout(kernel)});
    // As spirv::emit does.
    kernel::expand_narrow(kernel);
    kernel::correct_division(kernel, tensor::constant(DType::boolean, is_corrected ? 0 : 1));
  }
  return std::make_unique<runtime::Model>(std::move(imported.signature),
                                          module::StoredProgram{std::move(program)},
                                          worst_case_device(std::move(kernels)));
}

std::unique_ptr<runtime::Model> open(const Bytes& source, std::string_view mode) {
  onnx::Imported imported = onnx::import_model({source});
  compiler::optimize(imported.function);
  if (mode == "guard-pages") return open_guarded(std::move(imported));
  return open_interpreted(std::move(imported), mode == "worst-accuracy");
}

void serve_run(runtime::Model& model) {
  const std::vector<std::string> names = json::parse(receive().text());
  std::deque<Array> arrays;
  std::vector<runtime::Input> inputs;
  inputs.reserve(names.size());
  for (const std::string& name : names) {
    inputs.push_back(runtime::Input::of(name, arrays.emplace_back(onnx::read_tensor(receive()))));
  }
  try {
    const std::vector<Array> outputs = model.run(inputs);
    json forms = json::array();
    for (const Array& output : outputs) {
      forms.push_back({{"type", output.type}, {"shape", output.shape}});
    }
    send(forms.dump());
    for (const Array& output : outputs) send(output.bytes.text());
  } catch (const Error& error) {
    send_error(error);
  }
}

void serve(std::string_view mode) try {
  const std::unique_ptr<runtime::Model> model = open(receive(), mode);
  json names = json::array();
  for (const auto& output : model->signature().outputs) names.push_back(output.name);
  send(names.dump());
  while (std::cin.peek() != EOF) serve_run(*model);
} catch (const Error& error) {
  send_error(error);
}

}  // namespace
}  // namespace anyshape::testing

int main(int count, char** words) try {
  const std::string_view mode = count == 2 ? words[1] : "";
  if (mode != "guard-pages" && mode != "worst-accuracy" && mode != "uncorrected") {
    std::cerr << "usage: anyshape-runner guard-pages|worst-accuracy|uncorrected\n";
    return 2;
  }
  anyshape::testing::serve(mode);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
