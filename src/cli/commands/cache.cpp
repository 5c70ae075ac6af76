#include "cli/commands/commands.h"
#include "runtime/load/cache_folder.h"

namespace anyshape::cli {
namespace {

struct Contents {
  uint64_t models = 0;
  uint64_t model_bytes = 0;
  uint64_t copy_bytes = 0;
  uint64_t bytes = 0;
};

Contents contents_of(const std::string& folder) {
  Contents contents;
  for (const os::FolderEntry& file : runtime::cache_files(folder)) {
    contents.bytes += file.bytes;
    if (runtime::is_copy(file.name)) {
      contents.copy_bytes += file.bytes;
    } else if (file.name.ends_with(".anyshape")) {
      ++contents.models;
      contents.model_bytes += file.bytes;
    }
  }
  return contents;
}

}  // namespace

void cache(const Arguments& arguments, Report& report) {
  const std::string folder = runtime::open_cache_folder();
  if (folder.empty()) {
    fail(ErrorCode::unsupported, "there is no cache: ANYSHAPE_NO_CACHE is set, or HOME is not");
  }
  Contents contents = contents_of(folder);
  if (arguments.cache_limit) {
    const uint64_t before = contents.bytes;
    runtime::shrink_cache(folder, *arguments.cache_limit);
    contents = contents_of(folder);
    const uint64_t freed = before - std::min(before, contents.bytes);
    report.print("freed {}", size_text(freed));
    report.set("freed_bytes", freed);
  }
  report.line(fmt::format("{}: {}", folder, size_text(contents.bytes)), Style::heading);
  report.print("compiled models: {}, of {}", contents.models, size_text(contents.model_bytes));
  report.print("copies of model files: {}", size_text(contents.copy_bytes));
  report.print("kernels and indexes: {}",
               size_text(contents.bytes - contents.model_bytes - contents.copy_bytes));
  report.set("folder", folder);
  report.set("bytes", contents.bytes);
  report.set("models", contents.models);
  report.set("model_bytes", contents.model_bytes);
  report.set("copy_bytes", contents.copy_bytes);
}

}  // namespace anyshape::cli
