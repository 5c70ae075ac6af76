// anyshape-interpret [--uncorrected]: plans a model for `spirv`, and runs it in the checking
// interpreter with the worst accuracy that Vulkan allows. The option leaves out the correction of
// division and square roots.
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
#include "device.h"
#include "kernel/division.h"
#include "kernel/narrow.h"
#include "onnx/import/import.h"
#include "runtime/model.h"
#include "spirv/launch.h"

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

std::unique_ptr<runtime::Model> open(const Bytes& source, bool is_corrected) {
  onnx::Imported imported = onnx::import_model({source});
  compiler::optimize(imported.function);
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

void serve(bool is_corrected) try {
  const std::unique_ptr<runtime::Model> model = open(receive(), is_corrected);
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
  if (count > 2 || (count == 2 && std::string_view(words[1]) != "--uncorrected")) {
    std::cerr << "usage: anyshape-interpret [--uncorrected]\n";
    return 2;
  }
  anyshape::testing::serve(count == 1);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
