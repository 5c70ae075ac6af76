#pragma once

// What fusion records about each group of computes, so that nothing has to recognise it again.

#include <cstdint>

namespace anyshape::tensor {

enum class GroupKind : uint8_t { none };

enum class Role : uint8_t { none };

}  // namespace anyshape::tensor
