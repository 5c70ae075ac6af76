#include "native/dots.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "tensor/crossed_dot.h"
#include "tensor/saturating_dot.h"

namespace anyshape::native {

using tensor::Scalar;
using tensor::ScalarOp;

namespace {

// pmaddubsw sums two products in a 16-bit half, and saturates. With signed bytes on the other side,
// halves are exact while the unsigned bytes that have gone into them have bounds of this sum.
constexpr int64_t most_in_halves = 32767 / (2 * 128);

int widest_lanes(const target::Target& target) { return widest_vector_bytes(target) / 4; }

int64_t largest_byte(const Scalar& word) {
  if (word->op == ScalarOp::bit_and) {
    return std::min(largest_byte(word->operands[0]), largest_byte(word->operands[1]));
  }
  if (word->op != ScalarOp::constant) return 255;
  return std::ranges::max(std::bit_cast<std::array<uint8_t, 8>>(word->bits));
}

// Whether `node` is a sum of `dot4`s whose unsigned bytes are at most `most`. They are added to
// `terms`.
bool find_terms(const Scalar& node, int64_t most, std::vector<Scalar>& terms) {
  constexpr size_t most_terms = 64;
  if (node->op == ScalarOp::add && terms.size() < most_terms) {
    return find_terms(node->operands[1], most, terms) && find_terms(node->operands[0], most, terms);
  }
  terms.push_back(node);
  return node->op == ScalarOp::dot4 && largest_byte(node->operands[0]) <= most;
}

class X86 {
 public:
  X86(const Builder& builder, int lanes) : builder_(builder), lanes_(lanes) {}

  Ir dot2(Ir halves, Ir bytes) const {
    return multiply_halves(as(DType::i16, 2, halves), widened(bytes));
  }

  Ir crossed_dot(Ir x, Ir y, Ir p, Ir q) const {
    Ir first = builder_.binary(LLVMAdd, as(DType::i16, 2, x), widened(q));
    return multiply_halves(first, builder_.binary(LLVMAdd, as(DType::i16, 2, y), widened(p)));
  }

  Ir multiply_bytes(Ir a, Ir b) const {
    const char* name = lanes_ == 4   ? "llvm.x86.ssse3.pmadd.ub.sw.128"
                       : lanes_ == 8 ? "llvm.x86.avx2.pmadd.ub.sw"
                                     : "llvm.x86.avx512.pmaddubs.w.512";
    return builder_.intrinsic(name, {}, {as(DType::i8, 4, a), as(DType::i8, 4, b)});
  }

  Ir add_halves(Ir halves) const {
    return multiply_halves(halves, as(DType::i16, 2, builder_.int32(0x00010001)));
  }

  Ir vnni_dot2(Ir sum, Ir halves, Ir bytes) const {
    Ir words =
        LLVMBuildBitCast(builder_.get(), widened(bytes), builder_.type(DType::i32, lanes_), "");
    return vnni("vpdpwssd", sum, halves, words);
  }

  Ir vnni_dot4(Ir sum, Ir unsigned_bytes, Ir signed_bytes) const {
    return vnni("vpdpbusd", sum, unsigned_bytes, signed_bytes);
  }

 private:
  Ir vnni(const char* instruction, Ir sum, Ir a, Ir b) const {
    return builder_.intrinsic(
        fmt::format("llvm.x86.avx512.{}.{}", instruction, 32 * lanes_), {},
        {builder_.splat(sum, lanes_), builder_.splat(a, lanes_), builder_.splat(b, lanes_)});
  }

  // The first two bytes of each word as its halves.
  Ir widened(Ir words) const {
    Ir pairs = LLVMBuildTrunc(builder_.get(), builder_.splat(words, lanes_),
                              builder_.type(DType::i16, lanes_), "");
    return LLVMBuildSExt(builder_.get(), as(DType::i8, 2, pairs),
                         builder_.type(DType::i16, 2 * lanes_), "");
  }

  Ir multiply_halves(Ir a, Ir b) const {
    const char* name = lanes_ == 4   ? "llvm.x86.sse2.pmadd.wd"
                       : lanes_ == 8 ? "llvm.x86.avx2.pmadd.wd"
                                     : "llvm.x86.avx512.pmaddw.d.512";
    return builder_.intrinsic(name, {}, {a, b});
  }

  Ir as(DType part, int parts, Ir words) const {
    return LLVMBuildBitCast(builder_.get(), builder_.splat(words, lanes_),
                            builder_.type(part, parts * lanes_), "");
  }

  const Builder& builder_;
  int lanes_;
};

}  // namespace

Ir emit_dot_instructions(const Builder& builder, const target::Target& target, int lanes,
                         const Scalar& node, const std::function<Ir(const Scalar&)>& emit,
                         Ir start) {
  if (node->type != DType::i32 || target.architecture != target::Architecture::x86_64 ||
      (lanes != 4 && lanes != 8 && lanes != 16) || lanes > widest_lanes(target)) {
    return nullptr;
  }
  const X86 x86(builder, lanes);
  const auto added = [&](Ir sum) {
    return start == nullptr ? sum : builder.binary(LLVMAdd, start, sum);
  };
  if (const auto words = tensor::match_crossed_dot(node)) {
    const std::array operands{emit(words->x), emit(words->y), emit(words->p), emit(words->q)};
    if (Builder::lanes_of(operands[2]) == 1) return nullptr;
    return added(x86.crossed_dot(operands[0], operands[1], operands[2], operands[3]));
  }
  if (const auto words = tensor::match_saturating_dot(node)) {
    const std::array operands{emit(words->unsigned_bytes), emit(words->signed_bytes)};
    if (Builder::lanes_of(operands[1]) == 1) return nullptr;
    return added(x86.add_halves(x86.multiply_bytes(operands[0], operands[1])));
  }
  std::vector<Scalar> terms;
  const int64_t most = target.has("avx512vnni") ? UINT8_MAX : most_in_halves;
  if (node->op != ScalarOp::dot2 && !find_terms(node, most, terms)) return nullptr;
  if (terms.empty()) terms = {node};
  // What is the same in all lanes has to stay a scalar.
  const auto is_vector = [&](const Scalar& term) {
    return std::ranges::any_of(term->operands,
                               [&](const Scalar& x) { return Builder::lanes_of(emit(x)) > 1; });
  };
  std::ranges::reverse(terms);
  if (!is_vector(terms[0])) return nullptr;

  const auto operands = [&](const Scalar& term) {
    return std::array{emit(term->operands[0]), emit(term->operands[1])};
  };
  Ir sum = start == nullptr ? builder.int32(0) : start;
  if (node->op == ScalarOp::dot2) {
    const auto [halves, bytes] = operands(node);
    return target.has("avx512vnni") ? x86.vnni_dot2(sum, halves, bytes)
                                    : added(x86.dot2(halves, bytes));
  }
  if (target.has("avx512vnni")) {
    for (const Scalar& term : terms) {
      const auto [a, b] = operands(term);
      sum = x86.vnni_dot4(sum, a, b);
    }
    return sum;
  }
  for (auto term = terms.begin(); term != terms.end();) {
    Ir halves = nullptr;
    for (int64_t room = most_in_halves;
         term != terms.end() && (room -= largest_byte((*term)->operands[0])) >= 0; ++term) {
      const auto [a, b] = operands(*term);
      Ir products = x86.multiply_bytes(a, b);
      halves = halves == nullptr ? products : builder.binary(LLVMAdd, halves, products);
    }
    sum = builder.binary(LLVMAdd, sum, x86.add_halves(halves));
  }
  return sum;
}

}  // namespace anyshape::native
