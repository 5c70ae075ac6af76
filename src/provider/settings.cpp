#include "provider/settings.h"

#include <charconv>
#include <filesystem>

#include "base/error.h"
#include "base/os/machine.h"

namespace anyshape::provider {
namespace {

constexpr std::string_view prefix = "ep.anyshapeexecutionprovider.";

const runtime::Builder* compiler() {
  static const runtime::Builder* const builder = [] {
    const std::filesystem::path self = os::file_of_code(reinterpret_cast<const void*>(&options_of));
    std::string name = self.filename();
    constexpr std::string_view ours = "provider";
    // The two have the same ending, which may hold a version.
    if (const size_t at = name.find(ours); at != name.npos)
      name.replace(at, ours.size(), "compiler");
    return name == self.filename() ? nullptr
                                   : runtime::builder_in_library(self.parent_path() / name);
  }();
  if (builder == nullptr) {
    fail(ErrorCode::unsupported, "libanyshape_compiler is not beside libanyshape_provider");
  }
  return builder;
}

template <typename Number>
Number number_of(std::string_view key, std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || text.starts_with('-')) {
    fail(ErrorCode::invalid_input, "option '{}' takes a number from 0 up, and not '{}'", key, text);
  }
  return number;
}

}  // namespace

runtime::Options options_of(const ort::SessionOptions* session) {
  runtime::Options options{.builder = compiler()};
  const ort::OwnedPairs pairs(ort::session_settings(session));
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  size_t count = 0;
  ort::read_pairs(pairs.get(), &keys, &values, &count);
  for (size_t i = 0; i < count; ++i) {
    std::string_view key = keys[i];
    if (!key.starts_with(prefix)) continue;
    key.remove_prefix(prefix.size());
    if (key == "device") {
      options.device = values[i];
    } else if (key == "threads") {
      options.threads = number_of<int>(key, values[i]);
    } else if (key == "memory_limit") {
      options.memory_limit = number_of<uint64_t>(key, values[i]);
    } else if (key == "precision" || key == "fast_math") {
      module::set_from_text(options.compile, key, values[i]);
    } else {
      fail(ErrorCode::invalid_input,
           "there is no option '{}'; the options are device, threads, memory_limit, precision and "
           "fast_math",
           key);
    }
  }
  // All parts share one limit.
  options.shared_limit = std::make_shared<runtime::MemoryLimit>(options.memory_limit);
  return options;
}

}  // namespace anyshape::provider
