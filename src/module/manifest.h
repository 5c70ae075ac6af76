#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/bytes.h"
#include "module/options.h"
#include "module/signature.h"

namespace anyshape::module {

/// A module file's table of contents. An `int` below is a position in `blobs`.
struct Manifest {
  struct Blob {
    uint64_t offset = 0;
    uint64_t size = 0;
    std::string checksum;
  };
  struct Constant {
    DType type = DType::f32;
    std::vector<int64_t> shape;
    int data = 0;
  };
  using Constants = std::map<std::string, Constant>;
  /// An OptionValue whose arrays are in blobs.
  using Value = std::variant<bool, std::string, NamedSizes, Constants>;
  struct Graph {
    int model = 0;
    std::vector<int> weights;
    /// The compile options, by their keys. One that this release lacks has an arbitrary value.
    std::map<std::string, Value> options;
  };
  struct Program {
    std::string target;
    std::string system;
    int plans = 0;
    int image = 0;
    std::vector<int> weights;
    std::optional<std::vector<int>> prepared;
  };

  Signature signature;
  std::vector<Blob> blobs;
  std::optional<Graph> graph;
  std::vector<Program> programs;
  std::string cache_key;
};

inline constexpr std::string_view manifest_section = ".anyshape.manifest";
/// Holds the hash of the manifest, which holds the checksums of everything else.
inline constexpr std::string_view checksum_section = ".anyshape.checksum";

std::string manifest_text(const Manifest& manifest);

/// Throws `unsupported` for a newer format version, and `invalid_model` for malformed text.
Manifest parse_manifest(std::string_view json);

/// The `system` of a program that any operating system can load.
inline constexpr std::string_view any_system = "any";

/// For a message: the target of each program in a module that has been read, also of those that
/// read_module leaves out because they are for another system or a later release.
std::vector<std::string> offered_targets(const Bytes& file);

}  // namespace anyshape::module
