#include "interpreter/memory.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "kernel/workgroup.h"

namespace anyshape::kernel::interpreter {
namespace {

constexpr Element unwritten{0, {Poison::unread}};

}  // namespace

Memory::Memory(const Kernel& kernel, const Dispatch& dispatch)
    : kernel_(kernel), dispatch_(dispatch) {
  for (const Buffer& buffer : kernel.buffers) {
    places_.push_back(
        {buffer.is_argument() ? MemorySpace::device : buffer.space, size_of(buffer.type)});
  }
  sym::Values scalars;
  for (size_t i = 0; i < kernel.scalars.size(); ++i) {
    scalars[kernel.scalars[i].name()] = dispatch.scalars[i];
  }
  const WorkgroupLayout layout = lay_out_workgroup(kernel);
  for (const auto& [buffer, offset] : layout.word_offsets) {
    places_[buffer].first_word = sym::evaluate(offset, scalars);
  }
  const int64_t words = sym::evaluate(layout.words, scalars);
  if (4 * words > dispatch.workgroup_bytes) {
    throw Fault(fmt::format("it needs {} bytes of workgroup memory, but has {}", 4 * words,
                            dispatch.workgroup_bytes));
  }
  words_.resize(words);
  word_histories_.resize(words);
  watch_written_blocks();
}

void Memory::watch_written_blocks() {
  const std::vector<DeviceAddress>& addresses = dispatch_.addresses;
  for (const DeviceAddress& address : addresses) {
    if (address.is_written) block_histories_[address.block];
  }
  for (size_t buffer = 0; buffer < addresses.size(); ++buffer) {
    Place& place = places_[buffer];
    if (addresses[buffer].byte_offset % place.size != 0) {
      throw Fault(fmt::format("'{}' is not aligned to its elements", kernel_.buffers[buffer].name));
    }
    const auto found = block_histories_.find(addresses[buffer].block);
    if (found == block_histories_.end()) continue;
    place.histories = &found->second;
    granule_bytes_ = std::min(granule_bytes_, place.size);
  }
  for (auto& [block, histories] : block_histories_) {
    histories.resize(block->bytes.size() / granule_bytes_);
  }
}

void Memory::start_workgroup(int64_t task) {
  task_ = task;
  barrier();
}

void Memory::allocate(int buffer, int64_t elements, int thread) {
  Place& place = places_[buffer];
  place.elements = std::max<int64_t>(elements, 0);
  if (place.space == MemorySpace::workgroup) {
    std::fill_n(words_.begin() + place.first_word,
                place.elements * words_of(kernel_.buffers[buffer].type), unwritten);
    return;
  }
  place.own.resize(place.elements * kernel_.threads);
  for (int64_t index = 0; index < place.elements; ++index) {
    place.own[index * kernel_.threads + thread] = unwritten;
  }
}

std::string Memory::describe(int buffer, int64_t index, int thread, bool writes) const {
  return fmt::format("thread {} {} {}[{}]", thread, writes ? "writes" : "reads",
                     kernel_.buffers[buffer].name, index);
}

void Memory::record(History& history, int64_t epoch, int buffer, int64_t index, int thread,
                    bool writes) const {
  if (history.epoch != epoch) history = {epoch};
  const Access access{static_cast<int32_t>(task_ * kernel_.threads + thread), buffer};
  const auto require_own = [&](const Access& earlier, std::string_view verb) {
    if (earlier.thread == -1 || earlier.thread == access.thread) return;
    std::string text =
        fmt::format("a race: {}, which thread {}", describe(buffer, index, thread, writes),
                    earlier.thread % kernel_.threads);
    const int task = earlier.thread / kernel_.threads;
    if (task != task_) text += fmt::format(" of workgroup {}", task);
    text += fmt::format(" {}", verb);
    if (earlier.buffer != buffer)
      text += fmt::format(" as '{}'", kernel_.buffers[earlier.buffer].name);
    if (places_[buffer].space == MemorySpace::workgroup) text += " with no barrier between";
    throw Fault(text);
  };
  require_own(history.write, "wrote");
  if (writes) {
    for (const Access& read : history.reads) require_own(read, "read");
    history.write = access;
  } else if (history.reads[0].thread != access.thread) {
    history.reads[history.reads[0].thread == -1 ? 0 : 1] = access;
  }
}

Element& Memory::local_element(int buffer, int64_t index, int thread, bool writes) {
  Place& place = places_[buffer];
  if (index < 0 || index >= place.elements) {
    throw Fault(fmt::format("{}, outside its {} elements", describe(buffer, index, thread, writes),
                            place.elements));
  }
  if (place.space == MemorySpace::private_) return place.own[index * kernel_.threads + thread];
  const int words = (place.size + 3) / 4;
  const int64_t first = place.first_word + index * words;
  for (int word = 0; word < words; ++word) {
    record(word_histories_[first + word], epoch_, buffer, index, thread, writes);
  }
  return words_[first];
}

int64_t Memory::touch_device(int buffer, int64_t index, int thread, bool writes) {
  const DeviceAddress& address = dispatch_.addresses[buffer];
  const Place& place = places_[buffer];
  const auto refuse = [&](const std::string& reason) {
    throw Fault(fmt::format("{}, {}", describe(buffer, index, thread, writes), reason));
  };
  if (index != static_cast<int32_t>(index)) refuse("which is beyond 32 bits");
  const int64_t first = address.byte_offset + index * place.size;
  const int64_t end = first + place.size;
  if (first < 0 || end > std::ssize(address.block->bytes)) {
    refuse(fmt::format("at byte {} of a block of {}", first, address.block->bytes.size()));
  }
  if (first < address.first_byte || end > address.end_byte) {
    refuse(fmt::format("at byte {}, outside the declared range [{}, {})", first, address.first_byte,
                       address.end_byte));
  }
  if (writes && !address.is_written) refuse("but its range is not declared as written");
  if (place.histories != nullptr) {
    for (int64_t byte = first; byte < end; byte += granule_bytes_) {
      record((*place.histories)[byte / granule_bytes_], 0, buffer, index, thread, writes);
    }
  }
  return first;
}

Element Memory::load(int buffer, int64_t index, int thread) {
  const Place& place = places_[buffer];
  Element value;
  if (place.space == MemorySpace::device) {
    const int64_t first = touch_device(buffer, index, thread, false);
    const DeviceBlock& block = *dispatch_.addresses[buffer].block;
    std::memcpy(&value.bits, &block.bytes[first], place.size);
    for (int byte = 0; byte < place.size; ++byte) {
      if (!block.is_written[first + byte]) value = unwritten;
    }
  } else {
    value = local_element(buffer, index, thread, false);
  }
  if (value.poison.buffer == Poison::unread) {
    value.poison = {static_cast<int16_t>(buffer), static_cast<int16_t>(thread),
                    static_cast<int32_t>(index)};
  }
  return value;
}

void Memory::store(int buffer, int64_t index, int thread, const Element& value) {
  const Place& place = places_[buffer];
  if (place.space != MemorySpace::device) {
    local_element(buffer, index, thread, true) = value;
    return;
  }
  const int64_t first = touch_device(buffer, index, thread, true);
  if (value.poison) require_sound(value, describe(buffer, index, thread, true));
  DeviceBlock& block = *dispatch_.addresses[buffer].block;
  std::memcpy(&block.bytes[first], &value.bits, place.size);
  for (int byte = 0; byte < place.size; ++byte) block.is_written[first + byte] = true;
}

void Memory::require_sound(const Element& value, std::string_view use) const {
  const auto [buffer, thread, index] = value.poison;
  if (buffer == Poison::none) return;
  if (buffer == Poison::overflow) {
    throw Fault(fmt::format("{} from an index that overflows 32 bits or divides by zero", use));
  }
  throw Fault(
      fmt::format("{} from unwritten memory: {}", use, describe(buffer, index, thread, false)));
}

}  // namespace anyshape::kernel::interpreter
