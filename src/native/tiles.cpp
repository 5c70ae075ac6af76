#include "native/tiles.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <vector>

#include "base/error.h"
#include "tensor/tile.h"

namespace anyshape::native {
namespace {

/// What an emitter works on: one application of its operation, or up to `chain` of them.
struct Tile {
  const Builder& builder;
  int lanes;
  std::span<const tensor::Scalar> operands;
  const std::function<Ir(const tensor::Scalar&)>& emit;

  /// `Count` operands from number `first` on, as vectors of words.
  template <size_t Count>
  std::array<Ir, Count> words(size_t first = 0) const {
    std::array<Ir, Count> result{};
    for (size_t i = 0; i < Count; ++i) result.at(i) = emit(operands[first + i]);
    return result;
  }
  Ir vector(Ir value) const { return builder.splat(value, lanes); }
  /// The same bits as elements of `type`.
  Ir as(DType type, Ir value) const {
    return LLVMBuildBitCast(builder.get(), vector(value),
                            builder.type(type, lanes * 4 / size_of(type)), "");
  }
  Ir add(Ir a, Ir b) const { return builder.binary(LLVMAdd, a, b); }
};

// The first two bytes of each word, as a vector of i16.
Ir widen_bytes(const Tile& tile, Ir words) {
  const Builder& builder = tile.builder;
  Ir pairs =
      LLVMBuildTrunc(builder.get(), tile.vector(words), builder.type(DType::i16, tile.lanes), "");
  Ir bytes = LLVMBuildBitCast(builder.get(), pairs, builder.type(DType::i8, 2 * tile.lanes), "");
  return LLVMBuildSExt(builder.get(), bytes, builder.type(DType::i16, 2 * tile.lanes), "");
}

Ir call_pmaddwd(const Tile& tile, Ir a, Ir b) {
  const char* name = tile.lanes == 4   ? "llvm.x86.sse2.pmadd.wd"
                     : tile.lanes == 8 ? "llvm.x86.avx2.pmadd.wd"
                                       : "llvm.x86.avx512.pmaddw.d.512";
  return tile.builder.intrinsic(name, {}, {a, b});
}

Ir call_pmaddubsw(const Tile& tile, Ir a, Ir b) {
  const char* name = tile.lanes == 4   ? "llvm.x86.ssse3.pmadd.ub.sw.128"
                     : tile.lanes == 8 ? "llvm.x86.avx2.pmadd.ub.sw"
                                       : "llvm.x86.avx512.pmaddubs.w.512";
  return tile.builder.intrinsic(name, {}, {tile.as(DType::i8, a), tile.as(DType::i8, b)});
}

Ir call_vnni(const Tile& tile, const char* instruction, Ir sum, Ir a, Ir b) {
  return tile.builder.intrinsic(fmt::format("llvm.x86.avx512.{}.{}", instruction, 32 * tile.lanes),
                                {}, {tile.vector(sum), tile.vector(a), tile.vector(b)});
}

Ir emit_pmaddwd(const Tile& tile, Ir sum) {
  const auto [a, b] = tile.words<2>();
  Ir weights = widen_bytes(tile, b);
  return tile.add(sum, call_pmaddwd(tile, tile.as(DType::i16, a), weights));
}

Ir emit_pmaddwd_wide(const Tile& tile, Ir sum) {
  const auto [a, b] = tile.words<2>();
  Ir first = tile.as(DType::i16, a);
  return tile.add(sum, call_pmaddwd(tile, first, tile.as(DType::i16, b)));
}

Ir emit_pmaddwd_crossed(const Tile& tile, Ir sum) {
  const auto [a0, a1, b0, b1] = tile.words<4>();
  const auto inner_sum = [&](Ir a, Ir b) {
    Ir weights = widen_bytes(tile, b);
    return tile.add(tile.as(DType::i16, a), weights);
  };
  Ir first = inner_sum(a0, b1);
  return tile.add(sum, call_pmaddwd(tile, first, inner_sum(a1, b0)));
}

// Sums a chain in 16 bits, and widens once at its end.
Ir emit_pmaddubsw(const Tile& tile, Ir sum) {
  Ir pairs = nullptr;
  for (size_t first = 0; first < tile.operands.size(); first += 2) {
    const auto [a, b] = tile.words<2>(first);
    Ir products = call_pmaddubsw(tile, a, b);
    pairs = pairs == nullptr ? products : tile.add(pairs, products);
  }
  Ir ones = tile.as(DType::i16, tile.builder.int32(0x00010001));
  return tile.add(sum, call_pmaddwd(tile, pairs, ones));
}

Ir emit_vpdpbusd(const Tile& tile, Ir sum) {
  const auto [a, b] = tile.words<2>();
  return call_vnni(tile, "vpdpbusd", sum, a, b);
}

Ir emit_vpdpwssd(const Tile& tile, Ir sum) {
  const auto [a, b] = tile.words<2>();
  Ir weights = LLVMBuildBitCast(tile.builder.get(), widen_bytes(tile, b),
                                tile.builder.type(DType::i32, tile.lanes), "");
  return call_vnni(tile, "vpdpwssd", sum, a, weights);
}

Ir emit_vpdpwssd_wide(const Tile& tile, Ir sum) {
  const auto [a, b] = tile.words<2>();
  return call_vnni(tile, "vpdpwssd", sum, a, b);
}

Ir emit_sdot(const Tile& tile, Ir sum) {
  const auto [a, b] = tile.words<2>();
  const Builder& builder = tile.builder;
  return builder.intrinsic("llvm.aarch64.neon.sdot",
                           {builder.type(DType::i32, 4), builder.type(DType::i8, 16)},
                           {tile.vector(sum), tile.as(DType::i8, a), tile.as(DType::i8, b)});
}

Ir as_bfloat16(const Tile& tile, Ir words) {
  LLVMTypeRef type =
      Builder::widened(LLVMBFloatTypeInContext(tile.builder.context()), 2 * tile.lanes);
  return LLVMBuildBitCast(tile.builder.get(), tile.vector(words), type, "");
}

Ir emit_bfdot(const Tile& tile, Ir sum) {
  const auto [a, b] = tile.words<2>();
  Ir first = as_bfloat16(tile, a);
  return tile.builder.intrinsic("llvm.aarch64.neon.bfdot",
                                {tile.builder.type(DType::f32, 4), LLVMTypeOf(first)},
                                {tile.vector(sum), first, as_bfloat16(tile, b)});
}

Ir emit_vdpbf16ps(const Tile& tile, Ir sum) {
  const auto [a, b] = tile.words<2>();
  return tile.builder.intrinsic(fmt::format("llvm.x86.avx512bf16.dpbf16ps.{}", 32 * tile.lanes), {},
                                {tile.vector(sum), as_bfloat16(tile, a), as_bfloat16(tile, b)});
}

struct Emitter {
  std::string_view operation;
  Ir (*emit)(const Tile& tile, Ir sum);
};

constexpr auto emitters = std::to_array<Emitter>({
    {"vpdpbusd", emit_vpdpbusd},
    {"vpdpwssd", emit_vpdpwssd},
    {"vpdpbusd_vex", emit_vpdpbusd},  // LLVM encodes it by the target's features.
    {"sdot", emit_sdot},
    {"bfdot", emit_bfdot},
    {"vdpbf16ps", emit_vdpbf16ps},
    {"pmaddubsw_nibbles", emit_pmaddubsw},
    {"pmaddubsw", emit_pmaddubsw},
    {"pmaddwd_crossed", emit_pmaddwd_crossed},
    {"pmaddwd", emit_pmaddwd},
    {"vpdpwssd_wide", emit_vpdpwssd_wide},
    {"vpdpwssd_wide_vex", emit_vpdpwssd_wide},
    {"pmaddwd_wide", emit_pmaddwd_wide},
});

// `count` lanes from number `first` on, of `low` and then `high` side by side.
Ir take_lanes(const Builder& builder, Ir low, Ir high, int first, int count) {
  std::vector<Ir> mask(count);
  for (int lane = 0; lane < count; ++lane) mask[lane] = builder.int32(first + lane);
  return LLVMBuildShuffleVector(builder.get(), low, high, LLVMConstVector(mask.data(), count), "");
}

// Halves `tile` until it has at most `most_lanes`. A row reduction has such wide vectors, so as to
// keep several registers of partial sums.
Ir emit_in_pieces(const Emitter& emitter, const Tile& tile, int most_lanes, Ir sum) {
  if (tile.lanes <= most_lanes) return emitter.emit(tile, sum);
  const int lanes = tile.lanes / 2;
  const auto emit_half = [&](int first) {
    const auto half_of = [&](Ir value) {
      return Builder::lanes_of(value) == 1 ? value
                                           : take_lanes(tile.builder, value, value, first, lanes);
    };
    const std::function<Ir(const tensor::Scalar&)> emit = [&](const tensor::Scalar& operand) {
      return half_of(tile.emit(operand));
    };
    return emit_in_pieces(emitter, {tile.builder, lanes, tile.operands, emit}, most_lanes,
                          half_of(sum));
  };
  Ir low = emit_half(0);
  return take_lanes(tile.builder, low, emit_half(lanes), 0, tile.lanes);
}

}  // namespace

Ir emit_tile(const Builder& builder, const target::Target& target, int lanes,
             const tensor::ScalarNode& node, const std::function<Ir(const tensor::Scalar&)>& emit,
             Ir sum) {
  const target::TileOperation& operation = tensor::tile_operation_of(node);
  if (!is_available(operation, target) || !std::has_single_bit(static_cast<unsigned>(lanes)) ||
      lanes < operation.n) {
    return nullptr;
  }
  std::span<const tensor::Scalar> rest = node.operands;
  const size_t each = size_t{2} * operation.words;
  const auto is_vector = [&](const tensor::Scalar& x) { return Builder::lanes_of(emit(x)) > 1; };
  if (std::ranges::none_of(rest.first(each), is_vector)) return nullptr;

  const auto* emitter = std::ranges::find(emitters, operation.name, &Emitter::operation);
  if (emitter == emitters.end()) {
    internal_error("tile operation '{}' has no emitter", operation.name);
  }
  const int most_lanes = widest_vector_bytes(target) / size_of(node.type);
  while (!rest.empty()) {
    const size_t count = std::min(rest.size(), each * operation.chain);
    sum = emit_in_pieces(*emitter, {builder, lanes, rest.first(count), emit}, most_lanes, sum);
    rest = rest.subspan(count);
  }
  return sum;
}

}  // namespace anyshape::native
