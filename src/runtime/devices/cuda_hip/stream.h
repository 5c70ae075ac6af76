#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/devices/cuda_hip/context.h"

namespace anyshape::runtime::cuda_hip {

/// A non-blocking stream, with pinned memory through which its uploads and downloads pass. The
/// driver would stage pageable memory itself, but would wait for the stream at each download.
///
/// One thread uses it at a time, with the GPU current.
class Stream {
 public:
  explicit Stream(Context& context);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() { abandon(); }

  /// For a call that adds a command after all those so far.
  Handle next_command();

  /// Has read `from` when it returns. Uploads to adjacent addresses become one.
  void upload(Address to, const std::byte* from, size_t bytes);
  /// `to` is written by the end of the next `wait`.
  void download(std::byte* to, Address from, size_t bytes);
  /// Later commands start after what any library has put on the default stream so far.
  void follow_default_stream();

  void wait();
  /// Waits, but completes no download. The GPU need not be current.
  void abandon() noexcept;

 private:
  struct Chunk {
    std::shared_ptr<void> memory;
    std::shared_ptr<void> filled;  ///< An event, made when a download first needs it.
  };
  struct Upload {
    Address to = 0;
    const std::byte* from = nullptr;
    size_t bytes = 0;
  };
  struct Download {
    std::byte* to;
    std::span<const std::byte> from;
    Handle arrived;  ///< An event, or null if only the end of the stream tells.
  };

  std::span<std::byte> stage(size_t most_bytes);
  void send_upload();
  void reset();

  Context& context_;
  const Driver& driver_;
  std::shared_ptr<void> handle_;
  std::shared_ptr<void> default_stream_event_;
  std::vector<Chunk> chunks_;
  size_t staged_bytes_ = 0;  // Counted through all the chunks.
  Upload unsent_;
  std::vector<Download> downloads_;
  bool is_busy_ = false;
};

/// Keeps a few streams between their users, since a stream and its pinned memory take far longer to
/// make than a run or a copy takes. Any number of threads may use it.
class StreamPool {
 public:
  /// `context` must outlive this.
  explicit StreamPool(Context& context) : context_(context) {}

  std::unique_ptr<Stream> take();
  /// Waits for its commands.
  void give_back(std::unique_ptr<Stream> stream) noexcept;
  void release();

 private:
  static constexpr size_t most_idle = 8;

  Context& context_;
  std::mutex mutex_;
  std::array<std::unique_ptr<Stream>, most_idle> idle_;
  size_t idle_count_ = 0;
};

}  // namespace anyshape::runtime::cuda_hip
