#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "base/os/machine.h"
#include "base/version.h"
#include "module/elf.h"
#include "module/manifest.h"
#include "module/module.h"
#include "module/plan_codec.h"
#include "module/verify.h"
#include "sym/range.h"

namespace anyshape::module {
namespace {

class Blobs {
 public:
  Blobs(const Bytes& file, const Manifest& manifest) {
    for (const Manifest::Blob& blob : manifest.blobs) {
      if (blob.offset > file.size || blob.size > file.size - blob.offset) {
        fail(ErrorCode::invalid_model, "it is cut short");
      }
      blobs_.push_back(file.slice(blob.offset, blob.size));
    }
    const std::vector<Digest> digests = checksums(blobs_);
    for (size_t i = 0; i < digests.size(); ++i) {
      if (digests[i].text() != manifest.blobs[i].checksum) {
        fail(ErrorCode::invalid_model, "the {} bytes at offset {} do not match their checksum",
             manifest.blobs[i].size, manifest.blobs[i].offset);
      }
    }
  }

  const Bytes& operator[](int number) const {
    if (number < 0 || number >= std::ssize(blobs_)) {
      fail(ErrorCode::invalid_model, "its manifest names a part that does not exist");
    }
    return blobs_[number];
  }

  std::vector<Bytes> operator[](const std::vector<int>& numbers) const {
    std::vector<Bytes> list;
    list.reserve(numbers.size());
    for (const int number : numbers) list.push_back((*this)[number]);
    return list;
  }

 private:
  std::vector<Bytes> blobs_;
};

Array read_constant(const Manifest::Constant& constant, const Blobs& blobs) {
  const Bytes& data = blobs[constant.data];
  int64_t bytes = std::ranges::count(constant.shape, 0) > 0 ? 0 : size_of(constant.type);
  for (const int64_t extent : constant.shape) {
    if (extent < 0) fail(ErrorCode::invalid_model, "a constant has a negative size");
    bytes = sym::checked_multiply(bytes, extent);
  }
  if (std::cmp_not_equal(bytes, data.size)) {
    fail(ErrorCode::invalid_model, "a constant's data does not fit its shape");
  }
  return {constant.type, constant.shape, data};
}

template <typename Value>
OptionValue read_option(const Value& value, const Blobs& /*blobs*/) {
  return value;
}

OptionValue read_option(const Manifest::Constants& constants, const Blobs& blobs) {
  NamedArrays arrays;
  for (const auto& [name, constant] : constants) arrays[name] = read_constant(constant, blobs);
  return arrays;
}

// An option that the manifest does not give keeps its default.
Graph read_graph(const Manifest::Graph& entry, const Blobs& blobs) {
  Graph graph{blobs[entry.model], blobs[entry.weights]};
  for (const auto& [key, value] : entry.options) {
    const Option* option = option_with_key(key);
    if (option == nullptr) {
      fail(ErrorCode::unsupported,
           "the module has the compile option '{}', which Anyshape {} lacks; use a newer Anyshape, "
           "or compile the model again",
           key, version());
    }
    option->set(graph.options,
                std::visit([&](const auto& it) { return read_option(it, blobs); }, value));
  }
  return graph;
}

StoredProgram read_program(const Manifest::Program& entry, const Blobs& blobs) {
  StoredProgram stored{decode_plans(blobs[entry.plans])};
  stored.program.target = target::parse_target(entry.target);
  stored.program.image = blobs[entry.image];
  stored.program.weights = blobs[entry.weights];
  verify(stored.program);
  if (entry.prepared) {
    stored.prepared = blobs[*entry.prepared];
    if (entry.prepared->size() != stored.program.prepare.outputs.size()) {
      fail(ErrorCode::invalid_model, "it lacks prepared weights");
    }
  }
  return stored;
}

// The CPU code of format version 2 is for Linux alone, since it uses the red zone of the stack.
bool is_for_this_system(const Manifest::Program& entry) {
  return entry.system == os::system_name || entry.system == any_system;
}

// A later release may add targets without changing the format.
bool is_known(const Manifest::Program& entry) {
  try {
    target::parse_target(entry.target);
    return true;
  } catch (const Error&) {
    return false;
  }
}

Manifest read_manifest(const Bytes& file) {
  const auto text = elf::find_section(file, manifest_section);
  if (!text) fail(ErrorCode::invalid_model, "it is an ELF file without a manifest");
  Manifest manifest = parse_manifest(text->text());
  const auto expected = elf::find_section(file, checksum_section);
  if (!expected || expected->text() != hash_text(text->text()).text()) {
    fail(ErrorCode::invalid_model, "its manifest does not match its checksum");
  }
  return manifest;
}

Module read_contents(const Bytes& file) {
  Manifest manifest = read_manifest(file);
  const Blobs blobs(file, manifest);
  Module module{.signature = std::move(manifest.signature), .cache_key = manifest.cache_key};
  if (manifest.graph) module.graph = read_graph(*manifest.graph, blobs);
  for (const Manifest::Program& entry : manifest.programs) {
    if (is_for_this_system(entry) && is_known(entry)) {
      module.programs.push_back(read_program(entry, blobs));
    }
  }
  return module;
}

}  // namespace

bool is_module(const Bytes& file) { return elf::has_magic(file); }

std::vector<std::string> offered_targets(const Bytes& file) {
  const Manifest manifest = read_manifest(file);
  std::vector<std::string> names;
  names.reserve(manifest.programs.size());
  for (const Manifest::Program& entry : manifest.programs) {
    names.push_back(is_for_this_system(entry) ? entry.target
                                              : entry.target + " on " + entry.system);
  }
  return names;
}

Module read_module(const Bytes& file) {
  try {
    return read_contents(file);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_model && error.code() != ErrorCode::internal) throw;
    fail(ErrorCode::invalid_model, "the module is damaged: {}", error.what());
  }
}

}  // namespace anyshape::module
