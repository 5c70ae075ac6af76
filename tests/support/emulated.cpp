#include "support/emulated.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "base/align.h"
#include "base/error.h"
#include "base/os/files.h"
#include "base/os/temporary.h"
#include "module/elf.h"

namespace anyshape::testing {
namespace {

/// The memory of aarch64_driver.s, which also describes the table of calls.
class Snapshot {
 public:
  static constexpr uint64_t base = 0x4000'0000;

  uint64_t reserve(size_t size, size_t alignment = 64) {
    const size_t offset = align_up(bytes_.size(), alignment);
    bytes_.resize(offset + size, static_cast<char>(poison));
    return base + offset;
  }
  void write(uint64_t address, const void* data, size_t size) {
    std::copy_n(static_cast<const char*>(data), size, bytes_.data() + (address - base));
  }
  uint64_t add(const std::vector<std::byte>& contents) {
    const uint64_t address = reserve(contents.size());
    write(address, contents.data(), contents.size());
    return address;
  }
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

uint64_t add_image(Snapshot& snapshot, const module::elf::SharedObject& object) {
  constexpr size_t page_bytes = 4096;
  size_t size = 0;
  for (const auto& segment : object.segments) {
    size = std::max<size_t>(size, segment.address + segment.memory_bytes);
  }
  // An emulator is slow to write to a page that holds code.
  const uint64_t start = snapshot.reserve(align_up(size, page_bytes), page_bytes);
  for (const auto& segment : object.segments) {
    snapshot.write(start + segment.address, segment.contents.data, segment.contents.size);
  }
  return start;
}

}  // namespace

bool can_emulate_aarch64() { return !std::string_view(ANYSHAPE_AARCH64_DRIVER).empty(); }

bool can_run(const target::Target& target) {
  return runs_on_host(target) ||
         (target.architecture == target::Architecture::aarch64 && can_emulate_aarch64());
}

void play_emulated(const module::Program& program, Trace& trace) {
  if (trace.calls.empty()) return;
  using Entry = std::array<uint64_t, 4>;
  std::vector<Entry> table;
  Snapshot snapshot;
  const uint64_t table_address = snapshot.reserve((trace.calls.size() + 1) * sizeof(Entry));
  const module::elf::SharedObject object = module::elf::read_shared_object(program.image);
  const uint64_t image = add_image(snapshot, object);
  std::vector<uint64_t> addresses;
  addresses.reserve(trace.blocks.size());
  for (const Trace::Block& block : trace.blocks) addresses.push_back(snapshot.add(block.bytes));
  table.reserve(trace.calls.size() + 1);
  for (const Trace::Call& call : trace.calls) {
    table.push_back({image + object.functions.at(program.kernels.at(call.kernel).symbol),
                     snapshot.add(pack_arguments(program, call, addresses)),
                     static_cast<uint64_t>(call.tasks), snapshot.reserve(call.scratch_bytes)});
  }
  table.emplace_back();
  snapshot.write(table_address, table.data(), table.size() * sizeof(Entry));

  const os::TemporaryFolder folder;
  const std::string before = folder.path() + "/before";
  const std::string after = folder.path() + "/after";
  os::write_file(before, snapshot.bytes());
  const std::string command =
      fmt::format("'{}' '{}' <'{}' >'{}'", ANYSHAPE_QEMU, ANYSHAPE_AARCH64_DRIVER, before, after);
  if (std::system(command.c_str()) != 0) internal_error("the emulated run failed");
  const Bytes result = os::map_file(after, ErrorCode::internal);
  if (result.size != snapshot.bytes().size()) internal_error("the emulated run was cut short");
  for (const Trace::Output& output : trace.outputs) {
    std::vector<std::byte>& bytes = trace.blocks[output.block].bytes;
    std::copy_n(result.data + (addresses[output.block] - Snapshot::base), bytes.size(),
                bytes.data());
  }
}

}  // namespace anyshape::testing
