#include "module/write.h"

#include <algorithm>
#include <functional>
#include <map>

#include "base/align.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/os/files.h"
#include "base/pieces.h"
#include "module/elf.h"
#include "module/kernel_code.h"
#include "module/manifest.h"
#include "module/module.h"
#include "module/plan_codec.h"

namespace anyshape::module {
namespace {

constexpr size_t page_alignment = 4096;

using os::WriteAt;

bool are_equal(const Bytes& one, const Bytes& other) {
  const bool equal = one.text() == other.text();
  os::release_pages(one);
  os::release_pages(other);
  return equal;
}

// Appends sections of blobs to a file, and gives each distinct blob its number.
class BlobWriter {
 public:
  explicit BlobWriter(WriteAt write_at) : write_at_(std::move(write_at)) {}

  void begin_section(std::string_view name, size_t alignment = cache_line_bytes) {
    end_ = align_up(end_, alignment);
    sections_.push_back({std::string(name), end_, 0, alignment});
  }

  int add(const Bytes& bytes) {
    const auto [seen, is_new] = by_address_.try_emplace({bytes.data, bytes.size}, 0);
    if (!is_new) return seen->second;
    kept_.push_back(bytes);
    const Digest digest = checksum(bytes);
    const auto [first, is_first] = by_checksum_.try_emplace(digest, bytes, blobs_.size());
    // Equal checksums are not enough to deduplicate: a weight could be crafted to collide with
    // code.
    if (!is_first && are_equal(bytes, first->second.first)) {
      return seen->second = first->second.second;
    }
    // Padding small weights to a page would multiply their size.
    end_ = align_up(end_, bytes.size >= 16 * page_alignment ? page_alignment : cache_line_bytes);
    seen->second = static_cast<int>(blobs_.size());
    blobs_.push_back({end_, bytes.size, digest.text()});
    append(bytes);
    return seen->second;
  }

  std::vector<int> add(const std::vector<Bytes>& list) {
    std::vector<int> numbers;
    numbers.reserve(list.size());
    for (const Bytes& bytes : list) numbers.push_back(add(bytes));
    return numbers;
  }

  void finish(Manifest manifest) {
    manifest.blobs = std::move(blobs_);
    const std::string text = manifest_text(manifest);
    add_text(manifest_section, text);
    add_text(checksum_section, hash_text(text).text());
    const elf::Frame frame = elf::frame(sections_, end_);
    write_at_(0, frame.header.data(), frame.header.size());
    write_at_(end_, frame.trailer.data(), frame.trailer.size());
  }

 private:
  void add_text(std::string_view section, const std::string& text) {
    begin_section(section, 1);
    append(Bytes::copy(text.data(), text.size()));
  }

  void append(const Bytes& bytes) {
    for (size_t offset = 0; offset < bytes.size; offset += piece_bytes) {
      const Bytes piece = bytes.slice(offset, std::min(piece_bytes, bytes.size - offset));
      write_at_(end_ + offset, piece.data, piece.size);
      os::release_pages(piece);
    }
    end_ += bytes.size;
    sections_.back().size = end_ - sections_.back().offset;
  }

  WriteAt write_at_;
  uint64_t end_ = elf::header_bytes;
  std::vector<elf::Section> sections_;
  std::vector<Manifest::Blob> blobs_;
  std::map<std::pair<const std::byte*, size_t>, int> by_address_;
  std::vector<Bytes> kept_;  // So that no address in `by_address_` is reused.
  std::map<Digest, std::pair<Bytes, int>> by_checksum_;
};

template <typename Value>
Manifest::Value write_option(const Value& value, BlobWriter& /*writer*/) {
  return value;
}

Manifest::Value write_option(const NamedArrays& arrays, BlobWriter& writer) {
  Manifest::Constants constants;
  for (const auto& [name, array] : arrays) {
    constants[name] = {array.type, array.shape, writer.add(array.bytes)};
  }
  return constants;
}

Manifest::Value write_option(const Names& /*names*/, BlobWriter& /*writer*/) {
  internal_error("a manifest cannot hold a set of names");
}

void write(const Module& module, const WriteAt& write_at) {
  BlobWriter writer(write_at);
  Manifest manifest{.signature = module.signature, .cache_key = module.cache_key};

  for (const auto& [program, prepared] : module.programs) {
    Manifest::Program entry{program.target.name, std::string(any_system)};
    const std::string prefix = ".anyshape." + program.target.name;
    writer.begin_section(prefix + ".plans");
    entry.plans = writer.add(encode_plans(program));
    writer.begin_section(prefix + ".image");
    entry.image = writer.add(program.image);
    if (prepared) {
      writer.begin_section(prefix + ".prepared", page_alignment);
      entry.prepared = writer.add(*prepared);
    }
    manifest.programs.push_back(std::move(entry));
  }

  Manifest::Graph graph;
  if (module.graph) {
    writer.begin_section(".anyshape.graph");
    graph.model = writer.add(module.graph->model);
  }
  writer.begin_section(".anyshape.weights", page_alignment);
  for (size_t i = 0; i < module.programs.size(); ++i) {
    manifest.programs[i].weights = writer.add(module.programs[i].program.weights);
  }
  if (module.graph) {
    graph.weights = writer.add(module.graph->weights);
    for (const Option& option : option_table) {
      if (!option.is_public()) continue;
      graph.options[std::string(option.key)] =
          std::visit([&](const auto& value) { return write_option(value, writer); },
                     option.get(module.graph->options));
    }
    manifest.graph = std::move(graph);
  }
  writer.finish(std::move(manifest));
}

}  // namespace

void write_module(const Module& module, const std::string& path) {
  os::AtomicFile file(path);
  write_module(module, file);
}

void write_module(const Module& module, os::AtomicFile& file) {
  write(module, std::bind_front(&os::AtomicFile::write_at, &file));
  file.commit();
}

Bytes module_file(const Module& module) {
  std::vector<std::byte> file;
  write(module, [&](uint64_t offset, const void* data, size_t size) {
    file.resize(std::max<size_t>(file.size(), offset + size));
    std::copy_n(static_cast<const std::byte*>(data), size, file.data() + offset);
  });
  return Bytes::own(std::move(file));
}

}  // namespace anyshape::module
