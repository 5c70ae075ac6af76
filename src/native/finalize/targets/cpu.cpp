// A workgroup runs on one core. If its threads never synchronise, they are the iterations of a
// loop. Otherwise each is a coroutine that records where it waits, and the kernel's entry resumes
// them in rounds.

#include <limits>

#include "base/align.h"
#include "base/error.h"
#include "native/backend.h"
#include "native/finalize/targets/hooks.h"
#include "native/object.h"
#include "native/polls.h"

namespace anyshape::native::finalizer {
namespace {

constexpr int lane_count = module::cpu_subgroup_lanes;
constexpr uint32_t word_bytes = sizeof(uint32_t);
constexpr uint32_t line_bytes = cache_line_bytes;
constexpr uint64_t most_scratch_bytes = 1 << 30;

// The positions at which a thread can wait. Those between `ready` and `at_barrier` are the calls of
// `converge`, numbered in order.
constexpr uint32_t ready = 0;
constexpr uint32_t at_barrier = std::numeric_limits<uint32_t>::max() - 1;
constexpr uint32_t finished = std::numeric_limits<uint32_t>::max();

// Values are promoted to registers before the coroutine is split, so that its frame holds only
// those that are live across a wait.
constexpr const char* splitting_passes =
    "function(sroa,early-cse,simplifycfg,instcombine<no-verify-fixpoint>),"
    "coro-early,cgscc(coro-split),coro-cleanup";
constexpr const char* final_passes =
    "coro-early,coro-cleanup,always-inline,globaldce,"
    "function(sroa,simplifycfg,early-cse<memssa>,loop-mssa(licm),slp-vectorizer,"
    "instcombine<no-verify-fixpoint>,adce)";

/// Offsets in scratch memory, which starts with the workgroup's variables. One subgroup runs at a
/// time, so all share the first three.
struct Layout {
  uint32_t active = 0;     ///< The lanes of this round.
  uint32_t offered = 0;    ///< A word from each lane, for the next round.
  uint32_t published = 0;  ///< What was offered in the last round.
  uint32_t positions = 0;  ///< Where each thread waits.
  uint32_t frames = 0;
};

enum Parameter { arguments, scratch, sized_memory, task_state, frame, index, first_axis };

class CpuHooks final : public TargetHooks {
 public:
  CpuHooks(Code& code, const target::Target& target)
      : code_(code),
        target_(target),
        backend_(code, target),
        fuel_(code, target),
        word_(code.type(DType::u32)) {}

  int lanes() const override { return lane_count; }
  unsigned address_space(spv::StorageClass /*storage*/) const override { return 0; }

  Thread begin(const Interface& interface) override {
    kernel_ = interface.kernel;
    thread_count_ = interface.thread_count();
    layout_.active = align_up(kernel_.fixed_bytes, line_bytes);
    layout_.offered = layout_.active + lane_count * word_bytes;
    layout_.published = layout_.offered + lane_count * word_bytes;
    layout_.positions = layout_.published + lane_count * word_bytes;
    layout_.frames =
        align_up(layout_.positions + subgroup_count() * lane_count * word_bytes, line_bytes);

    std::vector<LLVMTypeRef> parameters(index, code_.pointer_type());
    parameters.resize(first_axis + 6, word_);
    function_ = code_.start_function(kernel_.symbol + "$thread", code_.void_type(), parameters);
    set_cpu_attributes(code_, function_, target_);
    exit_ = code_.new_block();
    Thread thread{given(arguments), given(scratch), given(sized_memory), given(index)};
    for (int axis = 0; axis < 3; ++axis) {
      thread.workgroup[axis] = given(first_axis + axis);
      thread.workgroup_count[axis] = given(first_axis + 3 + axis);
    }
    return thread;
  }

  Bytes finish() override {
    end_thread();
    backend_.optimize(splitting_passes);
    const uint64_t frame_bytes = is_coroutine() ? take_frame_bytes() : 0;
    const uint64_t bytes =
        is_coroutine() ? layout_.frames + thread_count_ * frame_bytes : layout_.active;
    if (bytes > most_scratch_bytes) {
      fail(ErrorCode::unsupported, "the threads of the kernel '{}' keep {} bytes while they wait",
           kernel_.symbol, bytes);
    }
    kernel_.fixed_bytes = bytes;
    LLVMSetLinkage(function_, LLVMInternalLinkage);
    code_.mark(function_, "alwaysinline");
    emit_entry(frame_bytes);
    backend_.optimize(final_passes);
    add_description(code_, kernel_);
    return backend_.emit();
  }

  void poll() override {
    constexpr int64_t typical_iteration = 64;
    fuel_.spend(given(task_state), code_.int64(typical_iteration), exit_);
  }

  void barrier() override { wait_at(at_barrier); }

  void fence(bool is_device_wide) override {
    if (!is_device_wide) return;
    LLVMBuildFence(code_.get(), LLVMAtomicOrderingSequentiallyConsistent, 0, "");
  }

  Ir converge() override {
    wait_at(++meeting_count_);
    return code_.resize(code_.read(word_, code_.offset(given(scratch), layout_.active)), 64);
  }

  Ir ballot(Ir active, Ir condition) override {
    exchange(code_.resize(condition, 32));
    Ir votes = read_lanes(code_.offset(given(scratch), layout_.published));
    return code_.binary(LLVMAnd, active, code_.resize(lanes_equal(votes, code_.int32(1)), 64));
  }

  Ir shuffle(Ir /*active*/, Ir value, Ir lane) override {
    exchange(value);
    return code_.read(word_, word_at(given(scratch), layout_.published, lane));
  }

 private:
  Ir given(int parameter) const { return LLVMGetParam(function_, parameter); }
  bool is_coroutine() const { return handle_ != nullptr; }
  uint32_t subgroup_count() const { return (thread_count_ + lane_count - 1) / lane_count; }
  Ir no_token() const { return LLVMConstNull(LLVMTokenTypeInContext(code_.context())); }
  Ir no() const { return code_.constant(code_.type(DType::boolean), 0); }

  Ir word_at(Ir memory, uint32_t array, Ir position) const {
    return code_.offset(code_.offset(memory, array), position, word_bytes);
  }
  Ir read_lanes(Ir words) const { return code_.load(code_.type(DType::u32, lane_count), words); }
  /// The mask of the lanes of `words` that equal `word`, as an i32.
  Ir lanes_equal(Ir words, Ir word) const {
    Ir bits = LLVMBuildBitCast(code_.get(), code_.compare(LLVMIntEQ, words, word),
                               LLVMIntTypeInContext(code_.context(), lane_count), "");
    return code_.resize(bits, 32);
  }

  Ir begin_coroutine() {
    code_.mark(function_, "presplitcoroutine");
    Ir null = LLVMConstNull(code_.pointer_type());
    Ir id = code_.intrinsic("llvm.coro.id", {}, {code_.int32(line_bytes), null, null, null});
    Ir handle = code_.intrinsic("llvm.coro.begin", {}, {id, given(frame)});
    size_marker_ = LLVMAddFunction(code_.module(), "$frame_bytes",
                                   LLVMFunctionType(code_.void_type(), &word_, 1, 0));
    code_.call(size_marker_, {code_.intrinsic("llvm.coro.size", {word_}, {})});
    return handle;
  }

  // Splitting a coroutine turns its size into a constant, which the marker's one call then holds.
  uint64_t take_frame_bytes() const {
    Ir call = LLVMGetUser(LLVMGetFirstUse(size_marker_));
    const uint64_t bytes = LLVMConstIntGetZExtValue(LLVMGetOperand(call, 0));
    LLVMInstructionEraseFromParent(call);
    return align_up<uint64_t>(bytes, line_bytes);
  }

  void set_position(uint32_t position) const {
    code_.write(code_.constant(word_, position),
                word_at(given(scratch), layout_.positions, given(index)));
  }

  void wait_at(uint32_t position) {
    if (!is_coroutine()) handle_ = code_.at_entry([&] { return begin_coroutine(); });
    set_position(position);
    Ir outcome = code_.intrinsic("llvm.coro.suspend", {}, {no_token(), no()});
    LLVMBasicBlockRef resumed = code_.new_block();
    LLVMAddCase(LLVMBuildSwitch(code_.get(), outcome, exit_, 1), Code::like(outcome, 0), resumed);
    code_.continue_in(resumed);
  }

  // Publishes `value` to the other lanes. All lanes of this round get here and wait at `ready`, so
  // exactly they are resumed in the next round.
  void exchange(Ir value) {
    Ir lane = code_.binary(LLVMURem, given(index), code_.int32(lane_count));
    code_.write(value, word_at(given(scratch), layout_.offered, lane));
    wait_at(ready);
  }

  void end_thread() const {
    if (is_coroutine()) set_position(finished);
    LLVMBuildBr(code_.get(), exit_);
    code_.continue_in(exit_);
    if (is_coroutine()) code_.intrinsic("llvm.coro.end", {}, {handle_, no(), no_token()});
    LLVMBuildRetVoid(code_.get());
  }

  // A local copy of the arguments is aligned, and LLVM knows that no store to a buffer aliases it.
  Ir copy_of_arguments(Ir grid) const {
    Ir copy = code_.variable(code_.bytes_type(kernel_.argument_bytes()));
    for (uint32_t offset = 0; offset < kernel_.argument_bytes(); offset += sizeof(uint64_t)) {
      Ir source = code_.offset(grid, sizeof(module::CpuGrid) + offset);
      code_.write(code_.load(code_.type(DType::u64), source), code_.offset(copy, offset));
    }
    return copy;
  }

  void emit_entry(uint64_t frame_bytes) {
    LLVMTypeRef pointer = code_.pointer_type();
    Ir entry = code_.start_function(kernel_.symbol, code_.void_type(),
                                    {pointer, code_.type(DType::i64), pointer, pointer});
    set_cpu_attributes(code_, entry, target_);
    Ir grid = LLVMGetParam(entry, 0);
    Ir task = LLVMGetParam(entry, 1);
    Ir memory = LLVMGetParam(entry, 2);
    Ir state = LLVMGetParam(entry, 3);
    std::vector<Ir> values{copy_of_arguments(grid), memory,
                           code_.offset(memory, kernel_.fixed_bytes), state};
    values.resize(first_axis + 6);
    for (uint64_t axis = 0; axis < 3; ++axis) {
      Ir count = code_.load(word_, code_.offset(grid, axis * word_bytes));
      values[first_axis + axis] =
          code_.resize(code_.binary(LLVMURem, task, code_.resize(count, 64)), 32);
      values[first_axis + 3 + axis] = count;
      task = code_.binary(LLVMUDiv, task, code_.resize(count, 64));
    }
    const auto frame_of = [&](Ir thread) {
      return code_.offset(code_.offset(memory, layout_.frames), thread, frame_bytes);
    };
    code_.for_each(thread_count_, [&](Ir thread) {
      values[frame] = frame_of(thread);
      values[index] = thread;
      code_.call(function_, values);
    });
    if (is_coroutine()) emit_rounds(memory, state, frame_of);
    LLVMBuildRetVoid(code_.get());
  }

  // Once a thread has stopped early, none may go on to read what it has left unwritten.
  Ir unless_stopped(Ir state, Ir condition) const {
    return code_.select(fuel_.has_stopped(state), no(), condition);
  }

  // Each iteration of the outer loop takes all threads to their next barrier.
  void emit_rounds(Ir memory, Ir state, const std::function<Ir(Ir)>& frame_of) const {
    for (uint32_t absent = thread_count_; absent % lane_count != 0; ++absent) {
      code_.write(code_.constant(word_, finished),
                  word_at(memory, layout_.positions, code_.int32(absent)));
    }
    code_.repeat([&] {
      Ir waiting = code_.variable_with(code_.int32(0));
      code_.for_each(subgroup_count(), [&](Ir subgroup) {
        Ir first = code_.binary(LLVMMul, subgroup, code_.int32(lane_count));
        Ir positions = word_at(memory, layout_.positions, first);
        emit_subgroup_rounds(memory, state, positions, [&](Ir lane) {
          code_.intrinsic("llvm.coro.resume", {}, {frame_of(code_.binary(LLVMAdd, first, lane))});
        });
        // The threads at the barrier are resumed in the next iteration, when all others have
        // arrived.
        Ir reached = read_lanes(positions);
        Ir barrier = code_.constant(word_, at_barrier);
        code_.store(
            code_.select(code_.compare(LLVMIntEQ, reached, barrier), code_.int32(ready), reached),
            positions);
        code_.write(code_.binary(LLVMOr, code_.read(waiting), lanes_equal(reached, barrier)),
                    waiting);
      });
      return unless_stopped(state, code_.is_set(code_.read(waiting)));
    });
  }

  // Resumes the lanes that wait at the earliest place, until each is at a barrier or has finished.
  void emit_subgroup_rounds(Ir memory, Ir state, Ir positions,
                            const std::function<void(Ir)>& resume) const {
    code_.repeat([&] {
      Ir reached = read_lanes(positions);
      Ir earliest = code_.intrinsic("llvm.vector.reduce.umin", {LLVMTypeOf(reached)}, {reached});
      Ir can_go = unless_stopped(
          state, code_.compare(LLVMIntULT, earliest, code_.constant(word_, at_barrier)));
      code_.branch(can_go, [&] {
        Ir active = lanes_equal(reached, earliest);
        code_.write(active, code_.offset(memory, layout_.active));
        code_.store(read_lanes(code_.offset(memory, layout_.offered)),
                    code_.offset(memory, layout_.published));
        code_.for_each_bit(active, resume);
      });
      return can_go;
    });
  }

  Code& code_;
  const target::Target& target_;
  Backend backend_;
  Fuel fuel_;
  LLVMTypeRef word_;
  module::FinalizedKernel kernel_;
  uint32_t thread_count_ = 0;
  Layout layout_;
  Ir function_ = nullptr;
  LLVMBasicBlockRef exit_ = nullptr;
  Ir handle_ = nullptr;
  Ir size_marker_ = nullptr;
  uint32_t meeting_count_ = 0;
};

}  // namespace

std::unique_ptr<TargetHooks> make_cpu_hooks(Code& code, const target::Target& target) {
  return std::make_unique<CpuHooks>(code, target);
}

}  // namespace anyshape::native::finalizer
