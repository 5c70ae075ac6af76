// The lanes of a wavefront run in lockstep, and LLVM reconverges them after each branch.
//
// This differs from the other targets in one case: lanes that leave a loop in different iterations
// may run the code before their `break` together.

#include <llvm/IR/Instructions.h>
#include <llvm/IR/LLVMContext.h>

#include "base/error.h"
#include "native/backend.h"
#include "native/finalize/targets/gpu.h"

namespace anyshape::native::finalizer {
namespace {

constexpr unsigned private_space = 5;
constexpr int oldest_generation = 0x900;
constexpr int swizzled_lanes = 32;
constexpr int code_object_version = 500;
// Of grid_size_x in hsa_kernel_dispatch_packet_t. It counts threads, and y and z follow it.
constexpr uint64_t grid_size_offset = 12;

template <typename... Kinds>
void set_scope_of(llvm::Value* atomic, llvm::SyncScope::ID scope) {
  ((llvm::isa<Kinds>(atomic) ? llvm::cast<Kinds>(atomic)->setSyncScopeID(scope) : void()), ...);
}

class AmdgpuHooks final : public TargetHooks {
 public:
  AmdgpuHooks(Code& code, const target::Target& target)
      : code_(code),
        target_(target),
        lanes_(target.machine.subgroup_size),
        backend_(code, target, lanes_ == 64 ? "+wavefrontsize64" : "+wavefrontsize32"),
        matrix_unit_(make_matrix_unit(code, target)) {
    constexpr std::string_view flag = "amdhsa_code_object_version";
    LLVMAddModuleFlag(code.module(), LLVMModuleFlagBehaviorError, flag.data(), flag.size(),
                      LLVMValueAsMetadata(code.int32(code_object_version)));
  }

  int lanes() const override { return lanes_; }
  unsigned address_space(spv::StorageClass storage) const override {
    return gpu_address_space(storage, private_space);
  }

  Thread begin(const Interface& interface) override {
    is_uniform_ = interface.is_uniform();
    if (interface.arguments) {
      code_.estimate_exp2 = [this](Ir x) { return code_.elementwise("llvm.amdgcn.exp2", {x}); };
    }
    kernel_ = begin_gpu_kernel(
        code_, interface, target_, target_.machine.workgroup_bytes, [&](char axis) {
          return code_.intrinsic(fmt::format("llvm.amdgcn.workitem.id.{}", axis), {}, {});
        });
    declare_as_kernel(interface);
    Thread thread = kernel_.thread;
    Ir packet = code_.intrinsic("llvm.amdgcn.dispatch.ptr", {}, {});
    for (size_t axis = 0; axis < 3; ++axis) {
      thread.workgroup[axis] =
          code_.intrinsic(fmt::format("llvm.amdgcn.workgroup.id.{}", "xyz"[axis]), {}, {});
      Ir threads = code_.read(code_.type(DType::u32),
                              code_.offset(packet, grid_size_offset + axis * sizeof(uint32_t)));
      thread.workgroup_count[axis] =
          code_.binary(LLVMUDiv, threads, code_.int32(interface.kernel.threads[axis]));
    }
    return thread;
  }

  Bytes finish() override {
    LLVMBuildRetVoid(code_.get());
    backend_.optimize(gpu_passes);
    add_description(code_, kernel_.description);
    return backend_.emit();
  }

  // The instruction itself orders no memory.
  void barrier() override {
    emit_fence(LLVMAtomicOrderingRelease, "workgroup");
    code_.intrinsic("llvm.amdgcn.s.barrier", {}, {});
    emit_fence(LLVMAtomicOrderingAcquire, "workgroup");
  }

  void fence(bool is_device_wide) override {
    emit_fence(LLVMAtomicOrderingAcquireRelease, is_device_wide ? "agent" : "workgroup");
  }

  void keep_on_device(Ir atomic) override { set_scope(atomic, "agent"); }

  Ir converge() override {
    if (is_uniform_) return kernel_.lanes;
    code_.intrinsic("llvm.amdgcn.wave.barrier", {}, {});
    return ballot(nullptr, code_.constant(code_.type(DType::boolean), 1));
  }

  Ir ballot(Ir /*active*/, Ir condition) override {
    LLVMTypeRef mask = LLVMIntTypeInContext(code_.context(), lanes_);
    return code_.resize(code_.intrinsic("llvm.amdgcn.ballot", {mask}, {condition}), 64);
  }

  Ir shuffle(Ir /*active*/, Ir value, Ir lane) override {
    Ir byte = code_.binary(LLVMMul, lane, code_.int32(sizeof(uint32_t)));
    return code_.intrinsic("llvm.amdgcn.ds.bpermute", {}, {byte, value});
  }

  bool has_butterfly(int bit) const override { return bit < swizzled_lanes; }

  // Within a quad, DPP permutes an operand for free. Its control has two bits for each lane's
  // source. A swizzle's has masks of five bits to AND, OR and XOR a lane's number with.
  Ir butterfly(Ir value, int bit) override {
    if (bit > 2) {
      return code_.intrinsic("llvm.amdgcn.ds.swizzle", {},
                             {value, code_.int32(bit << 10 | (swizzled_lanes - 1))});
    }
    int control = 0;
    for (int lane = 0; lane < 4; ++lane) control |= (lane ^ bit) << 2 * lane;
    Ir all = code_.int32(0xF);
    return code_.intrinsic("llvm.amdgcn.update.dpp", {LLVMTypeOf(value)},
                           {code_.int32(0), value, code_.int32(control), all, all,
                            code_.constant(code_.type(DType::boolean), 1)});
  }

  // From RDNA 3 on, the instruction is told each operand's sign.
  Ir add_dot_product(Ir a, Ir b, Ir sum) override {
    const int generation = target_.generation;
    Ir is_signed = code_.constant(code_.type(DType::boolean), 1);
    Ir saturates = code_.constant(code_.type(DType::boolean), 0);
    if (generation >= 0x1100) {
      return code_.intrinsic("llvm.amdgcn.sudot4", {},
                             {is_signed, a, is_signed, b, sum, saturates});
    }
    const bool has_it = generation == 0x906 || generation == 0x908 || generation == 0x90a ||
                        generation >> 4 == 0x94 || generation >> 4 == 0x103;
    return has_it ? code_.intrinsic("llvm.amdgcn.sdot4", {}, {a, b, sum, saturates}) : nullptr;
  }

  const MatrixUnit* matrix_unit() const override { return matrix_unit_.get(); }

 private:
  void declare_as_kernel(const Interface& interface) const {
    Ir function = kernel_.function;
    LLVMSetFunctionCallConv(function, LLVMAMDGPUKERNELCallConv);
    LLVMSetVisibility(function, LLVMProtectedVisibility);
    code_.mark(function, "amdgpu-flat-work-group-size",
               fmt::format("{0},{0}", interface.thread_count()));
    code_.mark(function, "uniform-work-group-size", "true");
    std::array<LLVMMetadataRef, 3> size{};
    for (size_t axis = 0; axis < 3; ++axis) {
      size[axis] = LLVMValueAsMetadata(code_.int32(interface.kernel.threads[axis]));
    }
    constexpr std::string_view kind = "reqd_work_group_size";
    LLVMGlobalSetMetadata(function,
                          LLVMGetMDKindIDInContext(code_.context(), kind.data(), kind.size()),
                          LLVMMDNodeInContext2(code_.context(), size.data(), size.size()));
  }

  // LLVM 19's C API has no scopes, and the default one flushes caches for the whole system.
  void set_scope(Ir atomic, const char* scope) const {
    set_scope_of<llvm::FenceInst, llvm::LoadInst, llvm::StoreInst, llvm::AtomicRMWInst,
                 llvm::AtomicCmpXchgInst>(
        llvm::unwrap(atomic), llvm::unwrap(code_.context())->getOrInsertSyncScopeID(scope));
  }

  void emit_fence(LLVMAtomicOrdering ordering, const char* scope) const {
    set_scope(LLVMBuildFence(code_.get(), ordering, 0, ""), scope);
  }

  Code& code_;
  const target::Target& target_;
  int lanes_;
  Backend backend_;
  std::unique_ptr<MatrixUnit> matrix_unit_;
  GpuKernel kernel_;
  bool is_uniform_ = false;
};

}  // namespace

std::unique_ptr<TargetHooks> make_amdgpu_hooks(Code& code, const target::Target& target) {
  if (target.generation < oldest_generation) {
    fail(ErrorCode::unsupported, "target '{}' is not supported; the oldest is gfx{:x}", target.name,
         oldest_generation);
  }
  if (!Backend::knows(target)) {
    fail(ErrorCode::unsupported, "target '{}' is not supported: this build's LLVM does not know it",
         target.name);
  }
  return std::make_unique<AmdgpuHooks>(code, target);
}

}  // namespace anyshape::native::finalizer
