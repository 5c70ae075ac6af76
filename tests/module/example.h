#pragma once

#include <array>

#include "module/module.h"

namespace anyshape::module {

template <typename Element>
Bytes bytes_of(const std::vector<Element>& elements) {
  return Bytes::copy(elements.data(), elements.size() * sizeof(Element));
}

/// y[i] = 4 × table[ids[i]] for at most 1000 ids: the table is doubled when it is prepared, and the
/// rows that are looked up are doubled again. tests/runtime/image/plain_image.c has the kernels.
inline Module example_module(const std::vector<float>& table = {1, 2, 3}) {
  const sym::Expr n = sym::symbol("n");
  const int64_t rows = std::ssize(table);
  Program program{target::host_target()};
  program.kernels = {{"twice", lay_out_arguments(2, {})},
                     {"look_up", lay_out_arguments(3, std::array{DType::i32})}};
  program.weights = {bytes_of(table)};
  program.prepare = {
      .outputs = {{"table", DType::f32, {rows}}},
      .buffers = {{BufferKind::weight, 0, 4 * rows}, {BufferKind::output, 0, 4 * rows}},
      .dispatches = {{.kernel = 0, .addresses = {{0}, {1}}, .tasks = rows, .family = "map"}}};
  program.run = {
      .inputs = {{"ids", DType::i64, {n}}},
      .outputs = {{"y", DType::f32, {n}}},
      .checks = {{1000 - n, "node 'limit' (Slice)", "{} is more than {}", {n, 1000}}},
      .buffers = {{BufferKind::input, 0, 8 * n},
                  {BufferKind::prepared, 0, 4 * rows},
                  {.bytes = 4 * n, .first_use = 0, .last_use = 1},
                  {BufferKind::output, 0, 4 * n}},
      .dispatches = {{.kernel = 1,
                      .addresses = {{0}, {1}, {2}},
                      .scalars = {rows},
                      .tasks = n,
                      .index_origins = {"node '/Gather' (Gather)"},
                      .origins = {"node '/Gather' (Gather)"},
                      .family = "map"},
                     {.kernel = 0, .addresses = {{2}, {3}}, .tasks = n, .family = "map"}}};
  Signature signature{.inputs = {{"ids", DType::i64, {{-1, "length"}}}},
                      .outputs = {{"y", DType::f32, {{}}}},
                      .producer_name = "test",
                      .metadata = {{"key", "значение"}}};
  return {.signature = signature, .programs = {{program}}};
}

}  // namespace anyshape::module
