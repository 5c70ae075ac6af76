#include "support/trace.h"

#include <cstring>

#include "base/error.h"

namespace anyshape::testing {
namespace {

using module::BufferKind;

class Tracer {
 public:
  Tracer(const module::Program& program, std::span<const Array> inputs, int threads)
      : program_(program), inputs_(inputs) {
    sizes_[std::string(module::threads_symbol)] = threads;
    for (const module::Growth& growth : program.run.growths) {
      sizes_[growth.in_place.name()] = sizes_[growth.spare.name()] = 0;
    }
    for (size_t input = 0; input < inputs.size(); ++input) {
      const std::vector<sym::Expr>& shape = program.run.inputs.at(input).shape;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis].is_symbol()) sizes_[shape[axis].name()] = inputs[input].shape.at(axis);
      }
    }
  }

  Trace trace() {
    prepared_ = add_plan(program_.prepare);
    trace_.outputs = add_plan(program_.run);
    return std::move(trace_);
  }

 private:
  int64_t value(const sym::Expr& expr) const { return sym::evaluate(expr, sizes_); }

  int add_block(const module::Buffer& buffer) {
    if (buffer.kind == BufferKind::prepared) return prepared_.at(buffer.index).block;
    if (buffer.kind == BufferKind::input || buffer.kind == BufferKind::weight) {
      const Bytes& bytes = buffer.kind == BufferKind::input ? inputs_[buffer.index].bytes
                                                            : program_.weights.at(buffer.index);
      trace_.blocks.push_back({{bytes.data, bytes.data + bytes.size}, true});
    } else {
      trace_.blocks.push_back({std::vector<std::byte>(value(buffer.bytes), poison)});
    }
    return static_cast<int>(trace_.blocks.size()) - 1;
  }

  std::vector<Trace::Output> add_plan(const module::Plan& plan) {
    if (!plan.steps.empty()) internal_error("only a flat Plan can be traced");
    std::vector<Trace::Output> outputs(plan.outputs.size());
    std::vector<int> blocks;
    for (const module::Buffer& buffer : plan.buffers) {
      blocks.push_back(add_block(buffer));
      if (buffer.kind != BufferKind::output) continue;
      const module::Port& port = plan.outputs.at(buffer.index);
      outputs[buffer.index] = {port.type, {}, blocks.back()};
      for (const sym::Expr& extent : port.shape)
        outputs[buffer.index].shape.push_back(value(extent));
    }
    for (const module::Dispatch& dispatch : plan.dispatches) {
      if (value(dispatch.tasks) <= 0) continue;
      Trace::Call call{.kernel = dispatch.kernel,
                       .tasks = value(dispatch.tasks),
                       .scratch_bytes = value(dispatch.scratch_bytes),
                       .iterations = value(dispatch.iterations)};
      for (const module::Address& address : dispatch.addresses) {
        call.addresses.push_back({blocks.at(address.buffer), value(address.byte_offset),
                                  value(address.first_byte), value(address.end_byte),
                                  address.is_written});
      }
      for (const sym::Expr& scalar : dispatch.scalars) call.scalars.push_back(value(scalar));
      trace_.calls.push_back(std::move(call));
    }
    return outputs;
  }

  const module::Program& program_;
  std::span<const Array> inputs_;
  sym::Values sizes_;
  std::vector<Trace::Output> prepared_;
  Trace trace_;
};

}  // namespace

std::vector<Array> Trace::output_arrays() const {
  std::vector<Array> arrays;
  arrays.reserve(outputs.size());
  for (const Output& output : outputs) {
    arrays.push_back({output.type, output.shape, Bytes::own(blocks[output.block].bytes)});
  }
  return arrays;
}

Trace trace_program(const module::Program& program, std::span<const Array> inputs, int threads) {
  return Tracer(program, inputs, threads).trace();
}

std::vector<std::byte> pack_arguments(const module::Program& program, const Trace::Call& call,
                                      std::span<const uint64_t> block_addresses) {
  const module::ArgumentLayout& layout = program.kernels.at(call.kernel).arguments;
  std::vector<std::byte> bytes(layout.bytes);
  for (int i = 0; i < layout.address_count; ++i) {
    const Trace::Address& place = call.addresses.at(i);
    const uint64_t address = block_addresses[place.block] + place.byte_offset;
    std::memcpy(&bytes.at(module::ArgumentLayout::address_offset(i)), &address, sizeof address);
  }
  for (size_t i = 0; i < layout.scalars.size(); ++i) {
    const auto [type, offset] = layout.scalars[i];
    std::memcpy(&bytes.at(offset), &call.scalars.at(i), size_of(type));
  }
  return bytes;
}

}  // namespace anyshape::testing
