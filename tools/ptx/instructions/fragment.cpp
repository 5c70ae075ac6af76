#include "ptx/instructions/fragment.h"

#include "ptx/warp.h"

namespace anyshape::ptx {
namespace {

Fragment unplaced(Decoder& decoder, Role role, Shape shape, Type type,
                  std::vector<Register> registers) {
  if (type.bits > 32 || type.bits < 4 || type.count != 1) {
    decoder.refuse("the type is not supported");
  }
  return {type, role == Role::b ? shape.k : shape.m, role == Role::a ? shape.k : shape.n,
          std::move(registers)};
}

}  // namespace

void Fragment::read(const Warp& warp, double* matrix) const {
  const uint16_t* place = places.data();
  for (int lane = 0; lane < warp_lanes; ++lane) {
    for (const Register from : registers) {
      const uint64_t word = warp.get(from, lane);
      for (int at = 0; at < 32; at += type.bits) matrix[*place++] = value_of(type, word >> at);
    }
  }
}

void Fragment::write(Warp& warp, const double* matrix) const {
  const uint16_t* place = places.data();
  for (int lane = 0; lane < warp_lanes; ++lane) {
    for (const Register to : registers) {
      uint64_t word = 0;
      for (int at = 0; at < 32; at += type.bits) {
        const double value = matrix[*place++];
        word |= (type.is_float() ? float_bits(type, value) : static_cast<int64_t>(value)) << at;
      }
      warp.set(to, lane, word);
    }
  }
}

// A group is four consecutive lanes. It holds one row of each 8-row tile of A and of the
// accumulator, and one column of B. Along K, its lanes have one register's elements each.
Fragment mma_fragment(Decoder& decoder, Role role, Shape shape, Type type,
                      std::vector<Register> registers) {
  Fragment fragment = unplaced(decoder, role, shape, type, std::move(registers));
  if (fragment.per_lane() * warp_lanes != fragment.rows * fragment.columns) {
    decoder.refuse("a fragment has the wrong number of registers");
  }
  const int run = role == Role::accumulator ? 2 : fragment.per_register();
  const int row_tiles = role == Role::b ? 1 : shape.m / 8;
  for (int lane = 0; lane < warp_lanes; ++lane) {
    for (int i = 0; i < fragment.per_lane(); ++i) {
      const int tile = i / run;
      const int across = lane / 4 + 8 * (tile % row_tiles);
      const int along = (tile / row_tiles * 4 + lane % 4) * run + i % run;
      fragment.places.push_back(role == Role::b ? along * fragment.columns + across
                                                : across * fragment.columns + along);
    }
  }
  return fragment;
}

Fragment wmma_fragment(Decoder& decoder, Role role, Shape shape, Type type,
                       std::vector<Register> registers) {
  Fragment fragment = unplaced(decoder, role, shape, type, std::move(registers));
  const int elements = fragment.rows * fragment.columns;
  if (fragment.per_lane() * warp_lanes < elements) {
    decoder.refuse("a fragment has too few registers");
  }
  for (int i = 0; i < fragment.per_lane() * warp_lanes; ++i)
    fragment.places.push_back(i % elements);
  return fragment;
}

}  // namespace anyshape::ptx
