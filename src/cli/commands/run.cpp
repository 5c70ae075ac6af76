#include <algorithm>
#include <cctype>
#include <filesystem>
#include <set>

#include "base/os/files.h"
#include "base/printable.h"
#include "base/text.h"
#include "cli/arrays.h"
#include "cli/commands/commands.h"
#include "cli/feed.h"
#include "cli/outputs.h"
#include "cli/tensor_file.h"

namespace anyshape::cli {
namespace {

// An output's name may be any text, such as "/encoder/Add_output_0".
std::string file_stem(const std::string& name) {
  constexpr size_t most_bytes = 200;  // Of 255; a number and the extensions take some.
  std::string stem(clipped(printable(name), most_bytes));
  std::ranges::replace_if(stem, [](char letter) { return letter == '/' || letter == '\\'; }, '_');
  if (stem.empty() || stem[0] == '.' || stem[0] == '-') stem.insert(stem.begin(), '_');
  return stem;
}

// A different name for each output, also where a file system ignores case.
std::vector<std::string> file_names(const std::vector<module::DeclaredTensor>& outputs) {
  std::set<std::string> taken;
  const auto take = [&](std::string stem) {
    for (char& letter : stem) letter = static_cast<char>(std::tolower(uint8_t(letter)));
    return taken.insert(stem).second;
  };
  std::vector<std::string> names(outputs.size());
  // A name that needs no change comes first, so that no other takes its file.
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = outputs[i].name;
    if (file_stem(name) == name && take(name)) names[i] = name + ".npy";
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!names[i].empty()) continue;
    const std::string wanted = file_stem(outputs[i].name);
    std::string stem = wanted;
    for (int copy = 2; !take(stem); ++copy) stem = fmt::format("{}.{}", wanted, copy);
    names[i] = stem + ".npy";
  }
  return names;
}

std::vector<std::string> first_elements(const Array& array) {
  std::vector<std::string> texts(std::min<size_t>(element_count(array), 6));
  for (size_t i = 0; i < texts.size(); ++i) texts[i] = element_text(array, i);
  return texts;
}

// JSON has no "nan" or "inf".
Json number_or_null(const std::string& element) {
  return element.find('n') == element.npos ? Json::parse(element) : Json();
}

}  // namespace

void run(const Arguments& arguments, Report& report) {
  const runtime::Source source = runtime::open_source(arguments.model, runtime::Copies::cached);
  const auto model = runtime::open_model(source, arguments.options);
  const Feed feed = make_feed(*model, arguments);
  const std::vector<Array> outputs = model->run(inputs_of(feed));

  const std::filesystem::path folder = arguments.output_folder;
  const std::vector<std::string> files = file_names(model->signature().outputs);
  if (!folder.empty()) {
    os::make_folder(folder);
    for (const std::string& file : files) check_output(folder / file, source, arguments);
  }
  Json list = Json::array();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = model->signature().outputs[i].name;
    const std::vector<std::string> first = first_elements(outputs[i]);
    report.print("output '{}': {} = {}{}", name, type_text(outputs[i]), join(first),
                 first.size() < element_count(outputs[i]) ? ", ..." : "");
    Json output = array_json(name, outputs[i]);
    output.set("first_elements", outputs[i].type == DType::string
                                     ? Json::array(first)
                                     : Json::array(first, number_or_null));
    if (!folder.empty()) {
      const std::string path = folder / files[i];
      write_npy(path, outputs[i]);
      report.print("wrote {}", path);
      output.set("file", path);
    }
    list.append(std::move(output));
  }
  report.set("outputs", std::move(list));
}

}  // namespace anyshape::cli
