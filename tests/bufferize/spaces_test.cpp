#include <gtest/gtest.h>

#include "bufferize/reported.h"
#include "support/errors.h"

namespace anyshape::bufferize {
namespace {

constexpr std::string_view copies = R"(
%0 = input "x" f32[4] memory_space host
%1 = alloc f32[4] memory_space workgroup %0
%2 = view f32[2] strides[1] %1[i0 + 2]
%3 = alloc f32[2] %2
%4 = insert f32[4] %0, %3 at[0]
output "y" = %4
)";

constexpr std::string_view unspecified = R"(
%0 = alloc f32[4] memory_space private
%1 = alloc f32[4]
output "y" = %0
output "z" = %1
)";

TEST(MemorySpaces, AnExplicitOneSurvivesAndViewsAndCopiesInheritIt) {
  constexpr std::string_view expected = R"(
input 0, 16 bytes: %0
arena, 16 bytes in workgroup memory: %1 %2@(8)
arena, 8 bytes in workgroup memory: %3
output 0, 16 bytes: %4 %5
)";
  EXPECT_EQ(buffers_of(copies, "default-memory-space=device"), expected);
  EXPECT_EQ(buffers_of(copies, "must-infer-memory-space"), expected);
}

TEST(MemorySpaces, TheDefaultAppliesToTheRest) {
  EXPECT_EQ(buffers_of(unspecified, "default-memory-space=device"), R"(
output 0, 16 bytes in private memory: %0
output 1, 16 bytes in device memory: %1
)");
}

TEST(MemorySpaces, WithoutADefaultTheRestIsAnError) {
  EXPECT_EQ(testing::error_of(ErrorCode::invalid_model,
                              [] { reported(unspecified, "must-infer-memory-space"); }),
            "%1 (alloc): could not infer memory space");
}

TEST(MemorySpaces, BranchesMustAgree) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n]
%1 = if n >= 2 with(%0) {
  %0 = input "x" f32[n]
  output "y" = %0
} else {
  %0 = input "x" f32[n]
  %1 = alloc f32[n] memory_space device %0
  output "y" = %1
}
%2 = result f32[n] %1
output "y" = %2
)";
  EXPECT_EQ(testing::error_of(ErrorCode::invalid_model, [&] { reported(before); }),
            "%1 (if): its branches disagree on the memory space of result 0: host and device");
  EXPECT_EQ(buffers_of(before, "default-memory-space=device"), R"(
input 0, 4*n bytes in device memory: %0 %1.0.%0 %1.1.%0
output 0, 4*n bytes in device memory: %1.0.%1
output 0, 4*n bytes in device memory: %1.1.%1
output 0, 4*n bytes in device memory: %2
)");
}

TEST(MemorySpaces, WrongOptionsAreNamed) {
  const auto refusal = [](std::string_view options) {
    return testing::error_of(ErrorCode::invalid_input, [&] { reported(copies, options); });
  };
  EXPECT_EQ(refusal("default-memory-space=disk"),
            "'disk' is not host, device, workgroup or private");
  EXPECT_EQ(refusal("analysis-only,quickly"), "it has no option 'quickly'");
}

}  // namespace
}  // namespace anyshape::bufferize
