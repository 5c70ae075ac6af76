#pragma once

#include <array>
#include <map>
#include <stdexcept>
#include <vector>

#include "interpreter/interpret.h"

namespace anyshape::kernel::interpreter {

/// What a kernel did wrong, without where.
struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Why a value is junk: the read of unwritten memory that it comes from.
struct Poison {
  static constexpr int16_t none = -1;
  static constexpr int16_t overflow = -2;  ///< It comes from an undefined index instead.
  static constexpr int16_t unread = -3;    ///< It is the unwritten memory itself.

  int16_t buffer = none;
  int16_t thread = 0;
  int32_t index = 0;

  explicit operator bool() const { return buffer != none; }
};

struct Element {
  uint64_t bits = 0;
  Poison poison;
};

/// All that one dispatch can address. Throws a Fault for an access that is not allowed. Races are
/// found from each location's access history, so the order in which threads run does not matter.
class Memory {
 public:
  Memory(const Kernel& kernel, const Dispatch& dispatch);

  void start_workgroup(int64_t task);
  void barrier() { ++epoch_; }
  /// For the given thread if the buffer is private, and otherwise for all.
  void allocate(int buffer, int64_t elements, int thread);

  Element load(int buffer, int64_t index, int thread);
  void store(int buffer, int64_t index, int thread, const Element& value);

  /// Throws unless `value` is sound. `use` says what it is used as.
  void require_sound(const Element& value, std::string_view use) const;

 private:
  struct Access {
    int32_t thread = -1;  ///< Counted through the whole dispatch; −1 for no access.
    int32_t buffer = 0;
  };
  struct History {
    int64_t epoch = 0;
    Access write;
    std::array<Access, 2> reads;  ///< By different threads, so one is not the writer.
  };
  struct Place {
    MemorySpace space = MemorySpace::device;
    int size = 0;  ///< Of an element, in bytes.
    int64_t elements = 0;
    int64_t first_word = 0;
    std::vector<Element> own;  ///< A private buffer's, each element for all threads.
    std::vector<History>* histories = nullptr;  ///< Of its block, if anything may write there.
  };

  void watch_written_blocks();
  Element& local_element(int buffer, int64_t index, int thread, bool writes);
  /// Gives the element's first byte in its block.
  int64_t touch_device(int buffer, int64_t index, int thread, bool writes);
  void record(History& history, int64_t epoch, int buffer, int64_t index, int thread,
              bool writes) const;
  std::string describe(int buffer, int64_t index, int thread, bool writes) const;

  const Kernel& kernel_;
  const Dispatch& dispatch_;
  std::vector<Place> places_;
  std::vector<Element> words_;
  std::vector<History> word_histories_;
  std::map<const DeviceBlock*, std::vector<History>> block_histories_;
  int granule_bytes_ = 8;  ///< What one History of a block covers.
  int64_t task_ = 0;
  int64_t epoch_ = 0;
};

}  // namespace anyshape::kernel::interpreter
