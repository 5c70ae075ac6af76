#include "native/memory.h"

#include <algorithm>
#include <bit>

namespace anyshape::native {
namespace {

constexpr int64_t most_fill_elements = 4096;

}  // namespace

Ir Memory::read(const Buffer& buffer, int lanes, Ir pointer) {
  Ir value = builder_.load(builder_.memory_type(buffer.type, lanes), pointer);
  if (buffer.is_read_only) {
    constexpr std::string_view kind = "invariant.load";
    LLVMContextRef context = builder_.context();
    LLVMSetMetadata(value, LLVMGetMDKindIDInContext(context, kind.data(), kind.size()),
                    LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, nullptr, 0)));
  }
  return value;
}

Ir Memory::fill_array(DType type, uint64_t fill, int64_t elements) {
  elements = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(elements)));
  Ir& array = fill_arrays_[{type, fill, elements}];
  if (array != nullptr) return array;
  LLVMTypeRef element = builder_.memory_type(type);
  std::vector<Ir> values(elements, builder_.constant(element, fill));
  Ir contents = LLVMConstArray2(element, values.data(), values.size());
  array = LLVMAddGlobal(builder_.module(), LLVMTypeOf(contents), "");
  LLVMSetInitializer(array, contents);
  LLVMSetGlobalConstant(array, 1);
  LLVMSetLinkage(array, LLVMPrivateLinkage);
  LLVMSetAlignment(array, 64);
  return array;
}

// A guard that is uniform across lanes needs no masked load: it selects the base pointer, of the
// buffer or of an array of the fill value. That select is hoisted out of the loops that only
// advance the pointer, so a padded convolution runs the same micro-kernel as a GEMM.
Ir Memory::load_whole(const Buffer& buffer, const sym::Expr& first, int lanes,
                      const std::vector<sym::Expr>& guards, uint64_t fill) {
  LLVMTypeRef element = builder_.memory_type(buffer.type);
  if (guards.empty()) return read(buffer, lanes, indices_.pointer(element, buffer.base, first));
  int depth = 0;
  for (const sym::Expr& guard : guards) depth = std::max(depth, indices_.depth_of(guard));
  sym::Expr step = first - first.offset() - indices_.outer_part(first, depth);
  if (step.range().min < 0 || step.range().max > most_fill_elements - lanes) {
    step = 0;
    depth = std::max(depth, indices_.depth_of(first));
  }
  Ir inside = indices_.all_hold(guards);
  Ir start = indices_.emit_at(depth, [&] {
    return builder_.select(inside, indices_.pointer(element, buffer.base, first - step),
                           fill_array(buffer.type, fill, step.range().max + lanes));
  });
  return read(buffer, lanes, builder_.element_pointer(element, start, indices_.value(step)));
}

Ir Memory::load_strided(const Buffer& buffer, const Indices::Ramp& ramp) {
  LLVMTypeRef element = builder_.memory_type(buffer.type);
  Ir first = indices_.pointer(element, buffer.base, ramp.first);
  Ir result = LLVMGetPoison(builder_.memory_type(buffer.type, indices_.lanes()));
  for (int lane = 0; lane < indices_.lanes(); ++lane) {
    Ir value =
        read(buffer, 1, builder_.element_pointer(element, first, indices_.value(ramp.step * lane)));
    result = LLVMBuildInsertElement(builder_.get(), result, value, builder_.int32(lane), "");
  }
  return result;
}

Ir Memory::pointers(const Buffer& buffer, const sym::Expr& index) {
  LLVMTypeRef element = builder_.memory_type(buffer.type);
  const auto ramp = indices_.as_ramp(index);
  const sym::Expr first = ramp ? ramp->first : 0;
  Ir base = indices_.pointer(element, buffer.base, first);
  return builder_.element_pointer(element, base,
                                  builder_.splat(indices_.value(index - first), indices_.lanes()));
}

// Works round a fault of LLVM 19: if one register's part of a mask is found to be constant false
// only late, it can be taken for true and loaded. So a partly constant mask is combined with a
// false that is opaque to LLVM.
Ir Memory::load_mask(const std::vector<sym::Expr>& guards) {
  if (guards.empty()) return LLVMConstAllOnes(builder_.type(DType::boolean));
  Ir mask = indices_.all_hold(guards);
  const auto is_fixed = [&](const sym::Expr& guard) {
    return indices_.depends_only_on_lane(guard);
  };
  if (std::all_of(guards.begin(), guards.end(), is_fixed) ||
      std::none_of(guards.begin(), guards.end(), is_fixed)) {
    return mask;
  }
  Ir hidden_false = indices_.emit_at(0, [&] {
    Ir zero = builder_.load(builder_.type(DType::i32), fill_array(DType::i32, 0, 1));
    LLVMSetVolatile(zero, 1);
    return builder_.compare(LLVMIntNE, zero, builder_.int32(0));
  });
  return builder_.binary(LLVMOr, mask, hidden_false);
}

Ir Memory::load(const Buffer& buffer, const sym::Expr& index, const std::vector<sym::Expr>& guards,
                uint64_t fill) {
  const int lanes = indices_.lanes();
  LLVMTypeRef element = builder_.memory_type(buffer.type);
  const auto ramp = indices_.as_ramp(index);
  const bool is_masked = std::any_of(
      guards.begin(), guards.end(), [&](const sym::Expr& guard) { return indices_.varies(guard); });
  Ir value = nullptr;
  if (ramp && !is_masked && (ramp->step == 0 || ramp->step == 1)) {
    value = load_whole(buffer, ramp->first, ramp->step == 0 ? 1 : lanes, guards, fill);
  } else if (ramp && guards.empty()) {
    value = load_strided(buffer, *ramp);
  } else {
    const bool is_contiguous = ramp && ramp->step == 1;
    Ir address = is_contiguous ? indices_.pointer(element, buffer.base, ramp->first)
                               : pointers(buffer, index);
    Ir mask = load_mask(guards);
    value = builder_.intrinsic(
        is_contiguous ? "llvm.masked.load" : "llvm.masked.gather",
        {Builder::widened(element, lanes), LLVMTypeOf(address)},
        {address, builder_.int32(size_of(buffer.type)), builder_.splat(mask, lanes),
         builder_.splat(builder_.constant(element, fill), lanes)});
  }
  if (buffer.type != DType::boolean) return value;
  return builder_.compare(LLVMIntNE, value, LLVMConstNull(element));
}

void Memory::store(const Buffer& buffer, const sym::Expr& index, Ir value, Ir mask,
                   bool rewrites_all) {
  LLVMTypeRef element = builder_.memory_type(buffer.type);
  const int lanes = indices_.varies(index) ? indices_.lanes() : 1;
  LLVMTypeRef type = Builder::widened(element, lanes);
  value = builder_.splat(value, lanes);
  if (buffer.type == DType::boolean) value = LLVMBuildZExt(builder_.get(), value, type, "");

  const auto ramp = indices_.as_ramp(index);
  const bool is_contiguous = ramp && (lanes == 1 || ramp->step == 1);
  if (mask == nullptr && ramp && !is_contiguous) {
    Ir first = indices_.pointer(element, buffer.base, ramp->first);
    for (int lane = 0; lane < lanes; ++lane) {
      Ir pointer = builder_.element_pointer(element, first, indices_.value(ramp->step * lane));
      builder_.store(LLVMBuildExtractElement(builder_.get(), value, builder_.int32(lane), ""),
                     pointer);
    }
    return;
  }
  Ir address =
      is_contiguous ? indices_.pointer(element, buffer.base, ramp->first) : pointers(buffer, index);
  if (is_contiguous && (mask == nullptr || rewrites_all)) {
    if (mask != nullptr) value = builder_.select(mask, value, builder_.load(type, address));
    builder_.store(value, address);
    return;
  }
  if (mask == nullptr) mask = LLVMConstAllOnes(builder_.type(DType::boolean, lanes));
  builder_.intrinsic(is_contiguous ? "llvm.masked.store" : "llvm.masked.scatter",
                     {type, LLVMTypeOf(address)},
                     {value, address, builder_.int32(size_of(buffer.type)), mask});
}

}  // namespace anyshape::native
