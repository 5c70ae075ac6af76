#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "base/failure_of.h"
#include "base/hash.h"
#include "base/os/files.h"
#include "base/os/memory.h"
#include "base/os/paths.h"
#include "base/pieces.h"
#include "base/temporary_folder.h"

namespace anyshape {
namespace {

using testing::HasSubstr;

TEST(Hash, IsXxh3) { EXPECT_EQ(hash_text("").text(), "99aa06d3014798d86001c324468d497f"); }

TEST(Hash, ChecksumsSeeEveryPiece) {
  std::vector<std::byte> contents(5 * piece_bytes + 3);
  std::set<Digest> seen{checksum(Bytes::own(contents))};
  for (const size_t position : {size_t{0}, piece_bytes - 1, piece_bytes, contents.size() - 1}) {
    contents[position] = std::byte{1};
    EXPECT_TRUE(seen.insert(checksum(Bytes::own(contents))).second);
  }
  const std::vector<Bytes> blocks{{}, Bytes::own(contents), Bytes::copy("abc", 3)};
  EXPECT_THAT(checksums(blocks),
              testing::ElementsAre(checksum(blocks[0]), checksum(blocks[1]), checksum(blocks[2])));
}

TEST(Files, AnUncommittedFileLeavesNoTrace) {
  const TemporaryFolder folder;
  os::write_file(folder / "file", "old");
  os::AtomicFile(folder / "file").write_at(0, "new", 3);
  EXPECT_EQ(os::map_file(folder / "file", ErrorCode::internal).text(), "old");
  EXPECT_EQ(os::list_folder(folder.path()).size(), 1);
}

TEST(Files, FailuresNameThePath) {
  const TemporaryFolder folder;
  EXPECT_THAT(failure_of([&] { os::map_file(folder / "none", ErrorCode::invalid_model); }),
              HasSubstr("/none': No such file"));
  EXPECT_THAT(failure_of([&] { os::map_file(folder.path(), ErrorCode::invalid_model); }),
              HasSubstr("not a regular file"));
  EXPECT_THAT(failure_of([&] { os::write_file(folder / "none/file", ""); }),
              HasSubstr("cannot write"));
}

TEST(Files, ReleasingPagesLosesNothing) {
  const TemporaryFolder folder;
  const std::string contents(100'000, 'x');
  os::write_file(folder / "file", contents);
  for (const Bytes& bytes : {os::map_file(folder / "file", ErrorCode::internal),
                             Bytes::copy(contents.data(), contents.size())}) {
    os::release_pages(bytes.slice(1, 90'000));
    EXPECT_EQ(bytes.text(), contents);
  }
}

TEST(Files, AFreshFileHasNoIdentity) {
  const TemporaryFolder folder;
  os::write_file(folder / "file", "text");
  EXPECT_EQ(os::file_identity(os::map_file(folder / "file", ErrorCode::internal)), std::nullopt);
}

TEST(Files, OnlyFilesInAModelsFolderAreFoundBesideIt) {
  const TemporaryFolder folder;
  os::make_folder(folder / "a");
  for (const char* name : {"a/model", "a/..data", "ab"}) os::write_file(folder / name, "text");
  EXPECT_TRUE(os::find_beside(folder / "a/model", "./..data").ends_with("/a/..data"));
  for (const char* location : {"..", "../ab", "missing"}) {
    EXPECT_THROW(os::find_beside(folder / "a/model", location), Error);
  }
}

TEST(Memory, AnImpossibleAllocationIsAnError) {
  EXPECT_THAT(failure_of([] { os::allocate_pages(size_t{1} << 60U); }), HasSubstr("out_of_memory"));
}

}  // namespace
}  // namespace anyshape
