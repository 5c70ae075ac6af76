#pragma once

// The syntax of PTX. Nothing here knows what an instruction means.

#include <array>
#include <map>
#include <string_view>
#include <vector>

#include "ptx/type.h"

namespace anyshape::ptx {

enum class Space { generic, global, shared, local, parameter };

struct Operand {
  enum Kind {
    name,     ///< `%r1`, `!%p1`, `label` or `variable+4`
    integer,  ///< In `value`.
    float32,  ///< `value` has its bits.
    float64,  ///< The same.
    vector,   ///< `{%r1, %r2}`
    pair,     ///< `%r1|%p1`
    address,  ///< `[items[0] + value]`
  };

  Kind kind = name;
  std::string_view text;
  bool is_negated = false;
  uint64_t value = 0;
  std::vector<Operand> items;
};

struct Statement {
  uint32_t line = 0;
  size_t scope = 0;
  std::optional<Operand> guard;
  std::string_view opcode;  ///< With all its modifiers.
  std::vector<Operand> operands;
};

struct Variable {
  std::string_view name;
  Space space = Space::global;  ///< `.const` counts as global.
  Type type;
  uint64_t alignment = 1;
  uint64_t bytes = 0;  ///< 0 for an array with no length, which the launch sizes.
  std::vector<uint64_t> initial_values;
};

/// A pair of braces.
struct Scope {
  struct Registers {
    Type type;
    uint64_t count = 0;  ///< The N of `%r<N>`, or 0 for a single register.
  };

  size_t parent = 0;  ///< Scope 0 is the body, which has none.
  std::map<std::string_view, Registers> registers;
  std::map<std::string_view, size_t> labels;  ///< The index of the statement that follows.
};

struct Entry {
  std::string_view name;
  std::optional<std::array<uint32_t, 3>> required_threads;
  std::vector<Variable> variables;  ///< The parameters come first.
  std::vector<Scope> scopes;
  std::vector<Statement> statements;
};

struct Source {
  std::vector<Variable> variables;
  std::vector<Entry> entries;
};

/// The result refers to `text`. What cannot be read is an `unsupported` error with its line.
Source parse(std::string_view text);

}  // namespace anyshape::ptx
