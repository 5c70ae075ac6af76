#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "base/failure_of.h"
#include "base/fingerprint.h"
#include "base/hash.h"
#include "base/os/files.h"
#include "base/os/memory.h"
#include "base/os/paths.h"
#include "base/os/temporary.h"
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

// The expected values are from Python's hashlib.blake2b with a digest_size of 32.
TEST(Fingerprint, IsBlake2bOfTheHashesOfPieces) {
  const std::pair<size_t, const char*> cases[] = {
      {0, "0e5751c026e543b2e8ab2eb06099daa1d1e5df47778f7787faab45cdf12fe3a8"},
      {1, "8b0918b26209a3e18e2e2ac7b6927ec277288e7202a398fef8b8ee4feecf6b9a"},
      {127, "316a713af15d5d784f6bd787fe5306b577d902db3e3dc2f2e22efa4842b282cc"},
      {128, "dde3feb71fc014d5a1b164b812073723b6a61420fe63c76b0690b576bd953f8f"},
      {129, "60f3473529f8eeddee6f4eea723073459f6c4efc5a643dd5ad6e848dee3758e7"},
      {256, "be51407ba12586f4f948d77dea93d5b900e450396e310b4acb05e0a4583b90b0"},
      {4194305, "8d989b1c63ec5fd051ddc805c59e04c8347c38dfb1a893b0361de11f52596951"},
  };
  for (const auto& [size, expected] : cases) {
    std::vector<std::byte> contents(size);
    for (size_t i = 0; i < size; ++i) contents[i] = static_cast<std::byte>(i % 251);
    EXPECT_EQ(fingerprint(Bytes::own(contents)), expected) << size;
  }
}

TEST(Fingerprint, OfAListSeesWhereItsItemsEnd) {
  EXPECT_EQ(fingerprint_list({"ab", "c"}),
            "40e58a12aa0f4130a2e1a0220aa00ea999528b01acb53f47e329fc015dd48543");
  const std::set<std::string> distinct{fingerprint_list({"ab", "c"}), fingerprint_list({"a", "bc"}),
                                       fingerprint_list({"ab1:c"}), fingerprint_list({"abc", ""}),
                                       fingerprint_list({"abc"})};
  EXPECT_EQ(distinct.size(), 5);
}

TEST(Files, AFileThatIsWrittenWhileItIsReadIsRefused) {
  const TemporaryFolder folder;
  for (const char* later : {"", "longer than before"}) {
    os::write_file(folder / "file", "before");
    const os::InputFile file(folder / "file", ErrorCode::invalid_model);
    std::ofstream(folder / "file") << later;
    EXPECT_THAT(failure_of([&] { file.read(); }), HasSubstr("was being written"));
  }
}

TEST(Files, APrivateCopyHasTheHolesOfItsFileAndOutlastsIt) {
  const TemporaryFolder folder;
  for (const size_t size : {size_t{100'000}, 3 * os::smallest_mapped_bytes}) {
    std::string contents(size, '\0');
    contents[size / 2] = 'x';
    std::ofstream(folder / "file").seekp(static_cast<std::streamoff>(size / 2)) << 'x';
    std::filesystem::resize_file(folder / "file", size);
    const Bytes copy = os::private_copy({folder / "file", ErrorCode::internal});
    std::filesystem::resize_file(folder / "file", 0);
    os::release_pages(copy);
    EXPECT_TRUE(copy.text() == contents);
  }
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
              testing::AnyOf(HasSubstr("none': No such file"), HasSubstr("none': File not found")));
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
  EXPECT_EQ(os::InputFile(folder / "file", ErrorCode::internal).identity(), std::nullopt);
}

TEST(Files, OnlyFilesInAModelsFolderAreFoundBesideIt) {
  const TemporaryFolder folder;
  os::make_folder(folder / "a");
  for (const char* name : {"a/model", "a/..data", "ab"}) os::write_file(folder / name, "text");
  const std::filesystem::path found = os::find_beside(folder / "a/model", "./..data");
  EXPECT_TRUE(found.generic_string().ends_with("/a/..data"));
  for (const char* location : {"..", "../ab", "missing", ".", "", "..data/"}) {
    EXPECT_THROW(os::find_beside(folder / "a/model", location), Error) << location;
  }
  for (const char* name : {"ab", "a/..data"}) {
    EXPECT_THROW(os::find_beside(folder / "a/model", folder / name), Error) << "absolute " << name;
  }
}

TEST(Memory, AnImpossibleAllocationIsAnError) {
  EXPECT_THAT(failure_of([] { os::allocate_pages(size_t{1} << 60U); }), HasSubstr("out_of_memory"));
}

}  // namespace
}  // namespace anyshape
