// The matrix instructions: `mma`, `wmma`, `ldmatrix` and `stmatrix`. Products are summed as doubles
// and rounded once, which is at least as close as PTX promises. A memory access counts as made by
// the lane that holds the element.

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "ptx/instructions/families.h"
#include "ptx/instructions/fragment.h"
#include "ptx/warp.h"

namespace anyshape::ptx {
namespace {

void emit_aligned(Decoder& d, std::function<void(Warp&, Mask)> action) {
  d.require("sync");
  d.require("aligned");
  d.emit_action(std::move(action), Instruction::Kind::aligned);
}

Shape take_shape(Decoder& d, std::initializer_list<std::string_view> choices) {
  const std::string name(d.require_any(choices));
  Shape shape;
  std::sscanf(name.c_str(), "m%dn%dk%d", &shape.m, &shape.n, &shape.k);
  return shape;
}

/// `types` are those of D, A, B and C.
void emit_product(Decoder& d, Shape shape, const std::array<Type, 4>& types,
                  decltype(mma_fragment) make) {
  const Fragment result = make(d, Role::accumulator, shape, types[0], d.results(4));
  const Fragment left = make(d, Role::a, shape, types[1], d.sources(4));
  const Fragment right = make(d, Role::b, shape, types[2], d.sources(4));
  const Fragment addend = make(d, Role::accumulator, shape, types[3], d.sources(4));
  const bool saturates = types[0].is_integer() && d.take("satfinite");
  emit_aligned(d, [=](Warp& warp, Mask) {
    std::array<double, Fragment::most_elements> a;
    std::array<double, Fragment::most_elements> b;
    std::array<double, Fragment::most_elements> c;
    left.read(warp, a.data());
    right.read(warp, b.data());
    addend.read(warp, c.data());
    for (int i = 0; i < shape.m; ++i) {
      for (int j = 0; j < shape.n; ++j) {
        double& sum = c[i * shape.n + j];
        for (int k = 0; k < shape.k; ++k) sum += a[i * shape.k + k] * b[k * shape.n + j];
        if (saturates) sum = std::clamp<double>(sum, INT32_MIN, INT32_MAX);
      }
    }
    result.write(warp, c.data());
  });
}

void mma(Decoder& d) {
  const Shape shape = take_shape(
      d, {"m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32", "m16n8k64", "m8n8k16", "m8n8k32"});
  if (d.require_any({"row", "col"}) != "row" || !d.take("col")) d.refuse("it must be .row.col");
  emit_product(d, shape, {d.type(), d.type(), d.type(), d.type()}, mma_fragment);
}

// The layouts were applied when the fragments were loaded. With float16 operands, the instruction
// names only the types of D and C.
void wmma_product(Decoder& d, Shape shape) {
  for (int i = 0; i < 2; ++i) d.require_any({"row", "col"});
  const Type first = d.type();
  const Type second = d.type();
  const std::optional<Type> third = d.take_type();
  if (!third) return emit_product(d, shape, {first, f16, f16, second}, wmma_fragment);
  emit_product(d, shape, {first, second, *third, d.type()}, wmma_fragment);
}

void wmma_access(Decoder& d, Shape shape, bool is_store) {
  const std::string_view name = is_store ? d.require_any({"d"}) : d.require_any({"a", "b", "c"});
  const Role role = name == "a" ? Role::a : name == "b" ? Role::b : Role::accumulator;
  const bool is_row_major = d.require_any({"row", "col"}) == "row";
  const Space space = d.space();
  const Type type = d.type();
  if (type.bits < 8) d.refuse("the type is not supported");
  const int size = type.bytes();
  std::vector<Register> registers = is_store ? std::vector<Register>() : d.results(4);
  const Address address = d.address();
  const Fragment fragment =
      wmma_fragment(d, role, shape, type, is_store ? d.sources(4) : std::move(registers));
  const Register stride =
      d.has_operand() ? d.source(4) : d.constant(is_row_major ? fragment.columns : fragment.rows);
  if (is_store) d.note_store(space, size);

  emit_aligned(d, [=](Warp& warp, Mask) {
    const uint64_t start = warp.get(address, 0);
    const uint64_t pitch = warp.get(stride, 0) * size;
    const uint64_t alignment = 4 * fragment.registers.size();
    if (start % alignment != 0 || pitch % std::min<uint64_t>(alignment, 16) != 0) {
      throw Fault{warp.site(0), fmt::format("misaligned matrix at {:#x} with a stride of {} bytes",
                                            start, pitch)};
    }
    const uint16_t* place = fragment.places.data();
    for (int lane = 0; lane < warp_lanes; ++lane) {
      const Site site = warp.site(lane);
      if (warp.get(address, lane) != start || warp.get(stride, lane) * size != pitch) {
        throw Fault{site, "the lanes differ in the matrix's address or stride"};
      }
      for (const Register each : fragment.registers) {
        uint64_t word = is_store ? warp.get(each, lane) : 0;
        for (int bit = 0; bit < 32; bit += type.bits, ++place) {
          const uint64_t row = *place / fragment.columns;
          const uint64_t column = *place % fragment.columns;
          const uint64_t at =
              start + (is_row_major ? row * pitch + column * size : column * pitch + row * size);
          if (is_store) {
            const uint64_t element = word >> bit;
            warp.memory().write(space, at, size, site, Access::write, &element);
          } else {
            word |= load_bits(warp.memory().read(space, at, size, site), size) << bit;
          }
        }
        if (!is_store) warp.set(each, lane, word);
      }
    }
  });
}

void wmma(Decoder& d) {
  const std::string_view action = d.require_any({"load", "store", "mma"});
  const Shape shape = take_shape(d, {"m16n16k16", "m8n32k16", "m32n8k16", "m16n16k8"});
  return action == "mma" ? wmma_product(d, shape) : wmma_access(d, shape, action == "store");
}

// The 32 banks of shared memory hold eight rows of 16 bytes side by side. A block takes one pass
// for each distinct row in the busiest of those eight places.
void count_block(Counts& counts, std::span<const uint64_t> rows) {
  std::array<uint64_t, 8> passes{};
  for (auto row = rows.begin(); row != rows.end(); ++row) {
    if (std::find(rows.begin(), row, *row) == row) ++passes[*row / 16 % 8];
  }
  ++counts.matrix_blocks;
  counts.matrix_bank_conflicts += std::ranges::max(passes) - 1;
}

// Lanes 8i to 8i + 7 give the addresses of the rows of matrix i, which has 8 × 8 elements of 16
// bits. Register i of a lane has elements 2 (lane % 4) and the next of row lane / 4, or with
// `.trans` of that column.
template <bool is_store>
void move_matrices(Decoder& d) {
  d.require("m8n8");
  d.require("b16");
  const size_t count = d.require_any({"x1", "x2", "x4"})[1] - '0';
  const bool transposes = d.take("trans");
  const bool is_generic = d.take_any({"shared", "shared::cta"}).empty();
  std::vector<Register> registers = is_store ? std::vector<Register>() : d.results(4);
  const Address address = d.address();
  if (is_store) registers = d.sources(4);
  if (registers.size() != count) d.refuse("its vector has another length");
  const int size = transposes ? 2 : 4;
  if (is_store) d.note_store(Space::shared, size);

  emit_aligned(d, [=](Warp& warp, Mask) {
    std::array<uint64_t, warp_lanes> rows{};
    for (size_t lane = 0; lane < 8 * count; ++lane) {
      rows[lane] = warp.get(address, lane) - (is_generic ? window_of(Space::shared) : 0);
      if (rows[lane] % 16 != 0) {
        throw Fault{warp.site(lane),
                    fmt::format("misaligned matrix row at shared address {:#x}", rows[lane])};
      }
    }
    for (size_t i = 0; i < count; ++i) {
      count_block(warp.memory().counts(), std::span(rows).subspan(8 * i, 8));
      for (int lane = 0; lane < warp_lanes; ++lane) {
        const Site site = warp.site(lane);
        uint64_t word = is_store ? warp.get(registers[i], lane) : 0;
        for (int half = 0; half < 4 / size; ++half) {
          const int along = 2 * (lane % 4) + half;
          const uint64_t at = transposes ? rows[8 * i + along] + 2 * (lane / 4)
                                         : rows[8 * i + lane / 4] + 2 * along;
          if (is_store) {
            const uint64_t part = word >> 16 * half;
            warp.memory().write(Space::shared, at, size, site, Access::write, &part);
          } else {
            word |= load_bits(warp.memory().read(Space::shared, at, size, site), size) << 16 * half;
          }
        }
        if (!is_store) warp.set(registers[i], lane, word);
      }
    }
  });
}

}  // namespace

Opcodes matrix_opcodes() {
  return {{"mma", mma},
          {"wmma", wmma},
          {"ldmatrix", move_matrices<false>},
          {"stmatrix", move_matrices<true>}};
}

}  // namespace anyshape::ptx
