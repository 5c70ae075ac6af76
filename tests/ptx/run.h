#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "ptx/launch.h"

namespace anyshape::ptx {

using Words = std::vector<uint32_t>;

struct Grid {
  uint32_t threads = 1;
  uint32_t blocks = 1;
};

/// Runs `body`, which begins on line 1 of the kernel `k`, and returns what each thread of the last
/// block leaves in %r0. The body finds these:
///
///   %t, %b    its thread's and its block's index
///   %g, %own  the address of 1,024 bytes of global memory, of which word i is i, and of word %t
///   %s        the address of word %t of `tile`, which is 1,024 bytes of shared memory
inline Words run(const std::string& body, Grid grid = {}) {
  Module module(
      ".visible .entry k(.param .u64 data, .param .u64 results) {"
      ".reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %r<16>, %t, %b, %s;"
      ".reg .b64 %d<4>, %g, %own; .shared .align 16 .b8 tile[1024];"
      "mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; mov.u32 %r0, 0; mad.lo.u32 %s, %t, 4, tile;"
      "ld.param.u64 %g, [data]; mad.wide.u32 %own, %t, 4, %g;" +
      body +
      "\nmov.u32 %r1, %nctaid.x; add.u32 %b, %b, 1; setp.eq.u32 %p0, %b, %r1;"
      "ld.param.u64 %g, [results]; mad.wide.u32 %g, %t, 4, %g; @%p0 st.global.u32 [%g], %r0; }");
  alignas(256) std::array<uint32_t, 256> data;
  for (uint32_t i = 0; i < data.size(); ++i) data[i] = i;
  Words results(grid.threads);
  Allocations allocations;
  const std::array addresses{allocations.add(std::as_writable_bytes(std::span(data))),
                             allocations.add(std::as_writable_bytes(std::span(results)))};
  launch(module, *module.find_kernel("k"),
         {{grid.blocks, 1, 1}, {grid.threads, 1, 1}, 0, std::as_bytes(std::span(addresses))},
         allocations);
  return results;
}

/// The message of the error that running `body` gives, or an empty string.
inline std::string report(const std::string& body, Grid grid = {}) {
  try {
    run(body, grid);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

template <typename Function>
Words for_threads(uint32_t count, const Function& function) {
  Words words;
  for (uint32_t thread = 0; thread < count; ++thread) words.push_back(function(thread));
  return words;
}

}  // namespace anyshape::ptx
