#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "base/os/file_lock.h"
#include "module/module.h"
#include "runtime/source.h"

namespace anyshape::runtime {

/// $ANYSHAPE_CACHE_DIR, else "anyshape" among the user's caches. Empty if there is neither.
std::string default_cache_folder();

inline constexpr uint64_t default_cache_capacity = uint64_t{8} << 30U;

/// The place in the disk cache for one compilation. Processes may share a folder. A cache that
/// fails is never an error: reading is then a miss, and writing gives the process one warning.
class CacheEntry {
 public:
  /// `compiler` is a Builder's identity.
  CacheEntry(std::string folder, Source source, const module::CompileOptions& options,
             const module::Target& target, const std::string& compiler,
             uint64_t capacity = default_cache_capacity);

  std::optional<module::Module> load() const;

  /// For a caller that will compile and store on a miss. If another is doing so, in any process,
  /// this waits for its module. After a miss, others wait in turn until this entry is destroyed.
  std::optional<module::Module> load_or_claim();

  /// The source to compile from. It notes which external files are read, since the key covers them.
  Source watched_source();

  /// Then removes the entries that have been unused for longest, down to the capacity.
  void store(const module::Module& module) const;

 private:
  std::string contents_key(const Bytes& bytes) const;
  std::string module_path(const std::set<std::string>& locations) const;
  std::string path(const std::string& key, std::string_view extension) const;

  std::string folder_;
  Source source_;
  uint64_t capacity_;
  std::string key_;  ///< Of everything but external data.
  std::set<std::string> locations_;
  std::unique_ptr<os::FileLock> claim_;
};

/// What a driver has compiled, by the hash `key`. Empty on a miss, as when `folder` is empty.
std::string load_pipelines(const std::string& folder, const std::string& key);
void store_pipelines(const std::string& folder, const std::string& key, const std::string& data);

/// The same for what a Builder has finalised.
std::string load_finalized(const std::string& folder, const std::string& key);
void store_finalized(const std::string& folder, const std::string& key, std::string_view code);

}  // namespace anyshape::runtime
