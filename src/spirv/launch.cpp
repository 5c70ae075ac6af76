#include "spirv/launch.h"

#include "base/align.h"
#include "spirv/arithmetic.h"

namespace anyshape::spirv {
namespace {

constexpr DType u32 = DType::u32;
constexpr int word_bytes = 4;
constexpr int header_bytes = sizeof(module::LaunchHeader);

}  // namespace

module::ArgumentLayout argument_layout(const kernel::Kernel& kernel) {
  return module::lay_out_arguments(kernel.argument_count(), kernel::scalar_types(kernel));
}

Id device_element(Builder& builder, Id address, DType type, int lanes, bool is_read_only,
                  Id index) {
  constexpr spv::StorageClass storage = spv::StorageClassPhysicalStorageBuffer;
  const Id element = builder.memory_type(type, lanes);
  const Id block = builder.block_type(element, lanes * size_of(type), 0, is_read_only);
  const Id base = builder.pure(spv::OpBitcast, builder.pointer_type(storage, block), {address});
  return builder.pure(spv::OpAccessChain, builder.pointer_type(storage, element),
                      {base, builder.word(0), index});
}

Launch::Launch(Builder& builder, module::ArgumentLayout layout)
    : builder_(builder), layout_(std::move(layout)) {
  const int bytes = header_bytes + (module::spills(layout_) ? 2 * word_bytes : layout_.bytes);
  const int words = align_up(bytes, word_bytes) / word_bytes;
  push_constants_ =
      builder.variable(spv::StorageClassPushConstant,
                       builder.block_type(builder.type(u32), word_bytes, words, false));
}

Id Launch::pushed_word(size_t byte_offset) {
  return builder_.at_entry([&] {
    const Id pointer =
        builder_.pure(spv::OpAccessChain,
                      builder_.pointer_type(spv::StorageClassPushConstant, builder_.type(u32)),
                      {push_constants_, builder_.word(0), builder_.word(byte_offset / word_bytes)});
    return builder_.pure(spv::OpLoad, u32, {pointer});
  });
}

Id Launch::pushed_pair(size_t byte_offset) {
  return builder_.pure(spv::OpCompositeConstruct, builder_.type(u32, 2),
                       {pushed_word(byte_offset), pushed_word(byte_offset + word_bytes)});
}

Id Launch::argument_word(int byte_offset) {
  if (!module::spills(layout_)) return pushed_word(header_bytes + byte_offset);
  const Id pointer = device_element(builder_, pushed_pair(header_bytes), u32, 1, true,
                                    builder_.word(byte_offset / word_bytes));
  return builder_.pure(spv::OpLoad, u32, {pointer, spv::MemoryAccessAlignedMask, word_bytes});
}

Id Launch::argument_pair(int byte_offset) {
  return builder_.pure(spv::OpCompositeConstruct, builder_.type(u32, 2),
                       {argument_word(byte_offset), argument_word(byte_offset + word_bytes)});
}

Id Launch::address(int position) {
  return builder_.at_entry(
      [&] { return argument_pair(module::ArgumentLayout::address_offset(position)); });
}

Id Launch::scalar(int position) {
  const module::ArgumentLayout::Scalar place = layout_.scalars[position];
  return builder_.at_entry([&] {
    if (place.type == DType::i64) {
      return builder_.pure(spv::OpBitcast, place.type, {argument_pair(place.offset)});
    }
    Id word = argument_word(place.offset);
    if (const int skipped = 8 * (place.offset % word_bytes); skipped != 0) {
      word = builder_.pure(spv::OpShiftRightLogical, u32, {word, builder_.word(skipped)});
    }
    return emit_cast(builder_, place.type, u32, word);
  });
}

Id Launch::workgroup_number() {
  const auto component = [&](spv::BuiltIn name, uint32_t axis) {
    return builder_.pure(spv::OpCompositeExtract, u32,
                         {builder_.built_in(name, builder_.type(u32, 3)), axis});
  };
  const Id row = builder_.pure(
      spv::OpIMul, u32,
      {component(spv::BuiltInWorkgroupId, 1), component(spv::BuiltInNumWorkgroups, 0)});
  return builder_.pure(spv::OpIAdd, u32, {row, component(spv::BuiltInWorkgroupId, 0)});
}

Id Launch::task() { return builder_.pure(spv::OpIAdd, u32, {first_task(), workgroup_number()}); }

Id Launch::has_task() {
  const Id count = builder_.pure(
      spv::OpISub, u32, {pushed_word(offsetof(module::LaunchHeader, end_task)), first_task()});
  return builder_.pure(spv::OpULessThan, DType::boolean, {workgroup_number(), count});
}

Id Launch::hidden_zero() {
  const Id aligned = pushed_word(offsetof(module::LaunchHeader, fault_address));
  return builder_.pure(spv::OpBitwiseAnd, u32, {aligned, builder_.word(1)});
}

void Launch::report_fault(int site, DType type, Id index, Id extent) {
  const Id record = pushed_pair(offsetof(module::LaunchHeader, fault_address));
  const auto word_at = [&](size_t byte_offset) {
    return device_element(builder_, record, u32, 1, false, builder_.word(byte_offset / word_bytes));
  };
  const auto write = [&](size_t byte_offset, Id value) {
    const bool is_wide = type == DType::i64;
    const Id high =
        builder_.pure(spv::OpShiftRightArithmetic, type, {value, builder_.word(is_wide ? 32 : 31)});
    for (const Id half : {value, high}) {
      builder_.statement(spv::OpStore, {word_at(byte_offset), emit_cast(builder_, u32, type, half),
                                        spv::MemoryAccessAlignedMask, word_bytes});
      byte_offset += word_bytes;
    }
  };
  const Id relaxed = builder_.word(spv::MemorySemanticsMaskNone);
  const Id earlier = builder_.instruction(
      spv::OpAtomicCompareExchange, builder_.type(u32),
      {word_at(offsetof(module::IndexFault, site)), builder_.word(spv::ScopeDevice), relaxed,
       relaxed, builder_.word(site + 1), builder_.word(0)});
  builder_.branch(builder_.pure(spv::OpIEqual, DType::boolean, {earlier, builder_.word(0)}), [&] {
    write(offsetof(module::IndexFault, index), index);
    write(offsetof(module::IndexFault, extent), extent);
  });
}

}  // namespace anyshape::spirv
