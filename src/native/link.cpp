#include "native/link.h"

#include <lld/Common/Driver.h>
#include <llvm/Support/raw_ostream.h>

#include <mutex>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/os/files.h"
#include "base/os/temporary.h"
#include "base/os/threads.h"

LLD_HAS_DRIVER(elf)

namespace anyshape::native {
namespace {

void run_linker(const std::vector<std::string>& words) {
  std::vector<const char*> arguments;
  arguments.reserve(words.size());
  for (const std::string& word : words) arguments.push_back(word.c_str());
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  if (lld::lldMain(arguments, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0) {
    internal_error("linking the kernels failed: {}", messages);
  }
}

}  // namespace

Bytes link_objects(std::span<const Bytes> objects, bool keeps_symbols) {
  const os::TemporaryFolder folder;
  // With threads of its own, lld would hang in a forked child.
  std::vector<std::string> words{"ld.lld",         "-shared",    "--threads=1",
                                 "--no-undefined", "-Bsymbolic", "--hash-style=sysv"};
  if (!keeps_symbols) words.emplace_back("--strip-all");
  for (const Bytes& object : objects) {
    words.push_back(fmt::format("{}/{}.o", folder.path(), words.size()));
    os::write_file(words.back(), object.text());
  }

  const os::ForkDelay while_locked;
  static std::mutex linker;  // lld keeps its state in globals.
  const std::lock_guard lock(linker);
  // Given a regular file, lld takes over most of the process's signals, and never gives them back.
  return folder.collect_from_pipe([&](const std::string& output) {
    words.insert(words.end(), {"-o", output});
    run_linker(words);
  });
}

}  // namespace anyshape::native
