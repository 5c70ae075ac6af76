#include "native/finalize/targets/gpu.h"

#include <utility>

#include "base/align.h"
#include "base/error.h"

namespace anyshape::native::finalizer {
namespace {

/// Lays out kernel parameters as a driver does: each at the next multiple of its size.
class Parameters {
 public:
  explicit Parameters(const Code& code) : code_(code) {}

  void add_address() { add(LLVMPointerTypeInContext(code_.context(), device_space), 8); }
  void add_integer(uint32_t bytes) { add(LLVMIntTypeInContext(code_.context(), 8 * bytes), bytes); }

  /// Pads up to `end` with words, after any bytes and shorts that are needed to align them.
  void fill(uint32_t end) {
    while (end_ < end) add_integer(end_ % 2 != 0 ? 1 : end_ % 4 != 0 ? 2 : 4);
  }

  const std::vector<LLVMTypeRef>& types() const { return types_; }

  /// The block in the thread's own memory. LLVM removes it, unless it is read at a variable index.
  Ir emit_block(Ir function) const {
    Ir block = code_.variable(code_.bytes_type(end_));
    for (uint32_t offset = 0; offset < end_; offset += sizeof(uint32_t)) {
      code_.write(code_.int32(0), code_.offset(block, offset));
    }
    for (size_t i = 0; i < offsets_.size(); ++i) {
      code_.write(LLVMGetParam(function, i), code_.offset(block, offsets_[i]));
    }
    return block;
  }

 private:
  void add(LLVMTypeRef type, uint32_t bytes) {
    types_.push_back(type);
    offsets_.push_back(align_up(end_, bytes));
    end_ = offsets_.back() + bytes;
  }

  const Code& code_;
  std::vector<LLVMTypeRef> types_;
  std::vector<uint32_t> offsets_;
  uint32_t end_ = 0;
};

void add_module_arguments(Parameters& parameters, const module::ArgumentLayout& layout) {
  parameters.add_address();
  parameters.add_integer(sizeof module::LaunchHeader::first_task);
  parameters.add_integer(sizeof module::LaunchHeader::end_task);
  if (module::spills(layout)) return parameters.add_address();
  for (int i = 0; i < layout.address_count; ++i) parameters.add_address();
  for (const module::ArgumentLayout::Scalar& scalar : layout.scalars) {
    parameters.fill(sizeof(module::LaunchHeader) + scalar.offset - (size_of(scalar.type) - 1));
    parameters.add_integer(size_of(scalar.type));
  }
}

Parameters parameters_of(const Code& code, const Interface& interface) {
  Parameters parameters(code);
  if (interface.arguments) add_module_arguments(parameters, *interface.arguments);
  parameters.fill(interface.kernel.buffers_offset());
  for (size_t i = 0; i < interface.kernel.buffers.size(); ++i) {
    parameters.add_address();
    parameters.add_integer(sizeof module::BufferArgument::bytes);
  }
  return parameters;
}

// With 0 bytes this declares the dynamic shared memory, whose size the launch gives.
Ir add_workgroup_memory(const Code& code, const std::string& name, uint32_t bytes) {
  LLVMTypeRef type = code.bytes_type(bytes);
  Ir memory = LLVMAddGlobalInAddressSpace(code.module(), type, name.c_str(), workgroup_space);
  LLVMSetAlignment(memory, block_alignment);
  if (bytes != 0) {
    LLVMSetInitializer(memory, LLVMGetUndef(type));
    LLVMSetLinkage(memory, LLVMInternalLinkage);
  }
  return memory;
}

Ir emit_present_lanes(const Code& code, Ir thread, uint32_t threads, int lanes) {
  Ir all = code.int64(~uint64_t{0} >> (64 - lanes));
  const uint32_t rest = threads % lanes;
  if (rest == 0) return all;
  return code.select(code.compare(LLVMIntULT, thread, code.int32(threads - rest)), all,
                     code.int64((uint64_t{1} << rest) - 1));
}

}  // namespace

unsigned gpu_address_space(spv::StorageClass storage, unsigned private_space) {
  switch (storage) {
    case spv::StorageClassUniform:
    case spv::StorageClassStorageBuffer:
    case spv::StorageClassPhysicalStorageBuffer:
      return device_space;
    case spv::StorageClassWorkgroup:
      return workgroup_space;
    default:
      return private_space;
  }
}

GpuKernel begin_gpu_kernel(Code& code, const Interface& interface, const target::Target& target,
                           uint32_t most_fixed_bytes, const std::function<Ir(char)>& thread_id) {
  GpuKernel kernel{.description = interface.kernel};
  module::FinalizedKernel& description = kernel.description;
  description.fixed_bytes = align_up(description.fixed_bytes, block_alignment);
  if (const uint32_t bytes = description.fixed_bytes + description.least_sized_bytes;
      bytes > target.machine.workgroup_bytes) {
    fail(ErrorCode::unsupported,
         "the kernel '{}' has {} bytes of workgroup memory, but {} grants only {}",
         description.symbol, bytes, target.name, target.machine.workgroup_bytes);
  }
  const bool is_moved = description.fixed_bytes > most_fixed_bytes;
  if (is_moved && description.least_sized_bytes != 0) {
    fail(ErrorCode::unsupported,
         "the kernel '{}' has {} bytes of workgroup memory beside an array that is sized at the "
         "launch, but {} grants only {}",
         description.symbol, description.fixed_bytes, target.name, most_fixed_bytes);
  }
  if (is_moved) description.least_sized_bytes = std::exchange(description.fixed_bytes, 0);
  const Parameters parameters = parameters_of(code, interface);
  kernel.function = code.start_function(description.symbol, code.void_type(), parameters.types());
  code.mark(kernel.function, "convergent");

  Thread& thread = kernel.thread;
  thread.arguments = parameters.emit_block(kernel.function);
  thread.sized_memory = add_workgroup_memory(code, description.symbol + "$sized", 0);
  thread.fixed_memory =
      is_moved ? thread.sized_memory
               : add_workgroup_memory(code, description.symbol + "$fixed", description.fixed_bytes);
  thread.index = code.int32(0);
  for (int axis = 2; axis >= 0; --axis) {
    if (description.threads[axis] == 1) continue;
    Ir before = code.binary(LLVMMul, thread.index, code.int32(description.threads[axis]));
    thread.index = code.binary(LLVMAdd, before,
                               code.mark_below(thread_id("xyz"[axis]), description.threads[axis]));
  }
  kernel.lanes = emit_present_lanes(code, thread.index, interface.thread_count(),
                                    target.machine.subgroup_size);
  return kernel;
}

}  // namespace anyshape::native::finalizer
