#include "spirv/memory.h"

#include <algorithm>

#include "base/error.h"
#include "kernel/matrices.h"
#include "module/gpu_alignment.h"
#include "spirv/arithmetic.h"
#include "spirv/compile.h"

namespace anyshape::spirv {
namespace {

constexpr DType u32 = DType::u32;

/// The type in which elements move between registers and device memory.
DType carrier_of(DType type) { return size_of(type) < 4 ? u32 : type; }

int vector_width(size_t elements) { return elements >= 4 ? 4 : elements >= 2 ? 2 : 1; }

Id from_carrier(Builder& builder, DType type, Id value) {
  const bool is_ready = type != DType::boolean && !is_signed_integer(type);
  return is_ready ? value : emit_cast(builder, type, carrier_of(type), value);
}

constexpr int64_t quad = 4;

// A block of constant size is declared as an array of vectors, so that adjacent elements of a tile
// can be read with one load.
Id declare_workgroup_block(Builder& builder, const sym::Expr& words) {
  if (words.is_constant()) {
    const Id length = builder.word(std::max<int64_t>(sym::ceil_div(words, quad).offset(), 1));
    return builder.variable(spv::StorageClassWorkgroup,
                            builder.array_type(builder.type(u32, quad), length));
  }
  const Id word_type = builder.type(u32);
  const Id length = builder.specialization_constant(module::workgroup_words_constant, 1);
  return builder.variable(spv::StorageClassWorkgroup, builder.array_type(word_type, length));
}

}  // namespace

Memory::Memory(Builder& builder, Indices& indices, Launch& launch, const kernel::Kernel& kernel,
               kernel::WorkgroupLayout layout, std::set<int> aligned)
    : builder_(builder),
      indices_(indices),
      launch_(launch),
      kernel_(kernel),
      layout_(std::move(layout)),
      aligned_(std::move(aligned)),
      states_(kernel.buffers.size()) {
  kernel::visit(kernel.body, [&](const kernel::Statement& statement) {
    if (statement.kind == kernel::StatementKind::store ||
        statement.kind == kernel::StatementKind::matrix ||
        statement.kind == kernel::StatementKind::copy) {
      states_[statement.buffer].is_read_only = false;
    }
  });
  if (!layout_.word_offsets.empty()) {
    workgroup_block_ = declare_workgroup_block(builder, layout_.words);
  }
}

void Memory::allocate(int buffer, const sym::Expr& elements) {
  State& state = states_[buffer];
  ++state.version;
  const kernel::Buffer& allocated = kernel_.buffers[buffer];
  if (allocated.space != MemorySpace::private_ ||
      (allocated.matrices && !has_fragments(allocated))) {
    return;
  }
  if (!elements.is_constant()) {
    internal_error("kernel '{}': the private buffer '{}' needs a constant size on a GPU",
                   kernel_.name, kernel_.buffers[buffer].name);
  }
  state.elements = std::max<int64_t>(elements.offset(), 1);
  const Id element = builder_.type(type_of(buffer));
  state.variable = builder_.variable(spv::StorageClassFunction,
                                     builder_.array_type(element, builder_.word(state.elements)));
}

void Memory::clear_registers(int buffer) {
  constexpr int64_t most_registers = 64;
  const State& state = states_[buffer];
  if (state.variable == 0 || state.elements > most_registers) return;
  for (int64_t element = 0; element < state.elements; ++element) {
    store(buffer, element, builder_.constant(type_of(buffer), 0));
  }
}

bool Memory::is_register(int buffer, const sym::Expr& index) const {
  return index.is_constant() && index.offset() >= 0 && index.offset() < states_[buffer].elements;
}

void Memory::forget_loads() {
  for (State& state : states_) {
    if (!state.is_read_only) ++state.version;
  }
}

Words Memory::key_of(int buffer, const sym::Expr& index, Id condition, uint64_t fill) {
  // The 0 stands where a pure load's key has its type. No type has that id, so the keys cannot
  // collide.
  return {spv::OpLoad,
          0,
          static_cast<uint32_t>(buffer),
          states_[buffer].version,
          indices_.value(index),
          condition,
          condition == 0 ? 0 : builder_.constant(type_of(buffer), fill)};
}

Id Memory::load(int buffer, const sym::Expr& index, Id condition, uint64_t fill) {
  return builder_.once(key_of(buffer, index, condition, fill), [&] {
    if (condition == 0) return read(buffer, index);
    const DType type = type_of(buffer);
    const Id otherwise = builder_.constant(type, fill);
    if (is_register(buffer, index)) {
      return builder_.select(type, condition, load(buffer, index), otherwise);
    }
    return builder_.branch_for_value(
        builder_.type(type), condition, [&] { return load(buffer, index); }, otherwise);
  });
}

Id Memory::read(int buffer, const sym::Expr& index) {
  const DType type = type_of(buffer);
  switch (kernel_.buffers[buffer].space) {
    case MemorySpace::private_:
      return builder_.instruction(spv::OpLoad, builder_.type(type),
                                  {private_pointer(buffer, index)});
    case MemorySpace::workgroup:
      return read_workgroup(buffer, index);
    default:
      return from_carrier(builder_, type, read_device(buffer, index, 1));
  }
}

void Memory::store(int buffer, const sym::Expr& index, Id value) {
  ++states_[buffer].version;
  switch (kernel_.buffers[buffer].space) {
    case MemorySpace::private_:
      return builder_.statement(spv::OpStore, {private_pointer(buffer, index), value});
    case MemorySpace::workgroup:
      return write_workgroup(buffer, index, value);
    default:
      return store_together(buffer, index, {value});
  }
}

void Memory::load_together(int buffer, std::span<const sym::Expr> indices, Id condition,
                           uint64_t fill) {
  const DType type = type_of(buffer);
  const DType carrier = carrier_of(type);
  for (int lanes = 0; (lanes = vector_width(indices.size())) > 1;
       indices = indices.subspan(lanes)) {
    const auto read_all = [&] { return read_device(buffer, indices[0], lanes); };
    Id vector = 0;
    const auto read_lane = [&](uint32_t lane) {
      if (vector == 0 && condition == 0) vector = read_all();
      if (vector == 0) {
        const Id vector_type = builder_.type(carrier, lanes);
        const Id fills = builder_.pure(spv::OpCompositeConstruct, vector_type,
                                       Words(lanes, builder_.constant(carrier, fill)));
        vector = builder_.branch_for_value(vector_type, condition, read_all, fills);
      }
      return from_carrier(builder_, type,
                          builder_.pure(spv::OpCompositeExtract, carrier, {vector, lane}));
    };
    for (int lane = 0; lane < lanes; ++lane) {
      builder_.once(key_of(buffer, indices[lane], condition, fill),
                    [&] { return read_lane(lane); });
    }
  }
}

bool Memory::is_quad(int buffer, const sym::Expr& first, size_t count) const {
  return kernel_.buffers[buffer].space == MemorySpace::workgroup && count == quad &&
         size_of(type_of(buffer)) < 8 && layout_.words.is_constant() &&
         sym::mod(word_position(buffer, first, 0), quad) == 0;
}

void Memory::store_together(int buffer, const sym::Expr& first, const Words& values) {
  ++states_[buffer].version;
  const DType type = type_of(buffer);
  if (!is_argument(buffer)) {
    Words words;
    for (const Id value : values) {
      words.push_back(emit_arithmetic(builder_, tensor::ScalarOp::bitcast, u32, type, {value}));
    }
    const Id vector = builder_.pure(spv::OpCompositeConstruct, builder_.type(u32, quad), words);
    return builder_.statement(spv::OpStore,
                              {quad_pointer(word_position(buffer, first, 0)), vector});
  }
  const DType carrier = carrier_of(type);
  for (size_t done = 0; done < values.size();) {
    const int lanes = vector_width(values.size() - done);
    Words parts;
    for (int lane = 0; lane < lanes; ++lane) {
      parts.push_back(emit_cast(builder_, carrier, type, values[done + lane]));
    }
    write_device(buffer, first + static_cast<int64_t>(done), lanes,
                 lanes == 1 ? parts[0]
                            : builder_.pure(spv::OpCompositeConstruct,
                                            builder_.type(carrier, lanes), parts));
    done += lanes;
  }
}

Id Memory::device_pointer(int buffer, const sym::Expr& index, int lanes) {
  const bool is_read_only = states_[buffer].is_read_only;
  const Id address = launch_.address(buffer);
  const Id first =
      device_element(builder_, address, type_of(buffer), 1, is_read_only, indices_.value(index));
  if (lanes == 1) return first;
  return device_element(builder_, first, type_of(buffer), lanes, is_read_only, builder_.word(0));
}

// NVIDIA's GPUs split a vector access into scalar ones unless it is known to be aligned to its
// whole size.
uint32_t Memory::alignment_of(int buffer, const sym::Expr& first, int lanes) const {
  const int element = size_of(type_of(buffer));
  if (!aligned_.contains(buffer) || sym::mod(first, lanes) != 0) return element;
  return std::min(element * lanes, module::gpu_alignment);
}

Id Memory::read_device(int buffer, const sym::Expr& first, int lanes) {
  const DType type = type_of(buffer);
  const uint32_t alignment = alignment_of(buffer, first, lanes);
  const Id pointer = device_pointer(buffer, first, lanes);
  const Id value = builder_.instruction(spv::OpLoad, builder_.memory_type(type, lanes),
                                        {pointer, spv::MemoryAccessAlignedMask, alignment});
  if (carrier_of(type) == type) return value;
  return builder_.pure(spv::OpUConvert, builder_.type(u32, lanes), {value});
}

void Memory::write_device(int buffer, const sym::Expr& first, int lanes, Id value) {
  const DType type = type_of(buffer);
  const uint32_t alignment = alignment_of(buffer, first, lanes);
  if (carrier_of(type) != type) {
    value = builder_.pure(spv::OpUConvert, builder_.memory_type(type, lanes), {value});
  }
  builder_.statement(spv::OpStore, {device_pointer(buffer, first, lanes), value,
                                    spv::MemoryAccessAlignedMask, alignment});
}

Id Memory::private_pointer(int buffer, const sym::Expr& index) {
  const Id type = builder_.pointer_type(spv::StorageClassFunction, builder_.type(type_of(buffer)));
  return builder_.pure(spv::OpAccessChain, type, {states_[buffer].variable, indices_.value(index)});
}

sym::Expr Memory::word_position(int buffer, const sym::Expr& index, int half) const {
  return layout_.word_offsets.at(buffer) + index * kernel::words_of(type_of(buffer)) + half;
}

Id Memory::word_pointer(const sym::Expr& position) {
  const Id type = builder_.pointer_type(spv::StorageClassWorkgroup, builder_.type(u32));
  if (!layout_.words.is_constant()) {
    return builder_.pure(spv::OpAccessChain, type, {workgroup_block_, indices_.value(position)});
  }
  // With this split, the addresses of words that are whole vectors apart differ only by a constant.
  return builder_.pure(spv::OpAccessChain, type,
                       {workgroup_block_, indices_.value(sym::floor_div(position, quad)),
                        indices_.value(sym::mod(position, quad))});
}

Id Memory::quad_pointer(const sym::Expr& position) {
  const Id type = builder_.pointer_type(spv::StorageClassWorkgroup, builder_.type(u32, quad));
  return builder_.pure(spv::OpAccessChain, type,
                       {workgroup_block_, indices_.value(sym::floor_div(position, quad))});
}

Id Memory::quad_pointer(int buffer, const sym::Expr& index) {
  if (!layout_.words.is_constant()) {
    internal_error("kernel '{}' needs workgroup memory of a constant size", kernel_.name);
  }
  return quad_pointer(word_position(buffer, index, 0));
}

Id Memory::read_word(int buffer, const sym::Expr& position) {
  const auto lane = sym::mod(position, quad).constant();
  if (!lane || !layout_.words.is_constant()) {
    return builder_.instruction(spv::OpLoad, builder_.type(u32), {word_pointer(position)});
  }
  const Id vector_type = builder_.type(u32, quad);
  const Id pointer = quad_pointer(position);
  const Id vector = builder_.once(
      {spv::OpLoad, 0, static_cast<uint32_t>(buffer), states_[buffer].version, pointer},
      [&] { return builder_.instruction(spv::OpLoad, vector_type, {pointer}); });
  return builder_.pure(spv::OpCompositeExtract, u32, {vector, static_cast<uint32_t>(*lane)});
}

Id Memory::read_workgroup(int buffer, const sym::Expr& index) {
  const DType type = type_of(buffer);
  const auto word = [&](int half) { return read_word(buffer, word_position(buffer, index, half)); };
  if (size_of(type) == 8) {
    const Id pair =
        builder_.pure(spv::OpCompositeConstruct, builder_.type(u32, 2), {word(0), word(1)});
    return builder_.pure(spv::OpBitcast, type, {pair});
  }
  return emit_arithmetic(builder_, tensor::ScalarOp::bitcast, type, u32, {word(0)});
}

void Memory::write_workgroup(int buffer, const sym::Expr& index, Id value) {
  const DType type = type_of(buffer);
  const auto write = [&](int half, Id word) {
    builder_.statement(spv::OpStore, {word_pointer(word_position(buffer, index, half)), word});
  };
  if (size_of(type) < 8) {
    return write(0, emit_arithmetic(builder_, tensor::ScalarOp::bitcast, u32, type, {value}));
  }
  const Id pair = builder_.pure(spv::OpBitcast, builder_.type(u32, 2), {value});
  for (const uint32_t half : {0, 1}) {
    write(half, builder_.pure(spv::OpCompositeExtract, u32, {pair, half}));
  }
}

}  // namespace anyshape::spirv
