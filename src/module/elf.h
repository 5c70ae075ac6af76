#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"

/// As much of 64-bit little-endian ELF as modules and code images need. Everything read is checked
/// against the file's size, and a malformed file is an `invalid_model` error.
namespace anyshape::module::elf {

inline constexpr uint64_t header_bytes = 64;

bool has_magic(const Bytes& file);
std::optional<Bytes> find_section(const Bytes& file, std::string_view name);

struct Part {
  std::string name;
  Bytes contents;
};
/// Those whose names start with `prefix`, in the file's order.
std::vector<Part> find_sections(const Bytes& file, std::string_view prefix);
/// A file with a section for each of `parts`.
Bytes file_of(const std::vector<Part>& parts);

struct Section {
  std::string name;
  uint64_t offset = 0;
  uint64_t size = 0;
  uint64_t alignment = 1;
};

/// The ELF header of a file of `sections`, and the bytes that go after them, at `end`.
struct Frame {
  std::string header;
  std::string trailer;
};
Frame frame(const std::vector<Section>& sections, uint64_t end);

struct Segment {
  uint64_t address = 0;
  uint64_t memory_bytes = 0;  ///< Zeros follow the contents up to this size.
  Bytes contents;
};

struct SharedObject {
  std::vector<Segment> segments;
  std::map<std::string, uint64_t> functions;  ///< Their addresses.
};

/// Refuses an object that imports a symbol or needs relocation.
SharedObject read_shared_object(const Bytes& file);

}  // namespace anyshape::module::elf
