#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/dtype.h"
#include "base/memory_space.h"
#include "sym/expr.h"

namespace anyshape::module {

/// The symbol that a run binds to its number of threads, so that task sizes can follow it.
inline constexpr std::string_view threads_symbol = "threads";

/// An input or output of a Plan. An input's extent is a constant or a symbol: the first
/// occurrence binds a symbol, and later ones must agree.
struct Port {
  std::string name;
  DType type = DType::f32;
  std::vector<sym::Expr> shape;
};

/// A condition on the input sizes. Checks run in order before anything else is evaluated, since
/// later checks and all other expressions are simplified on the assumption that they hold.
struct Check {
  sym::Expr condition;  ///< Holds when ≥ 0.
  std::string origin;   ///< As "node '/Add' (Add)".
  std::string message;  ///< Each "{}" stands for the next of `values`.
  std::vector<sym::Expr> values;
};

enum class BufferKind {
  input,
  output,
  weight,    ///< A constant as the model stores it.
  prepared,  ///< An output of the prepare Plan.
  arena,
};

struct Buffer {
  BufferKind kind = BufferKind::arena;
  /// Into the Plan's inputs or outputs, the Program's weights, or the prepare Plan's outputs.
  int index = 0;
  sym::Expr bytes;
  MemorySpace space = MemorySpace::host;
  /// An arena buffer holds a value from the first to the last of these dispatches, inclusive.
  int first_use = 0;
  int last_use = 0;
};

struct Address {
  int buffer = 0;
  sym::Expr byte_offset;
};

struct Dispatch {
  int kernel = 0;  ///< Into the Program's kernels.
  std::vector<Address> addresses;
  std::vector<sym::Expr> scalars;
  /// Tasks are independent, and neighbours touch neighbouring data. There may be none.
  sym::Expr tasks;
  sym::Expr scratch_bytes;  ///< For each thread.
  /// Who is to blame for a bad index, by the site that the kernel reports.
  std::vector<std::string> index_origins;

  // What `inspect` and `bench` report; the thread pool also judges by it what is worth sharing.
  std::vector<std::string> origins;
  std::string family;
  bool is_copy = false;
  sym::Expr operations;
  sym::Expr bytes_read;
  sym::Expr bytes_written;
};

/// The host program: what to check, allocate and launch, for any size of the inputs.
struct Plan {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Check> checks;
  std::vector<Buffer> buffers;
  std::vector<Dispatch> dispatches;
};

}  // namespace anyshape::module
