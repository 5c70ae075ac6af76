// With independent thread scheduling, a warp need not reconverge after a branch, so `activemask`
// may give only some of the lanes that should reach an instruction together. They reconverge
// explicitly instead: see `meet`.

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "native/backend.h"
#include "native/finalize/targets/gpu.h"
#include "native/finalize/targets/nvptx_peepholes.h"

namespace anyshape::native::finalizer {
namespace {

constexpr int lane_count = 32;
constexpr uint32_t most_threads_in_z = 64;
// More shared memory than this has to be dynamic.
constexpr uint32_t most_static_bytes = 48 * 1024;
constexpr int ampere = 80;
constexpr int copy_bytes = 16;
// A barrier comes after every call of `converge`.
constexpr int32_t at_barrier = std::numeric_limits<int32_t>::max();
// If a loop carries this many words, or is that of attention on matrices, ptxas may spill a few
// registers to fit one more workgroup on a multiprocessor.
constexpr uint64_t many_carried_words = 64;

// The largest number of words that the phis of any one block carry.
uint64_t carried_words(const Code& code, Ir function) {
  LLVMTargetDataRef layout = LLVMGetModuleDataLayout(code.module());
  uint64_t most = 0;
  for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block != nullptr;
       block = LLVMGetNextBasicBlock(block)) {
    uint64_t bytes = 0;
    for (Ir phi = LLVMGetFirstInstruction(block); LLVMIsAPHINode(phi) != nullptr;
         phi = LLVMGetNextInstruction(phi)) {
      bytes += LLVMStoreSizeOfType(layout, LLVMTypeOf(phi));
    }
    most = std::max(most, bytes / 4);
  }
  return most;
}

// Falls back to the newest architecture that LLVM knows, since a driver compiles PTX for any later
// card.
target::Target newest_known(target::Target target) {
  while (!Backend::knows(target)) target.processor = fmt::format("sm_{}", --target.generation);
  return target;
}

class NvptxHooks final : public TargetHooks {
 public:
  NvptxHooks(Code& code, const target::Target& target)
      : code_(code),
        target_(target),
        backend_(code, newest_known(target)),
        matrix_unit_(make_matrix_unit(code, target)) {}

  int lanes() const override { return lane_count; }
  unsigned address_space(spv::StorageClass storage) const override {
    return gpu_address_space(storage, 0);
  }

  Thread begin(const Interface& interface) override {
    const std::array<uint32_t, 3>& threads = interface.kernel.threads;
    if (threads[2] > most_threads_in_z) {
      fail(ErrorCode::unsupported, "the kernel '{}' has {} threads along z, but {} grants only {}",
           interface.kernel.symbol, threads[2], target_.name, most_threads_in_z);
    }
    has_meetings_ = interface.has_subgroup_operations && !interface.is_uniform();
    if (interface.arguments) {
      code_.estimate_exp2 = [this](Ir x) {
        has_estimates_ = true;
        return code_.intrinsic("llvm.nvvm.ex2.approx.ftz.f", {}, {x});
      };
    }
    kernel_ = begin_gpu_kernel(code_, interface, target_, most_static_bytes,
                               [&](char axis) { return special_register("tid", axis); });
    LLVMSetFunctionCallConv(kernel_.function, LLVMPTXKernelCallConv);
    annotate("kernel", 1);
    Thread thread = kernel_.thread;
    for (size_t axis = 0; axis < 3; ++axis) {
      const char letter = "xyz"[axis];
      annotate(fmt::format("reqntid{}", letter), threads[axis]);
      thread.workgroup[axis] = special_register("ctaid", letter);
      thread.workgroup_count[axis] = special_register("nctaid", letter);
    }
    warp_ = code_.resize(kernel_.lanes, 32);
    return thread;
  }

  Bytes finish() override {
    LLVMBuildRetVoid(code_.get());
    backend_.optimize(gpu_passes);
    if (target_.generation >= ampere)
      use_sm80_instructions(code_, kernel_.function, has_estimates_);
    const bool wants_registers =
        has_estimates_ || carried_words(code_, kernel_.function) >= many_carried_words;
    std::string text = std::string(backend_.emit().text()) + module::describe(kernel_.description);
    // The directive is patched into the text, since LLVM has already read all annotations.
    if (wants_registers) text.insert(text.find("\n.reqntid"), "\n.minnctapersm 1");
    return Bytes::copy(text.data(), text.size());
  }

  void barrier() override {
    // Lanes at an earlier `converge` may still be waiting for these lanes, so they must meet first.
    if (has_meetings_) meet(at_barrier);
    code_.intrinsic("llvm.nvvm.barrier0", {}, {});
  }

  void fence(bool is_device_wide) override {
    code_.intrinsic(is_device_wide ? "llvm.nvvm.membar.gl" : "llvm.nvvm.membar.cta", {}, {});
  }

  Ir converge() override {
    return has_meetings_ ? code_.resize(meet(++meeting_count_), 64) : kernel_.lanes;
  }

  Ir ballot(Ir active, Ir condition) override {
    Ir mask = code_.resize(active, 32);
    Ir votes = code_.intrinsic("llvm.nvvm.vote.ballot.sync", {}, {mask, condition});
    return code_.resize(votes, 64);
  }

  Ir shuffle(Ir active, Ir value, Ir lane) override {
    return code_.intrinsic("llvm.nvvm.shfl.sync.idx.i32", {},
                           {code_.resize(active, 32), value, lane, code_.int32(lane_count - 1)});
  }

  bool has_butterfly(int /*bit*/) const override { return true; }

  Ir butterfly(Ir value, int bit) override {
    return code_.intrinsic("llvm.nvvm.shfl.sync.bfly.i32", {},
                           {code_.int32(-1), value, code_.int32(bit), code_.int32(lane_count - 1)});
  }

  Ir add_dot_product(Ir a, Ir b, Ir sum) override {
    return code_.pure_assembly("dp4a.s32.s32 $0, $1, $2, $3;", "=r,r,r,r", LLVMTypeOf(sum),
                               {a, b, sum});
  }

  const MatrixUnit* matrix_unit() const override { return matrix_unit_.get(); }

  // LLVM 19's intrinsics need both addresses to have one width.
  bool start_copy(Ir destination, Ir source, Ir condition) override {
    if (target_.generation < ampere) return false;
    if (condition == code_.constant(code_.type(DType::boolean), 1)) {
      code_.assembly("cp.async.cg.shared.global [$0], [$1], 16;", "r,l,~{memory}", {},
                     {destination, source});
    } else {
      Ir bytes = code_.select(condition, code_.int32(copy_bytes), code_.int32(0));
      code_.assembly("cp.async.cg.shared.global [$0], [$1], 16, $2;", "r,l,r,~{memory}", {},
                     {destination, source, bytes});
    }
    return true;
  }

  void commit_copies() override {
    if (target_.generation >= ampere) code_.intrinsic("llvm.nvvm.cp.async.commit.group", {}, {});
  }

  void wait_for_copies(uint32_t unfinished_groups) override {
    if (target_.generation < ampere) return;
    code_.intrinsic("llvm.nvvm.cp.async.wait.group", {}, {code_.int32(unfinished_groups)});
  }

 private:
  Ir special_register(const char* name, char axis) const {
    return code_.intrinsic(fmt::format("llvm.nvvm.read.ptx.sreg.{}.{}", name, axis), {}, {});
  }

  void annotate(const std::string& key, uint32_t value) const {
    std::array parts{LLVMValueAsMetadata(kernel_.function),
                     LLVMMDStringInContext2(code_.context(), key.data(), key.size()),
                     LLVMValueAsMetadata(code_.int32(value))};
    LLVMMetadataRef node = LLVMMDNodeInContext2(code_.context(), parts.data(), parts.size());
    LLVMAddNamedMetadataOperand(code_.module(), "nvvm.annotations",
                                LLVMMetadataAsValue(code_.context(), node));
  }

  // Reconverges the warp. A `.sync` instruction waits for each lane of its mask that has not
  // exited, even if that lane runs the same kind of instruction elsewhere in the code. So all lanes
  // of the warp compare their positions. Those at the earliest go on, and are given their mask; the
  // others wait for them in the next comparison.
  Ir meet(int32_t position) {
    Ir place = code_.int32(position);
    Ir here = nullptr;
    code_.repeat([&] {
      here = code_.intrinsic("llvm.nvvm.match.any.sync.i32", {}, {warp_, place});
      Ir living = code_.resize(ballot(warp_, code_.constant(code_.type(DType::boolean), 1)), 32);
      Ir earliest = code_.variable_with(place);
      code_.branch(code_.compare(LLVMIntNE, here, living), [&] {
        code_.for_each_bit(living, [&](Ir lane) {
          Ir other = shuffle(warp_, place, lane);
          code_.write(code_.elementwise("llvm.umin", {code_.read(earliest), other}), earliest);
        });
      });
      return code_.compare(LLVMIntNE, code_.read(earliest), place);
    });
    return here;
  }

  Code& code_;
  const target::Target& target_;
  Backend backend_;
  std::unique_ptr<MatrixUnit> matrix_unit_;
  GpuKernel kernel_;
  Ir warp_ = nullptr;  ///< The lanes that the thread's warp starts with.
  bool has_estimates_ = false;
  bool has_meetings_ = false;
  int32_t meeting_count_ = 0;
};

}  // namespace

std::unique_ptr<TargetHooks> make_nvptx_hooks(Code& code, const target::Target& target) {
  return std::make_unique<NvptxHooks>(code, target);
}

}  // namespace anyshape::native::finalizer
