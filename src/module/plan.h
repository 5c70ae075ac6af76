#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/dtype.h"
#include "base/memory_space.h"
#include "module/check.h"
#include "sym/expr.h"

namespace anyshape::module {

/// An input or output of a Plan. An input's extent is a constant or a symbol: the first
/// occurrence binds a symbol, and later ones must agree.
struct Port {
  std::string name;
  DType type = DType::f32;
  std::vector<sym::Expr> shape;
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
  /// The dispatch touches no byte of the buffer outside [`first_byte`, `end_byte`) through it.
  sym::Expr first_byte;
  sym::Expr end_byte;
  bool is_written = false;  ///< It may then be read as well.
};

struct Dispatch {
  int kernel = 0;  ///< Into the Program's kernels.
  std::vector<Address> addresses;
  std::vector<sym::Expr> scalars;
  /// Tasks are independent, and neighbours touch neighbouring data. There may be none.
  sym::Expr tasks;
  sym::Expr scratch_bytes;  ///< For each thread of a CPU; the workgroup memory of a GPU's task.
  sym::Expr turns;          ///< A bound on the turns of all loops of one GPU thread together.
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
