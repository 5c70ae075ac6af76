#include "bufferize/bufferize.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "sym/text.h"
#include "tensor/strides.h"

namespace anyshape::bufferize {

using module::BufferKind;
using tensor::Function;
using tensor::Op;
using tensor::OpKind;
using tensor::Value;

namespace {

/// `value` starts `offset` elements into the memory of `parent`.
struct Alias {
  Value parent = -1;
  sym::Expr offset;
};

std::vector<Alias> find_aliases(const Function& function) {
  std::vector<Alias> aliases(function.size());
  for (Value value = 0; value < function.size(); ++value) {
    const Op& op = function[value];
    if (op.kind == OpKind::reshape || op.kind == OpKind::contiguous) {
      internal_error("%{} must be lowered and fused before bufferization", value);
    }
    if (op.kind == OpKind::alias) aliases[value] = {op.operands[0], 0};
    if (op.kind == OpKind::view) {
      const tensor::Shape strides = tensor::strides_of(function[op.operands[0]]);
      aliases[value] = {op.operands[0], tensor::window_of(op, strides).offset};
    }
    if (op.kind != OpKind::concat) continue;
    const tensor::Shape strides = tensor::strides_of(op);
    sym::Expr start;
    for (const Value part : op.operands) {
      const Op& written = function[part];
      if (written.kind != OpKind::compute || aliases[part].parent >= 0 ||
          !tensor::same_strides(written.shape, tensor::strides_of(written), strides)) {
        internal_error("%{} cannot be written into its place in %{}", part, value);
      }
      aliases[part] = {value, start * strides[op.axis]};
      start += written.shape[op.axis];
    }
  }
  return aliases;
}

// The bytes that `op` covers, if its first element is `offset` elements into `buffer`.
module::Address address_of(const Op& op, int buffer, const sym::Expr& offset) {
  const tensor::Shape strides = tensor::strides_of(op);
  sym::Expr before;
  sym::Expr after = 1;
  for (int axis = 0; axis < op.rank(); ++axis) {
    const sym::Expr reach = (op.shape[axis] - 1) * strides[axis];
    before += sym::select(strides[axis], 0, reach);
    after += sym::select(strides[axis], reach, 0);
  }
  if (const sym::Expr count = sym::product(op.shape); before != 0 || after != count) {
    before = sym::select(count - 1, before, 0);
    after = sym::select(count - 1, after, 0);
  }
  const int size = size_of(op.type);
  return {buffer, offset * size, (offset + before) * size, (offset + after) * size};
}

void find_lifetimes(const Function& function, Bufferized& result) {
  std::vector<int> kernel_of(function.size());
  int kernels = 0;
  for (Value value = 0; value < function.size(); ++value) {
    const Op& op = function[value];
    if (op.kind == OpKind::compute && op.fused_into < 0) kernel_of[value] = kernels++;
  }
  std::vector<bool> touched(result.buffers.size());
  const auto touch = [&](Value value, int kernel) {
    const int index = result.addresses[value].buffer;
    if (index < 0) return;
    module::Buffer& buffer = result.buffers[index];
    buffer.first_use = touched[index] ? std::min(buffer.first_use, kernel) : kernel;
    buffer.last_use = std::max(buffer.last_use, kernel);
    touched[index] = true;
  };
  for (Value value = 0; value < function.size(); ++value) {
    const Op& op = function[value];
    if (op.kind != OpKind::compute) continue;
    const int kernel = kernel_of[op.fused_into < 0 ? value : op.fused_into];
    touch(value, kernel);
    for (const Value operand : op.operands) touch(operand, kernel);
  }
}

}  // namespace

Bufferized bufferize(const Function& function, MemorySpace space) {
  const std::vector<Alias> aliases = find_aliases(function);
  Bufferized result;
  result.addresses.assign(function.size(), {-1, 0});
  int inputs = 0;
  for (Value value = 0; value < function.size(); ++value) {
    const Op& op = function[value];
    if (aliases[value].parent >= 0 || op.fused_into >= 0) continue;
    module::Buffer buffer{.bytes = sym::product(op.shape) * size_of(op.type), .space = space};
    if (op.kind == OpKind::input) {
      buffer.kind = BufferKind::input;
      buffer.index = inputs++;
    } else if (op.kind == OpKind::constant) {
      buffer.kind = BufferKind::weight;
      buffer.index = static_cast<int>(result.weights.size());
      result.weights.push_back(op.data);
    }
    result.addresses[value].buffer = static_cast<int>(result.buffers.size());
    result.buffers.push_back(std::move(buffer));
  }
  for (Value value = 0; value < function.size(); ++value) {
    Value owner = value;
    sym::Expr offset;
    for (; aliases[owner].parent >= 0; owner = aliases[owner].parent) {
      offset += aliases[owner].offset;
    }
    result.addresses[value] = address_of(function[value], result.addresses[owner].buffer, offset);
  }
  for (int index = 0; index < std::ssize(function.outputs); ++index) {
    const tensor::Output& output = function.outputs[index];
    const Op& op = function[output.value];
    module::Buffer& buffer = result.buffers[result.addresses[output.value].buffer];
    if (buffer.kind != BufferKind::arena) {
      internal_error("output '{}' has no memory of its own", output.name);
    }
    buffer.kind = BufferKind::output;
    buffer.index = index;
    buffer.bytes = sym::product(op.shape) * size_of(op.type);
  }
  find_lifetimes(function, result);
  return result;
}

std::string to_string(const Bufferized& bufferized) {
  constexpr std::array<const char*, 5> kinds{"input", "output", "weight", "prepared", "arena"};
  std::vector<std::string> lines;
  for (const module::Buffer& buffer : bufferized.buffers) {
    const bool is_arena = buffer.kind == BufferKind::arena;
    lines.push_back(fmt::format("{} {}, {} bytes:", kinds.at(static_cast<size_t>(buffer.kind)),
                                is_arena ? fmt::format("{}..{}", buffer.first_use, buffer.last_use)
                                         : std::to_string(buffer.index),
                                sym::to_string(buffer.bytes)));
  }
  for (size_t value = 0; value < bufferized.addresses.size(); ++value) {
    const module::Address& address = bufferized.addresses[value];
    if (address.buffer < 0) continue;
    lines[address.buffer] += fmt::format(" %{}", value);
    if (address.byte_offset != 0) {
      lines[address.buffer] += fmt::format("@({})", sym::to_string(address.byte_offset));
    }
  }
  std::string text;
  for (const std::string& line : lines) text += line + "\n";
  return text;
}

}  // namespace anyshape::bufferize
