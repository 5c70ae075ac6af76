// Module files and the images in them. No code is loaded.
//
// A mutated file would fail at its checksums. So an input that is no ELF file is the contents of
// one: the manifest and then each blob, with `separator` between them. The manifest has `table`
// in the place of its list of blobs.

#include "module/module.h"

#include "base/hash.h"
#include "base/text.h"
#include "fuzz.h"
#include "module/elf.h"
#include "module/finalized.h"
#include "module/kernel_code.h"
#include "module/manifest.h"
#include "module/plan_codec.h"
#include "module/plan_text.h"

namespace anyshape::fuzz {
namespace {

constexpr std::string_view separator = "<blob>";
constexpr std::string_view table = "<table>";

Bytes bytes_of(std::string_view text) { return Bytes::copy(text.data(), text.size()); }

Bytes file_with(const Bytes& contents) {
  const std::string_view text = contents.text();
  size_t end = text.find(separator);
  std::string manifest(text.substr(0, end));
  std::vector<std::string> entries;
  while (end != std::string_view::npos) {
    const size_t start = end + separator.size();
    end = text.find(separator, start);
    const Bytes blob = contents.slice(start, std::min(end, text.size()) - start);
    entries.push_back(fmt::format(R"({{"offset":{},"size":{},"checksum":"{}"}})",
                                  module::elf::header_bytes + start, blob.size,
                                  checksum(blob).text()));
  }
  if (const size_t place = manifest.find(table); place != std::string::npos) {
    manifest.replace(place, table.size(), "[" + join(entries) + "]");
  }
  return module::elf::file_of(
      {{".blobs", contents},
       {std::string(module::manifest_section), bytes_of(manifest)},
       {std::string(module::checksum_section), bytes_of(hash_text(manifest).text())}});
}

void look_into(const module::Program& program) {
  to_string(program.prepare);
  to_string(program.run);
  module::encode_plans(program);
  accepts([&] { module::elf::read_shared_object(program.image); });
  accepts([&] { module::read_finalized_kernels(program.image); });
  for (const module::KernelEntry& kernel : program.kernels) {
    if (!accepts([&] { module::read_shader(program.image, kernel.symbol); })) break;
  }
}

}  // namespace

void read(const Bytes& input) {
  const Bytes file = module::is_module(input) ? input : file_with(input);
  accepts([&] { module::read_kernel_code(file); });
  for (const module::StoredProgram& stored : module::read_module(file).programs) {
    look_into(stored.program);
  }
}

}  // namespace anyshape::fuzz
