// Loads, stores and atomics.

#include "ptx/instructions/families.h"
#include "ptx/warp.h"

namespace anyshape::ptx {
namespace {

constexpr size_t most_access_bytes = 32;

/// Whether the access is a strong one, which does not race with another such.
bool take_semantics(Decoder& d) {
  d.take_any({"cta", "gpu", "sys"});
  d.take("weak");
  return !d.take_any({"volatile", "relaxed", "acquire", "release", "acq_rel"}).empty();
}

// The interpreter has no caches.
void take_cache_hints(Decoder& d) {
  d.take("nc");
  d.take_any({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  d.take_any({"L1::evict_normal", "L1::evict_first", "L1::evict_last", "L1::no_allocate"});
  d.take_any({"L2::64B", "L2::128B", "L2::256B"});
}

uint32_t access_bytes(Decoder& d, Type type, const std::vector<Register>& registers) {
  const std::string_view vector = d.take_any({"v2", "v4"});
  const size_t count = vector.empty() ? 1 : vector[1] - '0';
  if (registers.size() != count) d.refuse("its vector has another length");
  if (type.bits < 8) d.refuse("the type is not supported");
  return count * type.bytes();
}

void load(Decoder& d) {
  const Access access = take_semantics(d) ? Access::atomic_read : Access::read;
  take_cache_hints(d);
  const Space space = d.space();
  const Type type = d.type();
  const std::vector<Register> results = d.results(type.bytes());
  const uint32_t bytes = access_bytes(d, type, results);
  const Address address = d.address();
  d.emit_action([=, size = type.bytes()](Warp& warp, Mask mask) {
    for_each_lane(mask, [&](int lane) {
      const std::byte* from =
          warp.memory().read(space, warp.get(address, lane), bytes, warp.site(lane), access);
      for (const Register result : results) {
        const uint64_t bits = load_bits(from, size);
        warp.set(result, lane, type.is_signed() ? type.extend(bits) : bits);
        from += size;
      }
    });
  });
}

void store(Decoder& d) {
  const Access access = take_semantics(d) ? Access::atomic_write : Access::write;
  take_cache_hints(d);
  const Space space = d.space();
  const Type type = d.type();
  const Address address = d.address();
  const std::vector<Register> values = d.sources(type.bytes());
  const uint32_t bytes = access_bytes(d, type, values);
  d.note_store(space, bytes);
  d.emit_action([=, size = type.bytes()](Warp& warp, Mask mask) {
    for_each_lane(mask, [&](int lane) {
      // Each value overwrites the unwanted high bytes of the one before.
      std::array<std::byte, most_access_bytes> packed;
      for (size_t i = 0; i < values.size(); ++i) {
        const uint64_t bits = warp.get(values[i], lane);
        std::memcpy(&packed[i * size], &bits, sizeof bits);
      }
      warp.memory().write(space, warp.get(address, lane), bytes, warp.site(lane), access,
                          packed.data());
    });
  });
}

/// Gives the new contents from the old ones and the operands, all extended to 64 bits.
using Update = uint64_t (*)(Type type, uint64_t old, uint64_t b, uint64_t c);

bool is_less(Type type, uint64_t a, uint64_t b) {
  return type.is_signed() ? static_cast<int64_t>(a) < static_cast<int64_t>(b) : a < b;
}

uint64_t add(Type type, uint64_t old, uint64_t b, uint64_t /*c*/) {
  return type.is_integer() ? old + b : float_bits(type, value_of(type, old) + value_of(type, b));
}

// In global memory, a float32 addition flushes denormal operands and results.
uint64_t add_flushing(Type type, uint64_t old, uint64_t b, uint64_t c) {
  const auto flush = [](uint64_t a) { return (a & 0x7f800000) == 0 ? a & 0x80000000 : a; };
  return flush(add(type, flush(old), flush(b), c));
}

Update find_update(std::string_view name) {
  using U = uint64_t;
  static const std::map<std::string_view, Update> updates{
      {"add", add},
      {"and", [](Type, U old, U b, U) { return old & b; }},
      {"or", [](Type, U old, U b, U) { return old | b; }},
      {"xor", [](Type, U old, U b, U) { return old ^ b; }},
      {"exch", [](Type, U, U b, U) { return b; }},
      {"cas", [](Type, U old, U b, U c) { return old == b ? c : old; }},
      {"inc", [](Type, U old, U b, U) { return old >= b ? 0 : old + 1; }},
      {"dec", [](Type, U old, U b, U) { return old == 0 || old > b ? b : old - 1; }},
      {"min", [](Type type, U old, U b, U) { return is_less(type, b, old) ? b : old; }},
      {"max", [](Type type, U old, U b, U) { return is_less(type, old, b) ? b : old; }},
  };
  return updates.at(name);
}

template <bool has_result>
void atomic(Decoder& d) {
  take_semantics(d);
  const Space space = d.space();
  const std::string_view name =
      d.require_any({"add", "and", "or", "xor", "exch", "cas", "inc", "dec", "min", "max"});
  const Type type = d.type();
  if (type.count != 1 || type.bits < 16 || (type.is_float() && name != "add")) {
    d.refuse("the type is not supported");
  }
  if (type.is_float() && type.bits == 16) d.require("noftz");
  const Update update = type == f32 && space != Space::shared ? add_flushing : find_update(name);
  const int bytes = type.bytes();
  const Register result = has_result ? d.result(bytes) : d.temporary();
  const Address address = d.address();
  const Register b = d.source(bytes);
  const Register c = name == "cas" ? d.source(bytes) : b;
  d.note_store(space, bytes);
  d.emit_action([=](Warp& warp, Mask mask) {
    for_each_lane(mask, [&](int lane) {
      std::byte* place = warp.memory().write(space, warp.get(address, lane), bytes, warp.site(lane),
                                             Access::atomic_write);
      const uint64_t old = type.extend(load_bits(place, bytes));
      const uint64_t updated =
          update(type, old, type.extend(warp.get(b, lane)), type.extend(warp.get(c, lane)));
      std::memcpy(place, &updated, bytes);
      warp.set(result, lane, old);
    });
  });
}

// Every access takes effect at once, so a fence has nothing to wait for.
void fence(Decoder& d) {
  d.take_any({"sc", "acq_rel"});
  d.require_any({"cta", "gl", "gpu", "sys"});
}

}  // namespace

Opcodes access_opcodes() {
  return {{"ld", load},           {"st", store},     {"atom", atomic<true>},
          {"red", atomic<false>}, {"membar", fence}, {"fence", fence}};
}

}  // namespace anyshape::ptx
