#pragma once

#include <string>
#include <vector>

#include "schedule/schedule.h"
#include "sym/lexer.h"

namespace anyshape::language {

enum class Primitive {
  // These change the set of stages, and so come first in a schedule.
  inline_,
  cache_read,
  cache_write,

  split,
  merge,
  reorder,
  bind,
  unroll,
  vectorize,
  rfactor,
  compute_at,
  compute_with,
  compute_whole,
  store_in,
  pad_rows,
  pipeline,
};

enum class Workers { tasks, workgroups, threads };

struct LoopName {
  sym::Token token;
  std::string stage;
  std::string loop;
};

/// One line of a schedule, with its names not yet looked up.
struct Directive {
  Primitive primitive = Primitive::split;
  sym::Token token;
  std::vector<sym::Token> tensors;
  std::vector<LoopName> loops;
  std::vector<sym::Token> new_names;
  int64_t factor = 0;
  int64_t depth = 0;
  schedule::Tail tail = schedule::Tail::guard;
  Workers workers = Workers::tasks;
  MemorySpace space = MemorySpace::private_;
};

struct Directives {
  sym::Token heading;
  std::vector<Directive> list;
};

MemorySpace parse_space(sym::Lexer& lexer);

/// Reads the lines of a schedule, from its opening brace to its closing one.
std::vector<Directive> parse_directives(sym::Lexer& lexer, bool is_for_gpu);

}  // namespace anyshape::language
