// The short commands.

#include "cli/commands.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/os/files.h"
#include "base/text.h"
#include "cli/compare.h"
#include "cli/feed.h"
#include "cli/tensor_file.h"
#include "runtime/devices.h"

namespace anyshape::cli {
namespace {

std::string first_elements(const Array& array) {
  constexpr size_t shown = 6;
  const size_t count = array.bytes.size / size_of(array.type);
  std::vector<std::string> texts;
  texts.reserve(shown + 1);
  for (size_t i = 0; i < std::min(count, shown); ++i) texts.push_back(element_text(array, i));
  if (count > shown) texts.emplace_back("...");
  return join(texts);
}

// An output's name may be any text, such as "/encoder/Add_output_0".
std::string file_name(std::string name, std::set<std::string>& taken) {
  std::ranges::replace_if(name, [](char letter) { return letter == '/' || letter == '\0'; }, '_');
  while (!taken.insert(name).second) name += '_';
  return name + ".npy";
}

void report(const std::string& path, const std::vector<module::Target>& targets) {
  fmt::print("wrote {} for {}\n", path,
             join(targets, [](const module::Target& target) { return target.name; }));
}

}  // namespace

void compile(const Arguments& arguments) {
  const runtime::Source source = runtime::open_source(arguments.model);
  report(arguments.output, runtime::compile_to_file(source, arguments.output, arguments.options));
}

void finalize(const Arguments& arguments) {
  const runtime::Source source = runtime::open_source(arguments.model);
  report(arguments.output, runtime::finalize_to_file(source, arguments.output, arguments.options));
}

void run(const Arguments& arguments) {
  const auto model = runtime::open_model(runtime::open_source(arguments.model), arguments.options);
  const Feed feed = make_feed(*model, arguments);
  const std::vector<Array> outputs = model->run(inputs_of(feed));
  if (!arguments.output.empty()) os::make_folder(arguments.output);
  std::set<std::string> taken;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = model->signature().outputs[i].name;
    fmt::print("output '{}': {} = {}\n", name, type_text(outputs[i]), first_elements(outputs[i]));
    if (!arguments.output.empty()) {
      write_npy(arguments.output + "/" + file_name(name, taken), outputs[i]);
    }
  }
}

void devices(const Arguments& /*arguments*/) {
  for (const runtime::DeviceInfo& device : runtime::list_devices()) {
    fmt::print("{}: {} ({}), {} MiB; {}\n", device.name, device.description, device.kind,
               device.memory_bytes >> 20U, join(device.capabilities));
  }
}

}  // namespace anyshape::cli
