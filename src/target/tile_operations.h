#pragma once

// The instructions that multiply two blocks and add the product to a third. `select` picks one for
// a contraction and packs the operands as its row says, and `Schedule::tensorize` makes the
// contraction's inner loops its micro-kernel.

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

#include "base/dtype.h"
#include "target/target.h"

namespace anyshape::target {

struct TileOperand {
  DType type = DType::f32;
  /// The values that an integer may have, which may be fewer than its type holds.
  int64_t least = 0;
  int64_t most = 0;
};

/// How the operands reach the instruction, and so who runs it.
enum class Packing {
  /// A thread's vectors, with an element in each lane. The IR keeps the plain product.
  elements,
  /// A thread's vectors, with K values side by side in the i32 words of each lane, the first
  /// lowest. The IR has a `tile` node (tensor/tile.h).
  words,
  /// A subgroup's fragments, from workgroup memory. The IR keeps the product of widened floats, or
  /// the `tile` node of a row on words that has the same operands.
  fragments,
};

/// What `select` has to do for the result to be the sum of the products.
enum class Caveat {
  none,
  /// The sum of each pair of neighbouring products saturates at 16 bits, so the weights have to be
  /// such that it cannot.
  saturates_pairs,
  /// Winograd's inner product, (a₀ + b₁)·(a₁ + b₀), trades half of the multiplications for
  /// additions. The terms a₀·a₁ and b₀·b₁ have to be taken off.
  adds_cross_terms,
};

struct TileOperation {
  /// Names it in the IR's text and in the table of emitters.
  std::string_view name;
  /// Empty if every target has it.
  std::string_view feature;
  TileOperand a;
  TileOperand b;
  DType accumulator = DType::i32;
  /// M × N × K. A thread's N is that of 16 bytes, and grows with the vector. All are 0 where the
  /// shape is that of `matrix_shape`, but for the K of a word.
  int m = 1;
  int n = 4;
  int k = 1;
  Packing packing = Packing::words;
  Caveat caveat = Caveat::none;
  /// The words that each operand's K values take.
  int words = 1;
  /// What it costs, in multiples of an instruction that only multiplies and accumulates.
  int cost = 1;
  /// The vector registers that it needs beside its operands and its accumulator.
  int temporaries = 0;
  /// The most applications in a row that the emitter takes at once.
  int chain = 1;
  /// What one accumulator gains, in the text of tensor/text/scalar_text.h. a[k] and b[k] are the
  /// operands' elements at a K index; those that are packed in words come widened to the
  /// accumulator's type.
  std::string_view reference;
};

/// Whether the operands lie side by side in words.
bool takes_words(const TileOperation& operation);
/// The matrices of a row on fragments that `target` has. The depth counts words, if it takes those.
MatrixShape matrix_shape(const TileOperation& operation, const Target& target);

/// Of several that fit the same operands, the fastest comes first.
std::span<const TileOperation> tile_operations();

bool is_available(const TileOperation& operation, const Target& target);
/// The first that `target` has and that `fits`; or null.
const TileOperation* find_tile_operation(const Target& target,
                                         const std::function<bool(const TileOperation&)>& fits);
/// The first that multiplies two elements of `type`, not in words; or null. Every target has one
/// for f32, f64, i32 and i64.
const TileOperation* find_tile_operation(const Target& target, DType type);

}  // namespace anyshape::target
