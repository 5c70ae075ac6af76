#include "native/finalize/built_ins.h"

namespace anyshape::native::finalizer {

Parts emit_mask_words(const Code& code, Ir mask) {
  return {code.resize(mask, 32), code.resize(code.binary(LLVMLShr, mask, code.int64(32)), 32),
          code.int32(0), code.int32(0)};
}

Parts emit_built_in(const Code& code, spv::BuiltIn name, const Interface& interface,
                    const Thread& thread, int lanes) {
  const std::array<uint32_t, 3>& threads = interface.kernel.threads;
  const auto local = [&](size_t axis) {
    const uint32_t stride = (axis > 0 ? threads[0] : 1) * (axis > 1 ? threads[1] : 1);
    return code.binary(LLVMURem, code.binary(LLVMUDiv, thread.index, code.int32(stride)),
                       code.int32(threads[axis]));
  };
  Ir lane = code.binary(LLVMURem, thread.index, code.int32(lanes));
  Ir own = code.binary(LLVMShl, code.int64(1), code.resize(lane, 64));
  Ir below = code.binary(LLVMSub, own, code.int64(1));
  Ir all = code.int64(~uint64_t{0} >> (64 - lanes));
  switch (name) {
    case spv::BuiltInNumWorkgroups:
      return {thread.workgroup_count.begin(), thread.workgroup_count.end()};
    case spv::BuiltInWorkgroupId:
      return {thread.workgroup.begin(), thread.workgroup.end()};
    case spv::BuiltInLocalInvocationId:
      return map_parts(3, local);
    case spv::BuiltInGlobalInvocationId:
      return map_parts(3, [&](size_t axis) {
        Ir first = code.binary(LLVMMul, thread.workgroup[axis], code.int32(threads[axis]));
        return code.binary(LLVMAdd, first, local(axis));
      });
    case spv::BuiltInLocalInvocationIndex:
      return {thread.index};
    case spv::BuiltInNumSubgroups:
      return {code.int32((interface.thread_count() + lanes - 1) / lanes)};
    case spv::BuiltInSubgroupId:
      return {code.binary(LLVMUDiv, thread.index, code.int32(lanes))};
    case spv::BuiltInSubgroupSize:
      return {code.int32(lanes)};
    case spv::BuiltInSubgroupLocalInvocationId:
      return {lane};
    case spv::BuiltInSubgroupEqMask:
      return emit_mask_words(code, own);
    case spv::BuiltInSubgroupLtMask:
      return emit_mask_words(code, below);
    case spv::BuiltInSubgroupLeMask:
      return emit_mask_words(code, code.binary(LLVMOr, below, own));
    case spv::BuiltInSubgroupGeMask:
      return emit_mask_words(code, code.binary(LLVMXor, all, below));
    case spv::BuiltInSubgroupGtMask:
      return emit_mask_words(code, code.binary(LLVMXor, all, code.binary(LLVMOr, below, own)));
    default:
      return {};
  }
}

}  // namespace anyshape::native::finalizer
