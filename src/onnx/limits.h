#pragma once

// What a model may not exceed, as docs/limits.md states it. Each limit is far above real models,
// and bounds the stack, time or memory that a small file can ask for. Those on a size's expression
// are in sym/expr.cpp.

#include <cstddef>

namespace anyshape::onnx {

/// In the whole file, and again once its functions are inlined.
inline constexpr size_t most_nodes = 1'000'000;
/// The nodes that import visits within subgraphs. A body counts again for each iteration that is
/// unrolled, and each time that it is read to find which extents change.
inline constexpr int most_subgraph_nodes = 100'000;
/// The depth of nested subgraphs and calls. This bounds every recursion over them.
inline constexpr int deepest_nesting = 48;
/// Of the names and attributes that inlining copies.
inline constexpr size_t most_inlined_bytes = size_t{256} << 20U;
/// Of one node.
inline constexpr size_t most_attributes = 256;
inline constexpr size_t highest_rank = 32;
/// Of a sequence that is built a tensor at a time, since each step keeps the whole list.
inline constexpr size_t most_listed_tensors = 8192;

}  // namespace anyshape::onnx
