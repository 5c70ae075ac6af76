#pragma once

// The records and numbers of 64-bit ELF that module/elf.cpp uses. Not every system has <elf.h>.

#include <array>
#include <cstdint>

namespace anyshape::module::elf {

/// The magic number; then 64 bits, little-endian, and version 1.
inline constexpr std::array<char, 16> identification{'\x7f', 'E', 'L', 'F', 2, 1, 1};
inline constexpr int magic_bytes = 4;
inline constexpr int magic_and_form_bytes = 6;

struct FileHeader {
  std::array<char, 16> identification = elf::identification;
  uint16_t type = 0;
  uint16_t machine = 0;
  uint32_t version = 1;
  uint64_t entry = 0;
  uint64_t segments_offset = 0;
  uint64_t sections_offset = 0;
  uint32_t flags = 0;
  uint16_t header_bytes = 0;
  uint16_t segment_header_bytes = 0;
  uint16_t segments = 0;
  uint16_t section_header_bytes = 0;
  uint16_t sections = 0;
  uint16_t section_of_names = 0;
};

enum class SectionType : uint32_t {
  none = 0,
  data = 1,
  strings = 3,
  relocations_with_addends = 4,
  relocations = 9,
  dynamic_symbols = 11,
  packed_relocations = 19,
};
/// Section numbers from this one on have other meanings.
inline constexpr uint32_t first_reserved_section = 0xff00;

struct SectionHeader {
  uint32_t name = 0;
  SectionType type = SectionType::none;
  uint64_t flags = 0;
  uint64_t address = 0;
  uint64_t offset = 0;
  uint64_t size = 0;
  uint32_t link = 0;
  uint32_t information = 0;
  uint64_t alignment = 0;
  uint64_t entry_bytes = 0;
};

struct SegmentHeader {
  uint32_t type = 0;
  uint32_t flags = 0;
  uint64_t offset = 0;
  uint64_t address = 0;
  uint64_t physical_address = 0;
  uint64_t file_bytes = 0;
  uint64_t memory_bytes = 0;
  uint64_t alignment = 0;

  bool is_loaded() const { return type == 1; }
};

struct Symbol {
  uint32_t name = 0;
  uint8_t binding_and_type = 0;
  uint8_t visibility = 0;
  uint16_t section = 0;  ///< 0 if it is imported.
  uint64_t value = 0;
  uint64_t size = 0;

  bool is_function() const { return (binding_and_type & 0xfU) == 2; }
};

static_assert(sizeof(FileHeader) == 64 && sizeof(SectionHeader) == 64 &&
              sizeof(SegmentHeader) == 56 && sizeof(Symbol) == 24);

}  // namespace anyshape::module::elf
