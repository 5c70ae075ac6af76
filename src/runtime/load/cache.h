#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/os/file_lock.h"
#include "module/module.h"
#include "runtime/load/cache_folder.h"
#include "runtime/load/source.h"

namespace anyshape::runtime {

/// The place in the disk cache for one compilation. Processes may share a folder. A cache that
/// fails is never an error: reading is then a miss, and writing gives the process one warning.
class CacheEntry {
 public:
  /// `files` are an ONNX model, or a module with its graph. `compiler` is a Builder's identity.
  CacheEntry(std::string folder, std::shared_ptr<ModelFiles> files,
             const module::CompileOptions& options, const target::Target& target,
             const std::string& compiler, uint64_t capacity = default_cache_capacity);

  const std::string& folder() const { return folder_; }

  std::optional<module::Module> load() const;

  /// For a caller that will compile and store on a miss. If another is doing so, in any process,
  /// this waits for its module. After a miss, others wait in turn until this entry is destroyed.
  std::optional<module::Module> load_or_claim();

  /// Under a key that covers all the files that have been opened. Then trims the cache.
  void store(const module::Module& module) const;

 private:
  std::string module_name(const std::vector<std::string>& locations) const;

  std::string folder_;
  std::shared_ptr<ModelFiles> files_;
  uint64_t capacity_;
  std::string key_;  ///< Of everything but external data.
  std::unique_ptr<os::FileLock> claim_;
};

/// What a driver has compiled, by the fingerprint `key`. Empty on a miss, as when `folder` is
/// empty.
std::string load_pipelines(const std::string& folder, const std::string& key);
void store_pipelines(const std::string& folder, const std::string& key, const std::string& data);

/// The same for what a Builder has finalised.
std::string load_finalized(const std::string& folder, const std::string& key);
void store_finalized(const std::string& folder, const std::string& key, std::string_view code);

/// The same for a CPU's image.
std::string load_kernels(const std::string& folder, const std::string& key);
void store_kernels(const std::string& folder, const std::string& key, std::string_view image);
/// The same for the outcome of a known-answer test.
std::string load_verdict(const std::string& folder, const std::string& key);
void store_verdict(const std::string& folder, const std::string& key, const std::string& verdict);

}  // namespace anyshape::runtime
