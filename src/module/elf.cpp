#include "module/elf.h"

#include <cstring>

#include "base/align.h"
#include "base/error.h"
#include "module/elf_records.h"

namespace anyshape::module::elf {
namespace {

bool starts_as_ours(const Bytes& file, size_t bytes) {
  return file.text().starts_with(std::string_view(identification.data(), bytes));
}

Bytes part(const Bytes& file, uint64_t offset, uint64_t size) {
  if (offset > file.size || size > file.size - offset) {
    fail(ErrorCode::invalid_model, "it is cut short");
  }
  return file.slice(offset, size);
}

template <typename Record>
std::vector<Record> records(const Bytes& file, uint64_t offset, uint64_t count) {
  const Bytes bytes = part(file, offset, count * sizeof(Record));
  std::vector<Record> result(count);
  if (count > 0) std::memcpy(result.data(), bytes.data, bytes.size);
  return result;
}

FileHeader header_of(const Bytes& file) {
  const FileHeader header = records<FileHeader>(file, 0, 1)[0];
  if (!starts_as_ours(file, magic_and_form_bytes)) {
    fail(ErrorCode::invalid_model, "it is not a 64-bit little-endian ELF file");
  }
  return header;
}

std::vector<SectionHeader> sections_of(const Bytes& file) {
  const FileHeader header = header_of(file);
  return records<SectionHeader>(file, header.sections_offset, header.sections);
}

std::string_view string_at(const Bytes& file, const std::vector<SectionHeader>& sections,
                           size_t table, size_t offset) {
  if (table >= sections.size() || offset >= sections[table].size) {
    fail(ErrorCode::invalid_model, "a name lies outside its table");
  }
  const std::string_view rest =
      part(file, sections[table].offset, sections[table].size).text().substr(offset);
  return rest.substr(0, rest.find('\0'));
}

template <typename Record>
void append(std::string& bytes, const Record& record) {
  bytes.append(reinterpret_cast<const char*>(&record), sizeof record);
}

}  // namespace

bool has_magic(const Bytes& file) { return starts_as_ours(file, magic_bytes); }

std::vector<Part> find_sections(const Bytes& file, std::string_view prefix) {
  const size_t names = header_of(file).section_of_names;
  const std::vector<SectionHeader> sections = sections_of(file);
  std::vector<Part> found;
  for (const SectionHeader& section : sections) {
    const std::string_view name = string_at(file, sections, names, section.name);
    if (!name.starts_with(prefix)) continue;
    found.push_back({std::string(name), part(file, section.offset, section.size)});
  }
  return found;
}

std::optional<Bytes> find_section(const Bytes& file, std::string_view name) {
  for (const Part& section : find_sections(file, name)) {
    if (section.name == name) return section.contents;
  }
  return std::nullopt;
}

Bytes file_of(const std::vector<Part>& parts) {
  constexpr size_t alignment = sizeof(uint64_t);
  std::string file(header_bytes, '\0');
  std::vector<Section> sections;
  for (const auto& [name, contents] : parts) {
    sections.push_back({name, file.size(), contents.size, alignment});
    file += contents.text();
    file.resize(align_up(file.size(), alignment));
  }
  const Frame ends = frame(sections, file.size());
  file.replace(0, ends.header.size(), ends.header);
  file += ends.trailer;
  return Bytes::copy(file.data(), file.size());
}

Frame frame(const std::vector<Section>& sections, uint64_t end) {
  if (sections.size() + 2 >= first_reserved_section) {
    fail(ErrorCode::unsupported, "{} sections are more than an ELF file holds", sections.size());
  }
  std::string names(1, '\0');
  std::vector<SectionHeader> table(1);
  const auto add = [&](const Section& section, SectionType type) {
    table.push_back({.name = static_cast<uint32_t>(names.size()),
                     .type = type,
                     .offset = section.offset,
                     .size = section.size,
                     .alignment = section.alignment});
    names += section.name + '\0';
  };
  for (const Section& section : sections) add(section, SectionType::data);
  add({".shstrtab", end}, SectionType::strings);
  table.back().size = names.size();

  const FileHeader header{.sections_offset = align_up(end + names.size(), alignof(SectionHeader)),
                          .header_bytes = sizeof(FileHeader),
                          .section_header_bytes = sizeof(SectionHeader),
                          .sections = static_cast<uint16_t>(table.size()),
                          .section_of_names = static_cast<uint16_t>(table.size() - 1)};
  Frame result{.trailer = names};
  append(result.header, header);
  result.trailer.resize(header.sections_offset - end);
  for (const SectionHeader& section : table) append(result.trailer, section);
  return result;
}

SharedObject read_shared_object(const Bytes& file) {
  constexpr uint64_t largest_image = uint64_t{1} << 32U;
  const FileHeader header = header_of(file);
  SharedObject object;
  for (const SegmentHeader& segment :
       records<SegmentHeader>(file, header.segments_offset, header.segments)) {
    if (!segment.is_loaded()) continue;
    if (segment.file_bytes > segment.memory_bytes || segment.memory_bytes > largest_image ||
        segment.address > largest_image) {
      fail(ErrorCode::invalid_model, "a segment of the code image has an impossible size");
    }
    object.segments.push_back(
        {segment.address, segment.memory_bytes, part(file, segment.offset, segment.file_bytes)});
  }
  const std::vector<SectionHeader> sections = sections_of(file);
  for (const SectionHeader& section : sections) {
    if (section.type != SectionType::dynamic_symbols) continue;
    for (const Symbol& symbol :
         records<Symbol>(file, section.offset, section.size / sizeof(Symbol))) {
      const std::string_view name = string_at(file, sections, section.link, symbol.name);
      if (symbol.section == 0 && !name.empty()) {
        fail(ErrorCode::invalid_model, "the code image imports '{}'", name);
      }
      if (symbol.is_function()) {
        object.functions.emplace(name, symbol.value);
      }
    }
  }
  for (const SectionHeader& section : sections) {
    const SectionType type = section.type;
    if ((type == SectionType::relocations_with_addends || type == SectionType::relocations ||
         type == SectionType::packed_relocations) &&
        section.size > 0) {
      fail(ErrorCode::invalid_model, "the code image needs relocation");
    }
  }
  return object;
}

}  // namespace anyshape::module::elf
