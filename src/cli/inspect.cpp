#include <algorithm>

#include "base/error.h"
#include "base/os/files.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/feed.h"
#include "module/manifest.h"
#include "module/plan_text.h"
#include "module/spirv_image.h"

namespace anyshape::cli {
namespace {

using module::json_string;

struct Subject {
  module::Module shown;  // With the one program whose plan is shown.
  std::vector<module::StoredProgram> in_file;
};

Subject find_subject(const Arguments& arguments) {
  const runtime::Source source = runtime::open_source(arguments.model);
  std::optional<module::Target> target;
  if (!arguments.target.empty() && arguments.target != "cpu") {
    target = module::parse_target(arguments.target);
  }
  Subject subject;
  if (module::is_module(source.bytes)) {
    const module::Module module = module::read_module(source.bytes);
    subject.in_file = module.programs;
    const auto runs_here = [](const auto& stored) { return runs_on_host(stored.program.target); };
    if (!target && !module.graph && !module.programs.empty() &&
        std::ranges::none_of(module.programs, runs_here)) {
      target = module.programs[0].program.target;
    }
  }
  subject.shown = runtime::program_for(source, target, arguments.options);
  if (subject.in_file.empty()) subject.in_file = subject.shown.programs;
  return subject;
}

struct Figures {
  /// A figure is absent while a size that it may depend on is unknown.
  std::vector<std::pair<std::string, std::optional<int64_t>>> numbers;
  std::vector<size_t> copies;  ///< The dispatches that only move data.
};

Figures measure(const module::Module& module, const Arguments& arguments) {
  const module::Program& program = module.programs[0].program;
  const runtime::Sizer sizer(program.run, program.kernels, module.signature,
                             program.target.is_gpu() ? 1 : runtime::thread_count(0));
  std::vector<int64_t> values;
  for (const auto size :
       given_sizes(program.run, module.signature, sizer.binder(), arguments.dimensions)) {
    if (size) values.push_back(*size);
  }
  const bool given = values.size() == sizer.binder().symbols().size();
  const runtime::SizedPlan sized = given ? sizer.size(values) : runtime::SizedPlan();
  const bool known = given && program.run.steps.empty();

  Figures figures;
  int64_t dispatches = 0;
  runtime::Work total;
  for (size_t i = 0; i < program.run.dispatches.size(); ++i) {
    if (known && sized.dispatches[i].tasks == 0) continue;
    ++dispatches;
    if (program.run.dispatches[i].is_copy) figures.copies.push_back(i);
    if (!known) continue;
    total.operations += sized.dispatches[i].operations;
    total.bytes_read += sized.dispatches[i].bytes_read;
    total.bytes_written += sized.dispatches[i].bytes_written;
  }
  const auto if_known = [&](int64_t value) { return known ? std::optional(value) : std::nullopt; };
  figures.numbers = {{"kernels", std::ssize(program.kernels)},
                     {"code_bytes", program.image.size},
                     {"dispatches", dispatches},
                     {"copies", std::ssize(figures.copies)},
                     {"operations", if_known(total.operations)},
                     {"bytes_read", if_known(total.bytes_read)},
                     {"bytes_written", if_known(total.bytes_written)},
                     {"arena_bytes", if_known(sized.arena_bytes)},
                     {"peak_live_bytes", if_known(sizer.peak_live_bytes(sized))}};
  return figures;
}

std::string shape_text(const module::DeclaredTensor& tensor, bool json) {
  return "[" +
         join(tensor.shape,
              [&](const module::DeclaredDimension& dimension) -> std::string {
                if (dimension.size >= 0) return std::to_string(dimension.size);
                if (dimension.name.empty()) return json ? "null" : "?";
                return json ? json_string(dimension.name) : dimension.name;
              }) +
         "]";
}

void print_json(const Subject& subject, const Figures& figures) {
  const auto tensor_json = [](const module::DeclaredTensor& tensor) {
    return fmt::format(R"json({{"name": {}, "type": "tensor({})", "shape": {}}})json",
                       json_string(tensor.name), onnx_name(tensor.type), shape_text(tensor, true));
  };
  const auto target_json = [](const module::StoredProgram& stored) {
    return json_string(stored.program.target.name);
  };
  const auto dispatch_json = [](const module::Dispatch& dispatch) {
    return fmt::format(
        "\n    {{\"family\": {}, \"kernel\": {}, \"is_copy\": {}, "
        "\"copy_reason\": {}, \"nodes\": [{}]}}",
        json_string(dispatch.family), dispatch.kernel, dispatch.is_copy,
        dispatch.is_copy ? json_string(dispatch.copy_reason) : "null",
        join(dispatch.origins, json_string));
  };
  const module::StoredProgram& shown = subject.shown.programs[0];
  fmt::print("{{\n  \"inputs\": [{}],\n", join(subject.shown.signature.inputs, tensor_json));
  fmt::print("  \"outputs\": [{}],\n", join(subject.shown.signature.outputs, tensor_json));
  fmt::print("  \"targets\": [{}],\n", join(subject.in_file, target_json));
  fmt::print("  \"target\": {},\n", target_json(shown));
  for (const auto& [name, value] : figures.numbers) {
    fmt::print("  \"{}\": {},\n", name, value ? std::to_string(*value) : "null");
  }
  fmt::print("  \"plan\": [{}\n  ]\n}}\n", join(shown.program.run.dispatches, dispatch_json));
}

void print_text(const Subject& subject, const Figures& figures) {
  for (const module::DeclaredTensor& input : subject.shown.signature.inputs) {
    fmt::print("input '{}': {}{}\n", input.name, onnx_name(input.type), shape_text(input, false));
  }
  for (const module::DeclaredTensor& output : subject.shown.signature.outputs) {
    fmt::print("output '{}': {}{}\n", output.name, onnx_name(output.type),
               shape_text(output, false));
  }
  fmt::print("targets: {}\n",
             join(subject.in_file, [](const auto& stored) { return stored.program.target.name; }));
  const module::Program& program = subject.shown.programs[0].program;
  if (!program.prepare.dispatches.empty()) {
    fmt::print("\nprepare plan for {}:\n{}", program.target.name, to_string(program.prepare));
  }
  fmt::print("\nplan for {}:\n{}\n", program.target.name, to_string(program.run));
  for (const size_t copy : figures.copies) {
    const module::Dispatch& dispatch = program.run.dispatches[copy];
    fmt::print("dispatch {} is a copy{}{}: {}\n", copy, dispatch.origins.empty() ? "" : " for ",
               join(dispatch.origins), dispatch.copy_reason);
  }
  if (!figures.copies.empty()) fmt::print("\n");
  const char* unknown = program.run.steps.empty() ? "depends on --dim" : "depends on the steps";
  for (const auto& [name, value] : figures.numbers) {
    fmt::print("{}: {}\n", name, value ? std::to_string(*value) : unknown);
  }
}

void extract(const module::Program& program, const std::string& folder) {
  const std::string stem = folder + "/" + program.target.name;
  if (!program.target.is_portable()) {
    const bool is_ptx = program.target.architecture == module::Architecture::nvptx;
    const char* extension = program.target.is_cpu() ? ".so" : is_ptx ? ".ptx" : ".hsaco";
    if (program.image.size > 0) os::write_file(stem + extension, program.image.text());
    return;
  }
  for (size_t i = 0; i < program.kernels.size(); ++i) {
    const std::vector<uint32_t> words =
        module::read_shader(program.image, program.kernels[i].symbol);
    os::write_file(fmt::format("{}.{}.spv", stem, i),
                   {reinterpret_cast<const char*>(words.data()), words.size() * sizeof words[0]});
  }
}

}  // namespace

void inspect(const Arguments& arguments) {
  const Subject subject = find_subject(arguments);
  const Figures figures = measure(subject.shown, arguments);
  if (!arguments.output.empty()) {
    os::make_folder(arguments.output);
    for (const auto* programs : {&subject.in_file, &subject.shown.programs}) {
      for (const auto& stored : *programs) extract(stored.program, arguments.output);
    }
  }
  arguments.json ? print_json(subject, figures) : print_text(subject, figures);
}

}  // namespace anyshape::cli
