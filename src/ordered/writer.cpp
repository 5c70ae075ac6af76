#include "ordered/writer.h"

#include <algorithm>
#include <utility>

#include "sym/prove.h"
#include "target/tuning/cpu_schedules.h"

namespace anyshape::ordered {

using kernel::LoopKind;

Writer::Writer(Work& work, std::string_view name) : work_(work) {
  launch_.kernel.name = name;
  launch_.kernel.threads = work.is_gpu ? workgroup_threads : 0;
}

Expr Writer::fresh(std::string_view name, sym::Range range) {
  // A range of one value would give a constant.
  range.max = std::max(range.max, range.min + 1);
  return sym::symbol(std::string(name) + "." + std::to_string(names_++), range);
}

Buffer Writer::add_buffer(std::string_view name, DType type, MemorySpace space) {
  launch_.kernel.buffers.push_back({std::string(name), type, space});
  return {static_cast<int>(launch_.kernel.buffers.size()) - 1, type};
}

kernel::Block Writer::collect(const std::function<void()>& body) {
  kernel::Block outer = std::exchange(block_, {});
  body();
  return std::exchange(block_, std::move(outer));
}

Buffer Writer::input(std::string_view name, const Strided& memory) {
  launch_.operands.push_back(memory.operand);
  return add_buffer(name, memory.type, work_.is_gpu ? MemorySpace::device : MemorySpace::host);
}

Buffer Writer::output(std::string_view name, const Strided& memory) {
  const Buffer buffer = input(name, memory);
  launch_.operands.back().is_written = true;
  return buffer;
}

Expr Writer::parameter(std::string_view name, const Expr& value) {
  launch_.parameters.push_back({fresh(name, {1, sym::Range::highest}), value});
  return launch_.parameters.back().symbol;
}

Buffer Writer::allocate(std::string_view name, DType type, int64_t elements, MemorySpace space) {
  const Buffer buffer = add_buffer(name, type, space);
  block_.push_back(kernel::allocate(buffer.number, elements));
  return buffer;
}

Expr Writer::let(std::string_view name, const Expr& value) {
  if (value.is_constant() || value.is_symbol()) return value;
  block_.push_back(kernel::let(fresh(name, value.range()), value));
  return block_.back().variable;
}

Expr Writer::read(std::string_view name, const Scalar& value, int64_t most) {
  block_.push_back(kernel::let_data(fresh(name, {0, most}), value));
  return block_.back().variable;
}

Row Writer::row(const Expr& number, const Shape& shape) {
  Row indices = tensor::delinearize(let("row", number), shape);
  for (Expr& index : indices) index = let("index", index);
  return indices;
}

void Writer::store(const Buffer& buffer, const Expr& index, const Scalar& value, Reducer reducer,
                   Guards guards) {
  std::erase_if(guards, sym::proves_nonnegative);
  block_.push_back(kernel::store(buffer.number, index, value, reducer, std::move(guards)));
}

void Writer::loop(std::string_view name, const Expr& extent, const Body& body, LoopKind kind) {
  const Expr iteration = fresh(name, {0, std::max<int64_t>(extent.range().max, 1) - 1});
  kernel::Block inner = collect([&] { body(iteration); });
  block_.push_back(kernel::loop(kind, iteration, extent, std::move(inner)));
}

void Writer::when(const Expr& condition, const std::function<void()>& body) {
  const sym::Answer answer = sym::holds(condition);
  if (answer == sym::Answer::yes) body();
  if (answer != sym::Answer::unknown) return;
  kernel::Block inner = collect(body);
  block_.push_back(kernel::branch(condition, std::move(inner)));
}

void Writer::when(const Scalar& condition, const std::function<void()>& body) {
  when(read("holds", tensor::cast(DType::i32, condition), 1) - 1, body);
}

void Writer::tasks(const Expr& count, const Body& body) {
  loop("task", count, body, LoopKind::task);
}

void Writer::threads(const Body& body) {
  loop("thread", workgroup_threads, body, LoopKind::thread);
}

void Writer::items(const Expr& count, const Expr& cost, const Body& body) {
  const Expr share = work_.is_gpu
                         ? workgroup_threads
                         : positive(sym::floor_div(tuning::ordered_task_elements, positive(cost)));
  tasks(sym::ceil_div(count, share), [&](const Expr& task) {
    if (work_.is_gpu) {
      threads([&](const Expr& thread) {
        const Expr item = let("item", task * share + thread);
        when(count - 1 - item, [&] { body(item); });
      });
    } else {
      loop("iteration", sym::min(share, count - task * share),
           [&](const Expr& iteration) { body(let("item", task * share + iteration)); });
    }
  });
}

void Writer::finish(const Expr& condition) {
  launch_.kernel.body = std::move(block_);
  launch_.condition = condition;
  work_.recipe.launches.push_back(std::move(launch_));
}

Scalar small(const Expr& value) { return tensor::cast(DType::i32, tensor::index_value(value)); }

}  // namespace anyshape::ordered
