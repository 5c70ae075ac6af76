// Five kinds of file, each named by a hash:
//   .anyshape   a stripped module, by the model, its external data, options, target and compiler;
//   .links      the external files that a model names, by all of that but the external data;
//   .digest     the checksum of a large file, by its identity on disk, which saves reading it;
//   .pipelines  a checksum, then a GPU driver's own cache, by a code image and the driver;
//   .finalized  a checksum, then finalised code, by the SPIR-V, the target and the compiler.
// A damaged .links or .digest leads to a key that no module has.
// An empty .lock, named as .links is, exists while a process compiles that model.

#include "runtime/cache.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "base/error.h"
#include "base/hash.h"
#include "base/os/files.h"
#include "base/progress.h"
#include "base/text.h"

namespace anyshape::runtime {
namespace {

constexpr size_t key_length = 32;

std::optional<std::string> read_text(const std::string& path) {
  if (!os::exists(path)) return std::nullopt;
  try {
    std::string text(os::map_file(path, ErrorCode::invalid_model).text());
    os::mark_used(path);
    return text;
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool is_key(std::string_view text) {
  return text.size() == key_length && text.find_first_not_of("0123456789abcdef") == text.npos;
}

// The folder may hold other things. Files left half-written by a killed process count as ours.
bool is_ours(std::string_view name) {
  if (!is_key(name.substr(0, key_length))) return false;
  name.remove_prefix(key_length);
  return name.starts_with(".anyshape") || name.starts_with(".links") ||
         name.starts_with(".digest") || name.starts_with(".pipelines") ||
         name.starts_with(".finalized");
}

void warn_once(const char* problem) {
  static std::atomic<bool> warned;
  if (warned.exchange(true)) return;
  std::fprintf(stderr, "anyshape: warning: compiled models are not being cached: %s\n", problem);
}

// Its writer was killed. One that is alive writes far more often.
bool is_abandoned(const os::FolderEntry& file) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return file.name.ends_with(".part") &&
         now - std::chrono::nanoseconds(file.last_used) > std::chrono::minutes(10);
}

void trim(const std::string& folder, uint64_t capacity) {
  std::vector<os::FolderEntry> files = os::list_folder(folder);
  std::erase_if(files, [](const os::FolderEntry& file) { return !is_ours(file.name); });
  std::ranges::sort(files, std::greater(), &os::FolderEntry::last_used);
  uint64_t kept = 0;
  for (const os::FolderEntry& file : files) {
    const bool is_left_over = is_abandoned(file);
    if (!is_left_over) kept += file.bytes;
    if (is_left_over || kept > capacity) os::remove_file(folder + "/" + file.name);
  }
}

std::string load_code(const std::string& folder, const std::string& key, const char* extension) {
  if (folder.empty()) return "";
  const std::string file = read_text(fmt::format("{}/{}.{}", folder, key, extension)).value_or("");
  std::string data = file.substr(std::min(key_length, file.size()));
  // Drivers check little of what they are given.
  return file.starts_with(hash_text(key + data).text()) ? data : "";
}

void store_code(const std::string& folder, const std::string& key, const char* extension,
                const std::string& data) {
  if (folder.empty()) return;
  try {
    os::make_folder(folder);
    os::write_file(fmt::format("{}/{}.{}", folder, key, extension),
                   hash_text(key + data).text() + data);
  } catch (const Error& error) {
    warn_once(error.what());
  }
  trim(folder, default_cache_capacity);
}

}  // namespace

std::string default_cache_folder() {
  const char* chosen = std::getenv("ANYSHAPE_CACHE_DIR");
  if (chosen != nullptr && chosen[0] != '\0') return chosen;
  const std::string caches = os::user_cache_folder();
  return caches.empty() ? "" : caches + "/anyshape";
}

CacheEntry::CacheEntry(std::string folder, Source source, const module::CompileOptions& options,
                       const module::Target& target, const std::string& compiler, uint64_t capacity)
    : folder_(std::move(folder)), source_(std::move(source)), capacity_(capacity) {
  std::string text = fmt::format("{} {} {} {} {}", module::format_version, compiler, target.name,
                                 options.fast_math, contents_key(source_.bytes));
  text += fmt::format(" {}", module::precision_name(options.precision));
  for (const auto& [name, size] : options.fixed_dimensions) {
    text += fmt::format(" dimension {} {}", hash_text(name).text(), size);
  }
  for (const std::string& name : options.separate_dimensions) {
    text += " separate " + hash_text(name).text();
  }
  for (const auto& [name, array] : options.constants) {
    text += fmt::format(" constant {} {} {} {}", hash_text(name).text(), short_name(array.type),
                        sizes_text(array.shape), checksum(array.bytes).text());
  }
  key_ = hash_text(text).text();
}

std::string CacheEntry::path(const std::string& key, std::string_view extension) const {
  return fmt::format("{}/{}.{}", folder_, key, extension);
}

std::string CacheEntry::contents_key(const Bytes& bytes) const {
  constexpr size_t quick_to_read = size_t{4} << 20U;
  const std::optional<std::string> identity = os::file_identity(bytes);
  if (!identity || bytes.size < quick_to_read) return checksum(bytes).text();

  // The record vouches for itself, so that one file's cannot pass for another's.
  const auto record_of = [&](const std::string& key) {
    return key + hash_text(key + *identity).text();
  };
  const std::string shortcut = path(hash_text(*identity).text(), "digest");
  if (const auto record = read_text(shortcut)) {
    std::string key = record->substr(0, key_length);
    if (*record == record_of(key)) return key;
  }
  std::string key = checksum(bytes).text();
  try {
    os::make_folder(folder_);
    os::write_file(shortcut, record_of(key));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a read-only cache is still read.
  }
  return key;
}

std::string CacheEntry::module_path(const std::set<std::string>& locations) const {
  std::string text = key_;
  for (const std::string& location : locations) {
    text += hash_text(location).text() + contents_key(source_.open_external(location));
  }
  return path(hash_text(text).text(), "anyshape");
}

std::optional<module::Module> CacheEntry::load() const {
  std::set<std::string> locations;
  const std::string links = read_text(path(key_, "links")).value_or("");
  for (size_t start = 0, end = 0; (end = links.find('\0', start)) != links.npos; start = end + 1) {
    locations.insert(links.substr(start, end - start));
  }
  if (!locations.empty() && !source_.open_external) return std::nullopt;
  try {
    const std::string file = module_path(locations);
    if (!os::exists(file)) return std::nullopt;
    module::Module module = module::read_module(os::map_file(file, ErrorCode::invalid_model));
    // A module copied over another's name is intact, and wrong.
    if (module.programs.size() != 1 || module.cache_key != file.substr(folder_.size() + 1)) {
      return std::nullopt;
    }
    os::mark_used(file);
    return module;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<module::Module> CacheEntry::load_or_claim() {
  using namespace std::chrono_literals;
  if (std::optional<module::Module> module = load()) return module;
  try {
    os::make_folder(folder_);
  } catch (const Error&) {
    return std::nullopt;
  }
  // The lock only saves work, so a holder that has been stopped must not hold up others for ever.
  const auto deadline = std::chrono::steady_clock::now() + 5min;
  auto claim = std::make_unique<os::FileLock>(path(key_, "lock"));
  while (claim->try_take() == os::FileLock::Outcome::busy &&
         std::chrono::steady_clock::now() < deadline) {
    stop_if_interrupted();
    std::this_thread::sleep_for(10ms);
  }
  std::optional<module::Module> module = load();
  if (!module) claim_ = std::move(claim);
  return module;
}

Source CacheEntry::watched_source() {
  if (!source_.open_external) return source_;
  return {source_.bytes, [this](const std::string& location) {
            locations_.insert(location);
            return source_.open_external(location);
          }};
}

void CacheEntry::store(const module::Module& module) const {
  uint64_t bytes = 0;
  for (const auto& [program, prepared] : module.programs) {
    for (const Bytes& weight : program.weights) bytes += weight.size;
    for (const Bytes& weight : prepared.value_or(std::vector<Bytes>())) bytes += weight.size;
  }
  if (bytes > capacity_) return;
  try {
    os::make_folder(folder_);
    std::string links;
    for (const std::string& location : locations_) links += location + '\0';
    if (links.empty()) {
      os::remove_file(path(key_, "links"));
    } else {
      os::write_file(path(key_, "links"), links);
    }
    const std::string file = module_path(locations_);
    module::Module keyed = module;
    keyed.cache_key = file.substr(folder_.size() + 1);
    module::write_module(keyed, file);
  } catch (const Error& error) {
    warn_once(error.what());
  }
  trim(folder_, capacity_);
}

std::string load_pipelines(const std::string& folder, const std::string& key) {
  return load_code(folder, key, "pipelines");
}

void store_pipelines(const std::string& folder, const std::string& key, const std::string& data) {
  store_code(folder, key, "pipelines", data);
}

std::string load_finalized(const std::string& folder, const std::string& key) {
  return load_code(folder, key, "finalized");
}

void store_finalized(const std::string& folder, const std::string& key, std::string_view code) {
  store_code(folder, key, "finalized", std::string(code));
}

}  // namespace anyshape::runtime
