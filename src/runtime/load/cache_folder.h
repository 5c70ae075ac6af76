#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/os/files.h"

// The folder of the disk cache. Each file in it is named by a fingerprint, and is of one kind:
//   .anyshape   a stripped module, by the model, its external data, options, target and compiler;
//   .links      the external files that a model names, by all of that but the external data;
//   .copy       a large file of a model, by its contents. A module's is .copy.anyshape;
//   .digest     the fingerprint of such a file, by its identity on disk, which saves reading it;
//   .pipelines  a checksum, then a GPU driver's own cache, by a code image and the driver;
//   .finalized  a checksum, then finalised code, by the SPIR-V, the target and the compiler;
//   .kernels    a checksum, then a CPU's image, by its Kernel IR, the target and the compiler;
//   .verdict    a checksum, then the outcome of a known-answer test, by its code and the driver.
// An empty .lock, named as .links is, exists while a process compiles that model.
// Files are replaced by renaming and never written into, since other processes may have them
// mapped.

namespace anyshape::runtime {

/// The real path of $ANYSHAPE_CACHE_DIR, else of "anyshape" among the user's caches, made and kept
/// private. Empty if there is neither, or if $ANYSHAPE_NO_CACHE is set. Throws if it cannot be
/// made, or if another user could have written it.
std::string open_cache_folder();
/// The same, but a failure gives a warning and an empty path.
std::string default_cache_folder();

/// Only the process's first is shown.
void warn_of_cache(const Error& problem);

/// Opens a file of the cache, and notes its use. Throws if it is missing, or if another user could
/// have written it.
os::InputFile open_cached(const std::string& path);
/// Its contents, or nothing.
std::string read_cached(const std::string& path);

inline constexpr uint64_t default_cache_capacity = uint64_t{8} << 30U;

/// Removes the files that have been unused for longest. The copies have a `capacity` of their own,
/// so that a model's copy and its module never push each other out, and the latest always stays.
void trim_cache(const std::string& folder, uint64_t capacity = default_cache_capacity);

/// The cache's own files, without its locks, the most recently used first.
std::vector<os::FolderEntry> cache_files(const std::string& folder);
/// Whether the file of this name is a copy of one of a model's files.
bool is_copy(const std::string& name);
/// Removes the files that have been unused for longest, until all the rest fit in `bytes`.
void shrink_cache(const std::string& folder, uint64_t bytes);

}  // namespace anyshape::runtime
