#include "cli/outputs.h"

#include "base/os/paths.h"

namespace anyshape::cli {

void check_output(const std::string& output, const runtime::Source& model, const Flags& flags) {
  model.refuse_to_replace(output);
  for (const auto& [keyword, files] : flags.array_files) {
    for (const auto& [name, path] : files) os::refuse_to_replace(path, output);
  }
  for (const auto& [name, path] : flags.input_files) os::refuse_to_replace(path, output);
  os::refuse_to_replace(flags.profile_file, output);
}

}  // namespace anyshape::cli
