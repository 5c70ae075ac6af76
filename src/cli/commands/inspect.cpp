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

namespace anyshape::cli {
namespace {

void print_ports(std::string_view role, const std::vector<module::DeclaredTensor>& ports,
                 Report& report) {
  const auto dimension_text = [](const module::DeclaredDimension& dimension) -> std::string {
    if (dimension.size >= 0) return std::to_string(dimension.size);
    return dimension.name.empty() ? "?" : dimension.name;
  };
  for (const module::DeclaredTensor& port : ports) {
    report.print("{} '{}': {}[{}]", role, port.name, onnx_name(port.type),
                 join(port.shape, dimension_text));
  }
}

void print_plan(const std::string& title, const module::Plan& plan, Report& report) {
  report.line(title, Style::heading);
  std::istringstream lines(to_string(plan));
  for (std::string line; std::getline(lines, line);) report.line(line);
  report.line();
}

void print_text(const Subject& subject, const Subject::Figures& figures, Report& report) {
  print_ports("input", subject.signature().inputs, report);
  print_ports("output", subject.signature().outputs, report);
  report.print("targets: {}", join(subject.programs_in_file(),
                                   [](const auto& stored) { return stored.program.target.name; }));
  report.line();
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
  if (!figures.copies.empty()) report.line();
  const char* unknown = program.run.steps.empty() ? "depends on --dim" : "depends on the steps";
  for (const auto& [name, value] : figures.numbers) {
    report.print("{}: {}", name, value ? std::to_string(*value) : unknown);
  }
}

}  // namespace

void inspect(const Arguments& arguments, Report& report) {
  std::optional<SavedProfile> profile;
  if (!arguments.profile_file.empty()) profile.emplace(arguments.profile_file);
  const Subject subject(arguments.model, profile ? profile->target() : arguments.shown_target,
                        profile ? profile->threads() : 0, arguments.options);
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
