#include "runtime/devices/vulkan/queue.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/align.h"
#include "base/error.h"
#include "runtime/devices/speed.h"
#include "runtime/devices/vulkan/batcher.h"
#include "runtime/devices/vulkan/checker.h"
#include "runtime/devices/vulkan/submitter.h"
#include "runtime/devices/workgroups.h"
#include "runtime/exec/cancel.h"

namespace anyshape::runtime::vulkan {
namespace {

constexpr Barrier before_the_host{between_commands.from_stages, between_commands.from_access,
                                  between_commands.to_stages | VK_PIPELINE_STAGE_HOST_BIT,
                                  between_commands.to_access | VK_ACCESS_HOST_READ_BIT};

constexpr size_t least_staging_bytes = size_t{256} << 10U;
constexpr size_t most_staging_bytes = size_t{64} << 20U;
constexpr size_t piece_bytes = most_staging_bytes / 4;
// Bounds the bookkeeping for unfinished commands.
constexpr size_t most_unfinished_commands = 2048;

// The share of one submission that `work` fills.
double load_of(const Work& work, const Adapter& adapter) {
  constexpr Speed slow_gpu{100, 10};
  constexpr Speed software{5, 0.5};
  return (adapter.is_software() ? software : slow_gpu).nanoseconds_for(work) /
         longest_stretch_nanoseconds;
}

class VulkanQueue final : public Queue {
 public:
  VulkanQueue(Context& context, Allocator& allocator, Pipelines& pipelines,
              const Settings& settings)
      : context_(context),
        allocator_(allocator),
        pipelines_(pipelines),
        settings_(settings),
        submitter_(context, pipelines.layout()) {}

  void begin(const RunOptions& options) override {
    context_.require_usable();
    options_ = &options;
    submitter_.rewind();
  }

  void launch(const Launch& launch) override {
    const int64_t tasks = launch.work.tasks;
    if (tasks <= 0) return;
    stop_if_cancelled(*options_);
    require_within_limits(launch);
    protect_downloads(launch.accesses);
    Dispatch dispatch = prepare(launch);
    dispatch.sequence = ++sequence_;
    batcher_.choose(launch.accesses, !options_->dispatch_nanoseconds.empty());
    const double load = load_of(launch.work, context_.adapter);
    const auto parts = static_cast<int64_t>(std::clamp(std::ceil(load), 1.0, 1.0 * tasks));
    for (int64_t part = 0; part < parts; ++part) {
      dispatch.header.first_task = tasks * part / parts;
      dispatch.header.end_task = tasks * (part + 1) / parts;
      record(dispatch, load / static_cast<double>(parts));
    }
  }

  void upload(uint64_t to, const std::byte* from, size_t bytes) override {
    if (bytes == 0) return;
    const Place place = allocator_.find(to, bytes);
    const Access access{to, to + bytes, true};
    protect_downloads({&access, 1});
    if (place.mapped != nullptr && unfinished_commands_ == 0) {
      write(place, from, bytes);
      return;
    }
    for (size_t done = 0; done < bytes; done += piece_bytes) {
      const size_t size = std::min(piece_bytes, bytes - done);
      const Place staged = take_staging(size);
      write(staged, from + done, size);
      record_copy({place + done, staged, size});
    }
  }

  void download(std::byte* to, uint64_t from, size_t bytes) override {
    if (bytes == 0) return;
    const Place place = allocator_.find(from, bytes);
    if (place.mapped != nullptr) {
      downloads_.push_back({to, place, bytes});
      return;
    }
    for (size_t done = 0; done < bytes; done += piece_bytes) {
      const size_t size = std::min(piece_bytes, bytes - done);
      const Place staged = take_staging(size);
      record_copy({staged, place + done, size});
      downloads_.push_back({to + done, staged, size});
    }
  }

  void copy(uint64_t to, uint64_t from, size_t bytes) override {
    if (bytes == 0) return;
    const Access access{to, to + bytes, true};
    protect_downloads({&access, 1});
    if (unfinished_commands_ >= most_unfinished_commands) drain();
    record_copy({allocator_.find(to, bytes), allocator_.find(from, bytes), bytes});
  }

  std::optional<Fault> finish() override {
    stop_if_cancelled(*options_);
    drain();
    pipelines_.save();
    context_.instance.raise_reports();
    return std::exchange(fault_, std::nullopt);
  }

 private:
  // Mapped memory that the host reads once the commands have finished.
  struct Download {
    std::byte* to;
    Place from;
    size_t bytes;
  };
  struct FaultRecord {
    Place place;
    size_t dispatch;
  };

  void require_within_limits(const Launch& launch) const {
    const Adapter& adapter = context_.adapter;
    require_32_bit_indices(launch, title_);
    require_at_most(launch, launch.work.iterations, adapter.most_iterations(),
                    "loop iterations in one thread", title_);
    require_at_most(launch, launch.work.scratch_bytes,
                    adapter.properties.limits.maxComputeSharedMemorySize,
                    "bytes of workgroup memory", title_);
  }

  // Each launch has a fault record of its own, followed by its arguments if they do not fit the
  // push constants.
  Dispatch prepare(const Launch& launch) {
    Dispatch dispatch{.pipeline = pipelines_.get(launch.kernel, launch.work.scratch_bytes),
                      .number = launch.dispatch};
    if (settings_.check) dispatch.accesses = {launch.accesses.begin(), launch.accesses.end()};
    const module::ArgumentLayout& layout = pipelines_.arguments(launch.kernel);
    const std::span<const std::byte> arguments = launch.arguments.first(layout.bytes);
    if (spills(layout)) dispatch.spilled_bytes = arguments.size();

    const Place record = take_staging(cache_line_bytes + dispatch.spilled_bytes);
    const module::IndexFault none;
    write(record, &none, sizeof none);
    fault_records_.push_back({record, launch.dispatch});
    dispatch.header.fault_address = record.address;
    if (spills(layout)) {
      const Place block = record + cache_line_bytes;
      write(block, arguments.data(), arguments.size());
      std::memcpy(dispatch.arguments.data(), &block.address, sizeof block.address);
    } else {
      std::ranges::copy(arguments, dispatch.arguments.begin());
    }
    return dispatch;
  }

  // The memory lasts until the next `drain`. The block grows until a run needs only one.
  Place take_staging(size_t bytes) {
    bytes = align_up(bytes, cache_line_bytes);
    const size_t size = staging_ ? staging_->size() : 0;
    const size_t wanted = staged_bytes_ + bytes;
    if (wanted > size || unfinished_commands_ >= most_unfinished_commands) drain();
    if (wanted > size && size < most_staging_bytes) {
      staging_.reset();
      staging_.emplace(
          context_, std::clamp(std::max(wanted, 2 * size), least_staging_bytes, most_staging_bytes),
          Placement::host);
    }
    return staging_->start() + std::exchange(staged_bytes_, staged_bytes_ + bytes);
  }

  void write(const Place& place, const void* data, size_t bytes) {
    note(HostAccess{{place.address, place.address + bytes, true}, ++sequence_});
    std::memcpy(place.mapped, data, bytes);
  }

  void read(void* data, const Place& place, size_t bytes) {
    note(HostAccess{{place.address, place.address + bytes}, ++sequence_});
    std::memcpy(data, place.mapped, bytes);
  }

  template <typename HostCommand>
  void note(const HostCommand& command) {
    if (settings_.check) commands_.emplace_back(command);
  }

  // Avoids a write-after-read hazard: a pending download must not see what later commands write.
  void protect_downloads(std::span<const Access> accesses) {
    const auto is_overwritten = [&](const Download& download) {
      const Access read{download.from.address, download.from.address + download.bytes};
      return std::ranges::any_of(accesses, [&](const Access& a) { return conflict(a, read); });
    };
    if (std::ranges::any_of(downloads_, is_overwritten)) drain();
  }

  void record_copy(Copy copy) {
    copy.sequence = ++sequence_;
    batcher_.choose({{{copy.from.address, copy.from.address + copy.bytes},
                      {copy.to.address, copy.to.address + copy.bytes, true}}});
    record(copy, load_of({.bytes_read = static_cast<int64_t>(2 * copy.bytes)}, context_.adapter));
  }

  template <typename DispatchOrCopy>
  void record(const DispatchOrCopy& command, double load) {
    if (recorded_commands_ == Submitter::most_dispatches ||
        (recorded_commands_ > 0 && recorded_load_ + load > 1)) {
      batcher_.flush(commands_);
      submit();
      stop_if_cancelled(*options_);
    }
    batcher_.add(command);
    recorded_load_ += load;
    ++recorded_commands_;
    ++unfinished_commands_;
  }

  void review() {
    if (settings_.intercept) settings_.intercept(commands_);
    if (settings_.check) checker_.read(commands_);
  }

  void submit() {
    review();
    submitter_.submit(commands_, options_->dispatch_nanoseconds);
    commands_.clear();
    recorded_load_ = 0;
    recorded_commands_ = 0;
  }

  // Waits for all commands, and reads what they left for the host.
  void drain() {
    if (unfinished_commands_ > 0) {
      batcher_.flush(commands_);
      commands_.emplace_back(before_the_host);
      submit();
      submitter_.wait();
    }
    note(Wait());
    for (const auto& [to, from, bytes] : downloads_) read(to, from, bytes);
    for (const auto& [place, dispatch] : fault_records_) {
      module::IndexFault found;
      read(&found, place, sizeof found);
      if (found.site != 0 && !fault_) fault_ = {dispatch, found};
    }
    review();
    commands_.clear();
    downloads_.clear();
    fault_records_.clear();
    batcher_.clear();
    unfinished_commands_ = 0;
    staged_bytes_ = 0;
  }

  Context& context_;
  Allocator& allocator_;
  Pipelines& pipelines_;
  const Settings& settings_;
  const std::string title_ = context_.adapter.title();
  const RunOptions* options_ = nullptr;

  Batcher batcher_;                // The dispatches and copies that are not yet submitted,
  size_t recorded_commands_ = 0;   // and their number.
  std::vector<Command> commands_;  // The next list for the checker and the driver.
  int64_t sequence_ = 0;
  double recorded_load_ = 0;
  size_t unfinished_commands_ = 0;
  std::vector<Download> downloads_;
  std::vector<FaultRecord> fault_records_;
  std::optional<Fault> fault_;
  std::optional<Block> staging_;
  size_t staged_bytes_ = 0;
  CommandChecker checker_;
  Submitter submitter_;  // Last, so that its commands end before the staging block goes.
};

}  // namespace

std::unique_ptr<Queue> make_queue(Context& context, Allocator& allocator, Pipelines& pipelines,
                                  const Settings& settings) {
  return std::make_unique<VulkanQueue>(context, allocator, pipelines, settings);
}

}  // namespace anyshape::runtime::vulkan
