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
  arena,     ///< Used by the dispatches of one segment alone.
  pooled,    ///< Gets its memory from steps, and may pass it on.
};

struct Buffer {
  BufferKind kind = BufferKind::arena;
  /// Into the Plan's inputs or outputs, the Program's weights, or the prepare Plan's outputs.
  int index = 0;
  sym::Expr bytes;  ///< A pooled buffer has what its steps give it instead.
  MemorySpace space = MemorySpace::host;
  /// An arena buffer's live range, as dispatch numbers, inclusive.
  int first_use = 0;
  int last_use = 0;
};

struct Address {
  int buffer = 0;
  sym::Expr byte_offset;
  /// No byte of the buffer outside [`first_byte`, `end_byte`) is touched through it.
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
  sym::Expr scratch_bytes;  ///< A CPU thread's scratch, or a GPU task's workgroup memory.
  sym::Expr iterations;     ///< A bound on the iterations of all loops of one GPU thread together.
  /// The origin to name for an out-of-bounds index, by the site that the kernel reports.
  std::vector<std::string> index_origins;

  // What `inspect` and `bench` report. The CPU device also uses the cost estimates to decide what
  // is worth running in parallel.
  std::vector<std::string> origins;
  std::string family;
  bool is_copy = false;
  std::string copy_reason;
  sym::Expr operations;
  sym::Expr bytes_read;
  sym::Expr bytes_written;
};

enum class StepKind {
  run,       ///< The dispatches from `first` up to `end`: a segment, which has the arena to itself.
  allocate,  ///< The buffer of `to[0]`, pooled or an output, gets `values[0]` bytes.
  grow,      ///< The buffer of `to[0]` gets `values[0]` bytes, and keeps its first `values[1]`.
  release,   ///< The buffer of `from[0]` gives up its memory, if it has any.
  move,      ///< All at once, the buffers of `to` take the memory of those of `from`.
  transfer,  ///< Copies `values[0]` bytes from `from[0]` to `to[0]`, in any memory spaces.
  read,      ///< `symbols` take the values of the i64s at `from[0]`, in host memory.
  assign,    ///< All at once, `symbols` take `values`.
  check,     ///< Fails the run unless `check` holds.
  branch,    ///< `blocks[0]` if `values[0]` ≥ 0, and else `blocks[1]`.
  /// `blocks[0]` at most `values[0]` times, with `symbols[0]` counting from 0. It stops after an
  /// iteration that leaves `values[1]` < 0. The iterations carry the buffers of `to` in place.
  loop,
  /// Fills `to[0]` from `from`, all in host memory. `values` are a HostRoutine and its arguments.
  host_call,
};

struct Step {
  StepKind kind = StepKind::run;
  int first = 0;
  int end = 0;
  std::vector<Address> to;
  std::vector<Address> from;
  std::vector<sym::Expr> symbols;
  std::vector<sym::Expr> values;
  Check check;  ///< Its origin is the step's, of whatever kind.
  std::vector<std::vector<Step>> blocks;
};

/// KV caches: outputs that each consist of an input (the past) with more appended along `axis`.
///
/// A run sets two symbols. With `in_place` = 1, each input must already lie at the start of its
/// output's buffer, and is not copied. Both then have the strides of a row-major tensor whose
/// `axis` has `spare` more elements than the output's. Otherwise both symbols are 0, and all is
/// row-major.
struct Growth {
  int axis = 0;
  sym::Expr length;  ///< Of the outputs on `axis`. The inputs' sizes decide it.
  sym::Expr in_place;
  sym::Expr spare;
  std::vector<int> inputs;
  std::vector<int> outputs;  ///< One for each of `inputs`.
};

/// The host program: what to check, allocate and launch, for any size of the inputs.
struct Plan {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Check> checks;
  std::vector<Buffer> buffers;
  std::vector<Dispatch> dispatches;
  /// None if the Plan is flat: then all dispatches run, in order, as one segment, and the inputs
  /// decide every size.
  std::vector<Step> steps;
  std::vector<Growth> growths;
};

}  // namespace anyshape::module
