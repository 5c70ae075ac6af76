#include <filesystem>

#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/outputs.h"

namespace anyshape::cli {
namespace {

void report_module(const std::string& path, const std::vector<target::Target>& targets,
                   Report& report) {
  const uint64_t bytes = std::filesystem::file_size(path);
  report.print("wrote {} ({}) for {}", path, size_text(bytes),
               join(targets, [](const target::Target& target) { return target.name; }));
  report.set("file", path);
  report.set("bytes", bytes);
  report.set("targets", Json::array(targets, &target::Target::name));
}

}  // namespace

void compile(const Arguments& arguments, Report& report) {
  const runtime::Source source = runtime::open_source(arguments.model);
  const std::string& path = arguments.output_module;
  check_output(path, source, arguments);
  report_module(path, runtime::compile_to_file(source, path, arguments.options), report);
}

void finalize(const Arguments& arguments, Report& report) {
  const runtime::Source source = runtime::open_source(arguments.model);
  const std::string& path = arguments.output_module;
  report_module(path, runtime::finalize_to_file(source, path, arguments.options), report);
}

}  // namespace anyshape::cli
