#include "runtime/exec/segment.h"

#include <algorithm>
#include <cstring>

#include "base/align.h"

namespace anyshape::runtime {
namespace {

template <typename Number>
void store(std::byte* place, Number value) {
  std::memcpy(place, &value, sizeof value);
}

// False if `value` does not fit `type`.
bool store_scalar(std::byte* place, DType type, int64_t value) {
  if (type == DType::f32) {
    store(place, static_cast<float>(value));
  } else if (type == DType::f64) {
    store(place, static_cast<double>(value));
  } else {
    const int bits = 8 * size_of(type);
    std::memcpy(place, &value, bits / 8);
    if (!is_signed_integer(type)) return value >= 0 && (bits == 64 || value >> bits == 0);
    return value >> (bits - 1) == 0 || value >> (bits - 1) == -1;
  }
  return true;
}

const std::string& origin_of(const module::Dispatch& dispatch) {
  return dispatch.origins.empty() ? dispatch.family : dispatch.origins[0];
}

}  // namespace

Segment::Segment(const module::Plan& plan, int first, int end,
                 std::span<const module::KernelEntry> kernels, const Symbols& symbols)
    : dispatches_(std::span(plan.dispatches).subspan(first, end - first)),
      first_(first),
      formulas_(symbols) {
  std::vector<Lifetime> lifetimes;
  std::map<int, int> arena_positions;
  const auto arena_position = [&](int number) {
    const module::Buffer& buffer = plan.buffers[number];
    if (buffer.kind != module::BufferKind::arena) return -1;
    const auto [entry, is_new] = arena_positions.try_emplace(number, lifetimes.size());
    if (is_new) {
      lifetimes.push_back({buffer.first_use, buffer.last_use});
      arena_sizes_.push_back(formulas_.add(buffer.bytes));
    }
    return entry->second;
  };
  for (const module::Dispatch& dispatch : dispatches_) {
    const module::ArgumentLayout& layout = kernels[dispatch.kernel].arguments;
    const size_t bytes = layout.bytes;
    slots_.push_back({dispatch.kernel, argument_bytes_, bytes, addresses_.size(),
                      dispatch.addresses.size(), scalars_.size(), layout.scalars.size(),
                      formulas_.add(dispatch.tasks), formulas_.add(dispatch.scratch_bytes),
                      formulas_.add(dispatch.iterations), formulas_.add(dispatch.operations),
                      formulas_.add(dispatch.bytes_read), formulas_.add(dispatch.bytes_written)});
    argument_bytes_ += align_up(bytes, alignof(std::max_align_t));
    for (const module::Address& address : dispatch.addresses) {
      const int in_arena = arena_position(address.buffer);
      addresses_.push_back({in_arena, in_arena < 0 ? address.buffer : -1, address.is_written,
                            formulas_.add(address.byte_offset), formulas_.add(address.first_byte),
                            formulas_.add(address.end_byte)});
    }
    for (size_t i = 0; i < layout.scalars.size(); ++i) {
      scalars_.push_back({layout.scalars[i], formulas_.add(dispatch.scalars[i])});
    }
  }
  arena_ = ArenaPlanner(std::move(lifetimes));
}

void Segment::place_arena(const Values& values, SizedSegment& sized,
                          const SizedSegment* latest) const {
  sized.arena_sizes.clear();
  int64_t total = 0;
  for (const Bytecode::Slot slot : arena_sizes_) {
    total = values.allocatable(total + sized.arena_sizes.emplace_back(values.bytes(slot)));
  }
  if (latest != nullptr && latest->arena_sizes == sized.arena_sizes) {
    sized.arena_offsets = latest->arena_offsets;
    sized.arena_bytes = latest->arena_bytes;
    return;
  }
  ArenaPlanner::Placement placement = arena_.place(sized.arena_sizes);
  sized.arena_offsets = std::move(placement.offsets);
  sized.arena_bytes = placement.bytes;
}

void Segment::size_dispatch(size_t position, const Values& values, SizedSegment& sized) const {
  const module::Dispatch& dispatch = dispatches_[position];
  const DispatchSlots& slots = slots_[position];
  Work& work = sized.dispatches.emplace_back(
      Work{std::max<int64_t>(values[slots.tasks], 0), values.or_zero(slots.operations),
           values.or_zero(slots.bytes_read), values.or_zero(slots.bytes_written)});
  // Skip the other expressions of an empty dispatch, since they may divide by the extent that is 0.
  if (work.tasks == 0) return;
  work.scratch_bytes = values.bytes(slots.scratch_bytes);
  work.iterations = values[slots.iterations];
  sized.scratch_bytes = std::max(sized.scratch_bytes, work.scratch_bytes);
  for (size_t i = 0; i < slots.address_count; ++i) {
    const auto [in_arena, buffer, is_written, offset, first_byte, end_byte] =
        addresses_[slots.first_address + i];
    const int64_t start = in_arena < 0 ? 0 : sized.arena_offsets[in_arena];
    sized.addresses.push_back({buffer, is_written, start + values.allocatable(values[offset]),
                               start + values.bytes(first_byte), start + values.bytes(end_byte)});
  }
  for (size_t i = 0; i < slots.scalar_count; ++i) {
    const auto [place, slot] = scalars_[slots.first_scalar + i];
    const int64_t value = values[slot];
    if (!store_scalar(&sized.arguments[slots.argument_offset + place.offset], place.type, value)) {
      values.refuse(ErrorCode::invalid_input,
                    fmt::format("{}: {} does not fit a kernel's {} argument", origin_of(dispatch),
                                value, onnx_name(place.type)),
                    {dispatch.scalars[i]});
    }
  }
}

void Segment::size(std::span<const int64_t> symbol_values, SizedSegment& sized,
                   const SizedSegment* latest) const {
  const Values values(formulas_, symbol_values, sized.slots);
  place_arena(values, sized, latest);
  sized.arguments.resize(argument_bytes_);
  sized.dispatches.clear();
  sized.addresses.clear();
  sized.scratch_bytes = 0;
  for (size_t position = 0; position < slots_.size(); ++position) {
    size_dispatch(position, values, sized);
  }
}

void Segment::launch(SizedSegment& sized, uint64_t arena, const Setting& setting) const {
  const bool is_described = setting.queue.reads_accesses();
  const SizedAddress* address = sized.addresses.data();
  for (size_t position = 0; position < slots_.size(); ++position) {
    const Work& work = sized.dispatches[position];
    if (work.tasks == 0) continue;
    const DispatchSlots& slots = slots_[position];
    std::byte* arguments = sized.arguments.data() + slots.argument_offset;
    sized.accesses.clear();
    for (int i = 0; i < static_cast<int>(slots.address_count); ++i, ++address) {
      const uint64_t start = address->buffer < 0 ? arena : setting.starts[address->buffer];
      store(arguments + module::ArgumentLayout::address_offset(i), start + address->offset);
      if (!is_described) continue;
      sized.accesses.push_back(
          {start + address->first_byte, start + address->end_byte, address->is_written});
    }
    Launch launch{
        slots.kernel, {arguments, slots.argument_bytes}, sized.accesses, work, first_ + position};
    if (is_described) {
      launch.origin = origin_of(dispatches_[position]);
      launch.may_fault = !dispatches_[position].index_origins.empty();
    }
    if (setting.options.before_launch) setting.options.before_launch(launch.dispatch, work);
    setting.queue.launch(launch);
  }
}

void finish(Queue& queue, const module::Plan& plan) {
  const std::optional<Fault> fault = queue.finish();
  if (!fault) return;
  const std::vector<std::string>& origins = plan.dispatches[fault->dispatch].index_origins;
  const auto [site, index, extent] = fault->index;
  if (site < 1 || site > std::ssize(origins)) {
    internal_error("dispatch {} reports the unknown index site {}", fault->dispatch, site);
  }
  fail(ErrorCode::invalid_input, "{}: index {} is outside its table of {} rows", origins[site - 1],
       index, extent);
}

}  // namespace anyshape::runtime
