// A work-stealing thread pool. A job is one parallel region, and each shared loop is one round of
// it. A round's tasks are cut into chunks, and each thread has a contiguous share of them. It takes
// its own from the front, so that the same rows stay on the same core from loop to loop, and then
// steals others' from the back. The thread that finishes the last chunk announces the next round,
// so there is no barrier at which a late thread is waited for.
//
// A late worker may therefore look at a round, or a whole job, that is over. All that it needs to
// claim a chunk lives in the pool and is tagged with the round's number. It touches the job only
// while it holds a chunk that it has not reported, which keeps the round open and the job alive.

#include "runtime/devices/cpu/pool.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <optional>

#include "base/os/float_mode.h"
#include "base/os/threads.h"

namespace anyshape::runtime::cpu {
namespace {

// The spacing that avoids false sharing, since processors fetch cache lines in pairs.
constexpr size_t false_sharing_bytes = 128;
constexpr int64_t most_chunks_in_a_share = 128;
constexpr int64_t spin_nanoseconds = 100'000;
// Within a job more work is certain to come, and waking from sleep would delay it.
constexpr int64_t yield_nanoseconds = 2'000'000;
// While the caller waits for a worker's long task, it wakes this often to ask its watcher.
constexpr int64_t nap_nanoseconds = 20'000'000;

// `seats` is the number of threads in the round. With 0, the caller runs the job alone for now.
struct alignas(8) Round {
  uint32_t number = 0;
  uint16_t seats = 0;
  uint16_t chunks = 0;

  int first_chunk(int seat) const { return chunks * seat / seats; }
};

// How many chunks of a share have been taken from each end. In any round but `round`, both count as
// 0.
struct alignas(8) Taken {
  uint32_t round = 0;
  uint16_t front = 0;
  uint16_t back = 0;
};

class Pool {
 public:
  const int generation = os::fork_generation();

  /// False if the pool is busy.
  bool try_run(Job& job) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    while (seats_ < job.threads && os::start_daemon([this, seat = seats_] { work(seat); }))
      ++seats_;
    restart_numbers();
    job_ = &job;
    team_ = std::min(job.threads, seats_);
    // An empty round wakes the sleeping workers while the first loops run.
    announce(0, 0);
    lead(job);
    team_ = 0;
    busy_.store(false, std::memory_order_release);
    return true;
  }

 private:
  void lead(Job& job) {
    for (size_t loop = job.start(); loop < job.loops.size();) {
      if (!is_shared(loop)) {
        job.run_tasks(loop, 0, job.loops[loop].tasks, 0);
        loop = job.finish(loop);
        continue;
      }
      begin(loop);
      for (Round round = round_; round.seats != 0; round = await_change(0, round.number)) {
        take_part(round, 0);
      }
      loop = loop_;
    }
  }

  [[noreturn]] void work(int seat) {
    for (uint32_t seen = 0;;) {
      const Round round = await_change(seat, seen);
      seen = round.number;
      if (seat < round.seats) take_part(round, seat);
    }
  }

  bool is_shared(size_t loop) const {
    return loop < job_->loops.size() && job_->loops[loop].shared && job_->loops[loop].tasks > 1;
  }

  // Opens a round for `loop`, or hands it to the caller.
  void begin(size_t loop) {
    loop_ = loop;
    if (!is_shared(loop)) {
      announce(0, 0);
      return;
    }
    const int64_t tasks = job_->loops[loop].tasks;
    const int64_t seats = std::min<int64_t>(team_.load(std::memory_order_relaxed), tasks);
    const int64_t chunks = std::min({tasks, seats * most_chunks_in_a_share, int64_t{UINT16_MAX}});
    unfinished_.store(static_cast<int>(chunks), std::memory_order_relaxed);
    announce(seats, chunks);
  }

  void announce(int64_t seats, int64_t chunks) {
    const int team = team_.load(std::memory_order_relaxed);
    round_ = Round{round_.load(std::memory_order_relaxed).number + 1, static_cast<uint16_t>(seats),
                   static_cast<uint16_t>(chunks)};
    for (int seat = 0; seat < team; ++seat) {
      if (asleep_[seat] != 0 && asleep_[seat].exchange(0) != 0) os::wake(asleep_[seat]);
    }
  }

  void take_part(Round round, int seat) {
    int done = 0;
    while (const auto chunk = claim(round, seat, true)) {
      run_chunk(round, *chunk, seat);
      ++done;
    }
    if (report(done)) return;
    for (int distance = 1; distance < round.seats; ++distance) {
      while (const auto chunk = claim(round, (seat + distance) % round.seats, false)) {
        run_chunk(round, *chunk, seat);
        if (report(1)) return;
      }
      if (round_.load(std::memory_order_relaxed).number != round.number) return;
    }
  }

  std::optional<int> claim(Round round, int owner, bool from_front) {
    const int first = round.first_chunk(owner);
    const int end = round.first_chunk(owner + 1);
    std::atomic<Taken>& share = shares_[owner].taken;
    for (Taken before = share;;) {
      Taken after = before;
      if (before.round != round.number) {
        // Either the share is untouched in this round, or this round is long over.
        if (round_.load().number != round.number) return std::nullopt;
        after = {round.number};
      }
      if (after.front + after.back == end - first) return std::nullopt;
      const int chunk = from_front ? first + after.front++ : end - ++after.back;
      if (share.compare_exchange_weak(before, after)) return chunk;
    }
  }

  void run_chunk(Round round, int chunk, int seat) {
    const int64_t tasks = job_->loops[loop_].tasks;
    const auto first_task = [&](int64_t of) {
      if (tasks == round.chunks) return of;
      return tasks / round.chunks * of + tasks % round.chunks * of / round.chunks;
    };
    job_->run_tasks(loop_, first_task(chunk), first_task(chunk + 1), seat);
  }

  // True if that ended the round.
  bool report(int chunks) {
    if (chunks == 0 || unfinished_.fetch_sub(chunks) != chunks) return false;
    begin(job_->finish(loop_));
    return true;
  }

  Round await_change(int seat, uint32_t seen) {
    constexpr unsigned spins_between_clock_readings = 64;
    int64_t since = 0;
    for (unsigned spins = 1;; ++spins) {
      const Round round = round_;
      const bool wanted = seat < team_;
      if (wanted && round.number != seen) return round;
      os::pause();
      if (spins % spins_between_clock_readings != 0) continue;
      const int64_t now = os::now_nanoseconds();
      if (since == 0) since = now;
      if (now - since < spin_nanoseconds) continue;
      if (wanted && now - since < yield_nanoseconds) {
        os::yield();
        continue;
      }
      asleep_[seat] = 1;
      if (round_.load().number == seen || seat >= team_) {
        os::sleep_on(asleep_[seat], 1, seat == 0 ? nap_nanoseconds : 0);
      }
      asleep_[seat] = 0;
      if (seat == 0) job_->poll(0);
      since = 0;
    }
  }

  // Resets the round numbers before they wrap, so that a stale share cannot match the current one.
  void restart_numbers() {
    if (round_.load().number < UINT32_MAX / 2) return;
    round_ = Round{};
    for (Share& share : shares_) share.taken = Taken{};
  }

  struct alignas(false_sharing_bytes) Share {
    std::atomic<Taken> taken;
  };

  alignas(false_sharing_bytes) std::atomic<Round> round_;
  std::atomic<int> team_ = 0;  // The seats that the job in hand uses. The caller has seat 0.
  Job* job_ = nullptr;
  size_t loop_ = 0;
  alignas(false_sharing_bytes) std::atomic<int> unfinished_ = 0;
  alignas(false_sharing_bytes) std::atomic<bool> busy_ = false;
  int seats_ = 1;
  alignas(false_sharing_bytes) std::array<std::atomic<uint32_t>, most_threads> asleep_{};
  std::array<Share, most_threads> shares_{};
};

// Never destroyed, as its workers never end. A forked child has none of them, and starts afresh.
Pool& process_pool() {
  static std::atomic<Pool*> current;
  const auto is_usable = [](const Pool* pool) {
    return pool != nullptr && pool->generation == os::fork_generation();
  };
  if (!is_usable(current)) {
    const std::lock_guard lock(os::fork_safe_mutex());
    if (!is_usable(current)) current = new Pool;
  }
  return *current;
}

}  // namespace

void run(Job& job) {
  // A task must give the same bits on any thread. Workers inherit this float mode when they start.
  const os::DefaultFloatMode float_mode;
  if (job.threads > 1 && std::ranges::any_of(job.loops, &ParallelLoop::shared) &&
      process_pool().try_run(job)) {
    return;
  }
  for (size_t loop = job.start(); loop < job.loops.size(); loop = job.finish(loop)) {
    job.run_tasks(loop, 0, job.loops[loop].tasks, 0);
  }
}

}  // namespace anyshape::runtime::cpu
