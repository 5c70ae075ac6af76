#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "base/os/entropy.h"

namespace anyshape {

class TemporaryFolder {
 public:
  TemporaryFolder() {
    EXPECT_TRUE(std::filesystem::create_directory(path_));
    std::filesystem::permissions(path_, std::filesystem::perms::owner_all);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_ = testing::TempDir() + "anyshape-" + std::to_string(os::random_bits());
};

}  // namespace anyshape
