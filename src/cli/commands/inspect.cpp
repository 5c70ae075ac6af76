#include <filesystem>
#include <sstream>

#include "base/os/files.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/extract.h"
#include "cli/outputs.h"
#include "cli/page/page.h"
#include "cli/subject.h"
#include "module/plan_text.h"
#include "onnx/import/import.h"

namespace anyshape::cli {
namespace {

constexpr size_t most_ports_in_summary = 3;

void print_ports(std::string_view role, const std::vector<module::DeclaredTensor>& ports,
                 size_t most, Report& report) {
  const auto dimension_text = [](const module::DeclaredDimension& dimension) -> std::string {
    if (dimension.size >= 0) return std::to_string(dimension.size);
    return dimension.name.empty() ? "?" : dimension.name;
  };
  for (size_t i = 0; i < std::min(ports.size(), most); ++i) {
    report.print("{} '{}': {}[{}]", role, ports[i].name, onnx_name(ports[i].type),
                 ports[i].has_rank ? join(ports[i].shape, dimension_text) : "...");
  }
  if (ports.size() > most) report.print("and {} more, listed below", ports.size() - most);
}

void print_signature(const module::Signature& signature, Report& report, size_t most = SIZE_MAX) {
  print_ports("input", signature.inputs, most, report);
  print_ports("output", signature.outputs, most, report);
}

void print_plan(const std::string& title, const module::Plan& plan, Report& report) {
  report.line(title, Style::heading);
  std::istringstream lines(to_string(plan));
  for (std::string line; std::getline(lines, line);) report.line(line);
  report.line();
}

// At most 24 lines.
void print_summary(const Subject& subject, const Subject::Figures& figures, Report& report) {
  const module::Plan& plan = subject.program().run;
  print_signature(subject.signature(), report, most_ports_in_summary);
  report.print("targets: {}", join(subject.programs_in_file(),
                                   [](const auto& stored) { return stored.program.target.name; }));
  std::map<std::string, int> families;
  for (const module::Dispatch& dispatch : plan.dispatches) ++families[dispatch.family];
  report.print("families: {}", join(families, [](const auto& family) {
                 return fmt::format("{} {}", family.second, family.first);
               }));
  const char* unknown = plan.steps.empty() ? "depends on --dim" : "depends on the steps";
  for (const auto& [name, value] : figures.numbers) {
    report.print("{}: {}", name, value ? std::to_string(*value) : unknown);
  }
  report.line();
}

void print_text(const Subject& subject, const Subject::Figures& figures, Report& report) {
  print_summary(subject, figures, report);
  const module::Signature& signature = subject.signature();
  if (std::max(signature.inputs.size(), signature.outputs.size()) > most_ports_in_summary) {
    report.line("signature:", Style::heading);
    print_signature(signature, report);
    report.line();
  }
  const module::Program& program = subject.program();
  if (!program.prepare.dispatches.empty()) {
    print_plan("prepare plan for " + program.target.name + ":", program.prepare, report);
  }
  print_plan("plan for " + program.target.name + ":", program.run, report);
  for (const size_t copy : figures.copies) {
    const module::Dispatch& dispatch = program.run.dispatches[copy];
    report.print("dispatch {} is a copy{}{}: {}", copy, dispatch.origins.empty() ? "" : " for ",
                 join(dispatch.origins), dispatch.copy_reason);
  }
}

// What a file declares of itself, which takes no compiling. Nothing if it is not a model.
std::optional<module::Signature> declared_signature(const std::string& path) {
  try {
    const Bytes file = runtime::open_source(path).bytes;
    return module::is_module(file) ? module::read_module(file).signature
                                   : onnx::declared_ports(file);
  } catch (const Error&) {
    return std::nullopt;
  }
}

template <typename Make>
Subject or_show_signature(const Make& make, const std::string& path, Report& report) {
  try {
    return make();
  } catch (const Error&) {
    if (const std::optional<module::Signature> signature = declared_signature(path)) {
      print_signature(*signature, report);
      report.set("inputs", ports_json(signature->inputs));
      report.set("outputs", ports_json(signature->outputs));
    }
    throw;
  }
}

}  // namespace

void inspect(const Arguments& arguments, Report& report) {
  std::optional<SavedProfile> profile;
  if (!arguments.profile_file.empty()) profile.emplace(arguments.profile_file);
  const Subject subject = or_show_signature(
      [&] {
        return Subject(arguments.model, profile ? profile->target() : arguments.shown_target,
                       profile ? profile->threads() : 0, arguments.options);
      },
      arguments.model, report);
  const Sizes sizes = profile ? profile->sizes_for(subject)
                              : given_sizes(subject.program().run, subject.signature(),
                                            subject.sizer().binder(), arguments.dimensions);
  const Subject::Figures figures = subject.measure(sizes);
  for (auto& [key, value] : subject.summary(figures)) report.set(key, std::move(value));

  const std::filesystem::path folder = arguments.output_folder;
  std::map<std::string, Bytes> images;
  if (!folder.empty()) {
    os::make_folder(folder);
    images = extract(subject.program());
    for (const auto& stored : subject.programs_in_file()) images.merge(extract(stored.program));
  }
  check_output(arguments.page_file, subject.source(), arguments);
  for (const auto& [name, code] : images) {
    check_output(folder / name, subject.source(), arguments);
  }
  for (const auto& [name, code] : images) os::write_file(folder / name, code.text());
  if (arguments.page_file.empty()) {
    print_text(subject, figures, report);
  } else {
    os::write_file(arguments.page_file, make_page(subject, sizes, profile, arguments));
    report.print("wrote {}", arguments.page_file);
  }
}

}  // namespace anyshape::cli
