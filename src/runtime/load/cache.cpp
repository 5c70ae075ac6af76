#include "runtime/load/cache.h"

#include <chrono>
#include <filesystem>
#include <thread>

#include "base/error.h"
#include "base/fingerprint.h"
#include "base/hash.h"
#include "base/os/files.h"
#include "base/os/temporary.h"
#include "base/progress.h"
#include "module/write.h"

namespace anyshape::runtime {
namespace {

namespace fs = std::filesystem;

std::string entry_path(const std::string& folder, const std::string& key, const char* extension) {
  return (fs::path(folder) / key).replace_extension(extension).string();
}

std::string load_code(const std::string& folder, const std::string& key, const char* extension) {
  constexpr size_t checksum_length = 2 * sizeof(Digest);
  if (folder.empty()) return "";
  const std::string file = read_cached(entry_path(folder, key, extension));
  std::string data = file.substr(std::min(checksum_length, file.size()));
  // The checksum is verified here, since drivers validate little of their cache data.
  return file.starts_with(hash_text(key + data).text()) ? data : "";
}

void store_code(const std::string& folder, const std::string& key, const char* extension,
                const std::string& data) {
  if (folder.empty()) return;
  try {
    os::write_file(entry_path(folder, key, extension), hash_text(key + data).text() + data,
                   os::Readers::owner);
  } catch (const Error& error) {
    warn_of_cache(error);
  }
  trim_cache(folder);
}

}  // namespace

CacheEntry::CacheEntry(std::string folder, std::shared_ptr<ModelFiles> files,
                       const module::CompileOptions& options, const target::Target& target,
                       const std::string& compiler, uint64_t capacity)
    : folder_(std::move(folder)), files_(std::move(files)), capacity_(capacity) {
  key_ = fingerprint_list({std::to_string(module::format_version), compiler, target.name,
                           module::options_fingerprint(options), files_->model().fingerprint()});
}

std::string CacheEntry::module_name(const std::vector<std::string>& locations) const {
  std::vector<std::string> items{key_};
  for (const std::string& location : locations) {
    items.insert(items.end(), {location, files_->open(location).fingerprint()});
  }
  return fingerprint_list(items) + ".anyshape";
}

std::optional<module::Module> CacheEntry::load() const {
  // The list needs no checksum: a damaged one gives a key that no module has.
  std::vector<std::string> locations;
  const std::string links = read_cached(entry_path(folder_, key_, "links"));
  for (size_t start = 0, end = 0; (end = links.find('\0', start)) != links.npos; start = end + 1) {
    locations.push_back(links.substr(start, end - start));
  }
  try {
    const std::string name = module_name(locations);
    const os::InputFile file = open_cached(os::path_in(folder_, name));
    module::Module module =
        module::read_module(file.size() < os::smallest_mapped_bytes ? file.read() : file.map());
    // A module that was copied over another's file has valid checksums, so its key is checked too.
    if (module.programs.size() != 1 || module.cache_key != name) return std::nullopt;
    return module;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<module::Module> CacheEntry::load_or_claim() {
  using namespace std::chrono_literals;
  if (std::optional<module::Module> module = load()) return module;
  // The lock only saves work, so a holder that has been stopped must not hold up others for ever.
  const auto deadline = std::chrono::steady_clock::now() + 5min;
  auto claim = std::make_unique<os::FileLock>(entry_path(folder_, key_, "lock"));
  while (claim->try_take() == os::FileLock::Outcome::busy &&
         std::chrono::steady_clock::now() < deadline) {
    stop_if_interrupted();
    std::this_thread::sleep_for(10ms);
  }
  std::optional<module::Module> module = load();
  if (!module) claim_ = std::move(claim);
  return module;
}

void CacheEntry::store(const module::Module& module) const {
  uint64_t bytes = 0;
  for (const auto& [program, prepared] : module.programs) {
    for (const Bytes& weight : program.weights) bytes += weight.size;
    for (const Bytes& weight : prepared.value_or(std::vector<Bytes>())) bytes += weight.size;
  }
  if (bytes > capacity_) return;
  try {
    std::vector<std::string> locations;
    std::string links;
    for (const auto& [location, file] : files_->opened()) {
      if (location.empty()) continue;
      locations.push_back(location);
      links += location + '\0';
    }
    if (links.empty()) {
      os::remove_file(entry_path(folder_, key_, "links"));
    } else {
      os::write_file(entry_path(folder_, key_, "links"), links, os::Readers::owner);
    }
    module::Module keyed = module;
    keyed.cache_key = module_name(locations);
    os::AtomicFile file(os::path_in(folder_, keyed.cache_key), os::Readers::owner);
    module::write_module(keyed, file);
  } catch (const Error& error) {
    warn_of_cache(error);
  }
  trim_cache(folder_, capacity_);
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

std::string load_kernels(const std::string& folder, const std::string& key) {
  return load_code(folder, key, "kernels");
}

void store_kernels(const std::string& folder, const std::string& key, std::string_view image) {
  store_code(folder, key, "kernels", std::string(image));
}

std::string load_verdict(const std::string& folder, const std::string& key) {
  return load_code(folder, key, "verdict");
}

void store_verdict(const std::string& folder, const std::string& key, const std::string& verdict) {
  store_code(folder, key, "verdict", verdict);
}

}  // namespace anyshape::runtime
