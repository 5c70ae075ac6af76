#include "runtime/devices/cuda_hip/stream.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace anyshape::runtime::cuda_hip {
namespace {

// The host copies into or out of one chunk while the GPU transfers another.
constexpr size_t chunk_bytes = size_t{1} << 20U;
// A stream that has filled this many waits, and starts again with the first.
constexpr size_t most_chunks = 32;

}  // namespace

Stream::Stream(Context& context) : context_(context), driver_(context.driver) {
  Handle stream = nullptr;
  driver_.call(driver_.api.create_stream, &stream, non_blocking_stream);
  handle_ = context_.own(stream, driver_.api.destroy_stream);
}

Handle Stream::next_command() {
  send_upload();
  is_busy_ = true;
  return handle_.get();
}

std::span<std::byte> Stream::stage(size_t most_bytes) {
  if (staged_bytes_ == most_chunks * chunk_bytes) wait();
  const size_t chunk = staged_bytes_ / chunk_bytes;
  const size_t offset = staged_bytes_ % chunk_bytes;
  if (chunk == chunks_.size()) {
    void* memory = nullptr;
    driver_.call(driver_.api.allocate_pinned, &memory, chunk_bytes, 0U);
    chunks_.push_back({context_.own(memory, driver_.api.free_pinned)});
  }
  const size_t bytes = std::min(most_bytes, chunk_bytes - offset);
  staged_bytes_ += bytes;
  return {static_cast<std::byte*>(chunks_[chunk].memory.get()) + offset, bytes};
}

void Stream::send_upload() {
  const auto [to, from, bytes] = std::exchange(unsent_, {});
  if (bytes == 0) return;
  is_busy_ = true;
  driver_.call(driver_.api.upload, to, from, bytes, handle_.get());
}

void Stream::upload(Address to, const std::byte* from, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    if (to + done != unsent_.to + unsent_.bytes) send_upload();
    const std::span<std::byte> staged = stage(bytes - done);
    std::memcpy(staged.data(), from + done, staged.size());
    if (unsent_.bytes == 0) unsent_ = {to + done, staged.data()};
    unsent_.bytes += staged.size();
    done += staged.size();
    if (staged_bytes_ % chunk_bytes == 0) send_upload();
  }
}

void Stream::download(std::byte* to, Address from, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const std::span<std::byte> staged = stage(bytes - done);
    driver_.call(driver_.api.download, staged.data(), from + done, staged.size(), next_command());
    Handle arrived = nullptr;
    if (staged_bytes_ % chunk_bytes == 0) {
      std::shared_ptr<void>& event = chunks_[staged_bytes_ / chunk_bytes - 1].filled;
      if (event == nullptr) event = context_.make_event(untimed_event);
      arrived = event.get();
      driver_.call(driver_.api.record_event, arrived, next_command());
    }
    downloads_.push_back({to + done, staged, arrived});
    done += staged.size();
  }
}

void Stream::follow_default_stream() {
  // Asking is cheaper than an event, for the host and for the GPU.
  const Result state = driver_.api.poll.function(default_stream);
  if (state != not_ready) return driver_.check(state, driver_.api.poll.symbol);
  if (default_stream_event_ == nullptr) default_stream_event_ = context_.make_event(untimed_event);
  driver_.call(driver_.api.record_event, default_stream_event_.get(), default_stream);
  driver_.call(driver_.api.follow_event, next_command(), default_stream_event_.get(), 0U);
}

void Stream::wait() {
  send_upload();
  auto next = downloads_.begin();
  const auto deliver_up_to = [&](auto end) {
    for (; next != end; ++next) std::memcpy(next->to, next->from.data(), next->from.size());
  };
  for (auto last = downloads_.begin(); last != downloads_.end(); ++last) {
    if (last->arrived == nullptr) continue;
    driver_.call(driver_.api.wait_for_event, last->arrived);
    deliver_up_to(last + 1);
  }
  if (is_busy_) driver_.call(driver_.api.wait, handle_.get());
  deliver_up_to(downloads_.end());
  reset();
}

void Stream::abandon() noexcept {
  if (is_busy_) context_.call_quietly(driver_.api.wait, handle_.get());
  reset();
}

void Stream::reset() {
  is_busy_ = false;
  unsent_ = {};
  downloads_.clear();
  staged_bytes_ = 0;
}

std::unique_ptr<Stream> StreamPool::take() {
  context_.require_usable();
  if (const std::lock_guard lock(mutex_); idle_count_ > 0) return std::move(idle_[--idle_count_]);
  return context_.with_current([&] { return std::make_unique<Stream>(context_); });
}

// A forked child may have inherited the mutex locked, and so leaves it alone.
void StreamPool::give_back(std::unique_ptr<Stream> stream) noexcept {
  if (context_.driver.is_inherited()) return;
  stream->abandon();
  const std::lock_guard lock(mutex_);
  if (idle_count_ < most_idle) idle_[idle_count_++] = std::move(stream);
}

void StreamPool::release() {
  if (context_.driver.is_inherited()) return;
  decltype(idle_) freed_after_unlocking;
  const std::lock_guard lock(mutex_);
  freed_after_unlocking.swap(idle_);
  idle_count_ = 0;
}

}  // namespace anyshape::runtime::cuda_hip
