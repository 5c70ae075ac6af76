#include "module/elf.h"

#include <elf.h>

#include <cstring>

#include "base/align.h"
#include "base/error.h"

namespace anyshape::module::elf {
namespace {

constexpr uint32_t packed_relocations = 19;  // SHT_RELR, which older headers lack.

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

Elf64_Ehdr header_of(const Bytes& file) {
  const Elf64_Ehdr header = records<Elf64_Ehdr>(file, 0, 1)[0];
  if (!has_magic(file) || header.e_ident[EI_CLASS] != ELFCLASS64 ||
      header.e_ident[EI_DATA] != ELFDATA2LSB) {
    fail(ErrorCode::invalid_model, "it is not a 64-bit little-endian ELF file");
  }
  return header;
}

std::vector<Elf64_Shdr> sections_of(const Bytes& file) {
  const Elf64_Ehdr header = header_of(file);
  return records<Elf64_Shdr>(file, header.e_shoff, header.e_shnum);
}

std::string_view string_at(const Bytes& file, const std::vector<Elf64_Shdr>& sections, size_t table,
                           size_t offset) {
  if (table >= sections.size() || offset >= sections[table].sh_size) {
    fail(ErrorCode::invalid_model, "a name lies outside its table");
  }
  const std::string_view rest =
      part(file, sections[table].sh_offset, sections[table].sh_size).text().substr(offset);
  return rest.substr(0, rest.find('\0'));
}

template <typename Record>
void append(std::string& bytes, const Record& record) {
  bytes.append(reinterpret_cast<const char*>(&record), sizeof record);
}

}  // namespace

bool has_magic(const Bytes& file) { return file.text().starts_with(ELFMAG); }

std::vector<Part> find_sections(const Bytes& file, std::string_view prefix) {
  const size_t names = header_of(file).e_shstrndx;
  const std::vector<Elf64_Shdr> sections = sections_of(file);
  std::vector<Part> found;
  for (const Elf64_Shdr& section : sections) {
    const std::string_view name = string_at(file, sections, names, section.sh_name);
    if (!name.starts_with(prefix)) continue;
    found.push_back({std::string(name), part(file, section.sh_offset, section.sh_size)});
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
  if (sections.size() + 2 >= SHN_LORESERVE) {
    fail(ErrorCode::unsupported, "{} sections are more than an ELF file holds", sections.size());
  }
  std::string names(1, '\0');
  std::vector<Elf64_Shdr> table(1);
  const auto add = [&](const Section& section, uint32_t type) {
    table.push_back({.sh_name = static_cast<uint32_t>(names.size()),
                     .sh_type = type,
                     .sh_offset = section.offset,
                     .sh_size = section.size,
                     .sh_addralign = section.alignment});
    names += section.name + '\0';
  };
  for (const Section& section : sections) add(section, SHT_PROGBITS);
  add({".shstrtab", end}, SHT_STRTAB);
  table.back().sh_size = names.size();

  const Elf64_Ehdr header{
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
      .e_type = ET_NONE,
      .e_machine = EM_NONE,
      .e_version = EV_CURRENT,
      .e_shoff = align_up(end + names.size(), alignof(Elf64_Shdr)),
      .e_ehsize = sizeof(Elf64_Ehdr),
      .e_shentsize = sizeof(Elf64_Shdr),
      .e_shnum = static_cast<uint16_t>(table.size()),
      .e_shstrndx = static_cast<uint16_t>(table.size() - 1)};
  Frame result{.trailer = names};
  append(result.header, header);
  result.trailer.resize(header.e_shoff - end);
  for (const Elf64_Shdr& section : table) append(result.trailer, section);
  return result;
}

SharedObject read_shared_object(const Bytes& file) {
  constexpr uint64_t largest_image = uint64_t{1} << 32U;
  const Elf64_Ehdr header = header_of(file);
  SharedObject object;
  for (const Elf64_Phdr& segment : records<Elf64_Phdr>(file, header.e_phoff, header.e_phnum)) {
    if (segment.p_type != PT_LOAD) continue;
    if (segment.p_filesz > segment.p_memsz || segment.p_memsz > largest_image ||
        segment.p_vaddr > largest_image) {
      fail(ErrorCode::invalid_model, "a segment of the code image has an impossible size");
    }
    object.segments.push_back(
        {segment.p_vaddr, segment.p_memsz, part(file, segment.p_offset, segment.p_filesz)});
  }
  const std::vector<Elf64_Shdr> sections = sections_of(file);
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_DYNSYM) continue;
    for (const Elf64_Sym& symbol :
         records<Elf64_Sym>(file, section.sh_offset, section.sh_size / sizeof(Elf64_Sym))) {
      const std::string_view name = string_at(file, sections, section.sh_link, symbol.st_name);
      if (symbol.st_shndx == SHN_UNDEF && !name.empty()) {
        fail(ErrorCode::invalid_model, "the code image imports '{}'", name);
      }
      if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC) {
        object.functions.emplace(name, symbol.st_value);
      }
    }
  }
  for (const Elf64_Shdr& section : sections) {
    const uint32_t type = section.sh_type;
    if ((type == SHT_RELA || type == SHT_REL || type == packed_relocations) &&
        section.sh_size > 0) {
      fail(ErrorCode::invalid_model, "the code image needs relocation");
    }
  }
  return object;
}

}  // namespace anyshape::module::elf
