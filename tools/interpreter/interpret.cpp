// The threads of a workgroup run in lockstep: each statement runs for all that reach it before the
// next does.

#include "interpreter/interpret.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "interpreter/copies.h"
#include "interpreter/matrices.h"
#include "interpreter/values.h"
#include "kernel/copies.h"
#include "kernel/matrices.h"
#include "kernel/verify.h"
#include "kernel/workgroup.h"
#include "tensor/arithmetic.h"

namespace anyshape::kernel {
namespace interpreter {
namespace {

/// A compiled Statement.
struct CompiledStatement {
  const Statement* statement = nullptr;
  Index variable;
  Index value;
  Value stored;
  std::vector<Index> guards;
  std::vector<Index> matrices;  ///< Where those of a `matrix` statement are, its own first.
  std::vector<CompiledStatement> body;
  std::vector<CompiledStatement> otherwise;
  Index source;  ///< Of a copy.
};

struct Write {
  int thread = 0;
  int64_t index = 0;
  Element value;
};

class Interpreter {
 public:
  Interpreter(const Kernel& kernel, const Dispatch& dispatch, Meter* meter)
      : kernel_(kernel),
        dispatch_(dispatch),
        meter_(meter),
        everyone_(kernel.threads),
        indices_(kernel.threads),
        memory_(kernel, dispatch),
        values_(indices_, memory_, meter, kernel.threads, dispatch.accuracy) {
    std::iota(everyone_.begin(), everyone_.end(), 0);
    bind_scalars();
    bind_built_ins();
    body_ = compile(kernel.body);
    indices_.update(0, everyone_);
  }

  void run_workgroup(int64_t task) {
    task_ = task;
    iterations_.assign(kernel_.threads, 0);
    memory_.start_workgroup(task);
    run(body_, everyone_);
    copies_.end_workgroup();
    most_iterations_ = std::max(most_iterations_, std::ranges::max(iterations_));
  }

  Outcome outcome() const { return {values_.index_fault(), most_iterations_}; }

 private:
  void bind_scalars() {
    const std::vector<DType> types = scalar_types(kernel_);
    for (size_t i = 0; i < types.size(); ++i) {
      const Index scalar = indices_.add_parameter(false, types[i] == DType::i64);
      require_in_range(kernel_.scalars[i], dispatch_.scalars[i]);
      indices_.set(scalar, 0, dispatch_.scalars[i]);
      indices_.bind(kernel_.scalars[i].name(), scalar);
    }
  }

  static void require_in_range(const sym::Expr& symbol, int64_t value) {
    const auto [least, most] = symbol.range();
    if (value < least || value > most) {
      throw Fault(fmt::format("'{}' is {}, outside [{}, {}]", symbol.name(), value, least, most));
    }
  }

  // Vulkan does not say which threads form a subgroup, so the order is reversed here to expose
  // kernels that assume one.
  int lane_number(int thread) const { return kernel_.threads - 1 - thread; }

  void bind_built_ins() {
    const int lanes = dispatch_.lanes;
    const auto parameter = [&](const auto& value_of) {
      const Index index = indices_.add_parameter(true, false);
      for (const int thread : everyone_) indices_.set(index, thread, value_of(thread));
      return index;
    };
    thread_ = parameter([](int thread) { return thread; });
    indices_.bind(subgroup_count().name(), {.offset = (kernel_.threads + lanes - 1) / lanes});
    indices_.bind(subgroup_index().name(),
                  parameter([&](int thread) { return lane_number(thread) / lanes; }));
    indices_.bind(is_elected().name(),
                  parameter([&](int thread) { return lane_number(thread) % lanes == 0 ? 1 : 0; }));
  }

  std::vector<CompiledStatement> compile(const Block& block) {
    std::vector<CompiledStatement> compiled_block;
    for (const Statement& statement : block) {
      CompiledStatement compiled{.statement = &statement,
                                 .value = indices_.add(statement.value),
                                 .guards = values_.compile(statement.guards)};
      if (statement.stored) compiled.stored = values_.compile(statement.stored);
      if (statement.kind == StatementKind::matrix) {
        compiled.matrices = {compiled.value};
        const tensor::Scalar& value = statement.stored;
        for (const auto& part : value->operands.empty() ? std::vector{value}
                                                        : std::vector{matrix_operand(value, 0),
                                                                      matrix_operand(value, 1)}) {
          for (const sym::Expr& index : part->indices)
            compiled.matrices.push_back(indices_.add(index));
        }
      } else if (statement.kind == StatementKind::copy && !only_fills(statement)) {
        compiled.source = indices_.add(statement.stored->indices[0]);
        compiled.guards = values_.compile(statement.stored->guards);
      } else if (statement.kind == StatementKind::loop) {
        // In lockstep, the threads that are still in a loop are all at the same iteration.
        compiled.variable = statement.loop == LoopKind::thread
                                ? thread_
                                : indices_.add_variable(false, compiled.value.is_wide);
      } else if (statement.kind == StatementKind::let) {
        compiled.variable = statement.stored ? indices_.add_variable(true, false) : compiled.value;
      }
      if (statement.variable.is_symbol())
        indices_.bind(statement.variable.name(), compiled.variable);
      compiled.body = compile(statement.body);
      compiled.otherwise = compile(statement.otherwise);
      compiled_block.push_back(std::move(compiled));
    }
    return compiled_block;
  }

  void run(const std::vector<CompiledStatement>& compiled_block, const Threads& threads) {
    if (threads.empty()) return;
    for (const CompiledStatement& compiled : compiled_block) {
      const Statement& statement = *compiled.statement;
      switch (statement.kind) {
        case StatementKind::loop:
          run_loop(compiled, threads);
          break;
        case StatementKind::branch:
          run_branch(compiled, threads);
          break;
        case StatementKind::let:
          if (statement.stored) read_data(compiled, threads);
          break;
        case StatementKind::allocate:
          run_allocation(compiled, threads);
          break;
        case StatementKind::store:
          prepare_writes(compiled, threads);
          commit_writes(statement);
          break;
        case StatementKind::prefetch:
          break;
        case StatementKind::copy:
          start_copies(compiled, threads);
          break;
        case StatementKind::commit:
          copies_.commit();
          break;
        case StatementKind::wait:
          copies_.wait(statement.value.offset());
          break;
        case StatementKind::barrier:
          if (threads.size() != everyone_.size()) {
            throw Fault(fmt::format("only {} of {} threads reach a barrier", threads.size(),
                                    everyone_.size()));
          }
          memory_.barrier();
          break;
        case StatementKind::reduce:
          run_collective(statement, kernel_.threads);
          break;
        case StatementKind::subgroup_reduce:
          run_collective(statement, statement.cluster != 0 ? statement.cluster : dispatch_.lanes);
          break;
        case StatementKind::matrix:
          run_in_subgroups(compiled, threads);
          break;
      }
    }
  }

  void start_iteration(const CompiledStatement& loop, int64_t iteration, const Threads& threads) {
    indices_.set(loop.variable, 0, iteration);
    indices_.update(loop.variable.level, threads);
  }

  void run_loop(const CompiledStatement& compiled, Threads threads) {
    const LoopKind kind = compiled.statement->loop;
    if (kind == LoopKind::vector) return run_vector_loop(compiled, threads);
    if (kind == LoopKind::thread) {
      threads.resize(std::max<int64_t>(compiled.value.offset, 0));
      return run(compiled.body, threads);
    }
    if (kind == LoopKind::task) {
      if (task_ >= values_.integer(compiled.value, 0)) throw Fault("there is no such task");
      start_iteration(compiled, task_, threads);
      return run(compiled.body, threads);
    }
    for (int64_t iteration = 0;; ++iteration) {
      const auto has_ended = [&](int thread) {
        return iteration >= values_.integer(compiled.value, thread);
      };
      if (compiled.value.step != 0) std::erase_if(threads, has_ended);
      if (threads.empty() || has_ended(threads[0])) return;
      if (kind == LoopKind::serial) {
        for (const int thread : threads) ++iterations_[thread];
      }
      start_iteration(compiled, iteration, threads);
      run(compiled.body, threads);
    }
  }

  void run_vector_loop(const CompiledStatement& compiled, const Threads& threads) {
    for (const CompiledStatement& store : compiled.body) {
      for (int64_t lane = 0; lane < compiled.value.offset; ++lane) {
        start_iteration(compiled, lane, threads);
        if (meter_ != nullptr) meter_->start_lane(compiled.statement->variable, lane);
        prepare_writes(store, threads);
      }
      commit_writes(*store.statement);
    }
  }

  void run_branch(const CompiledStatement& compiled, const Threads& threads) {
    if (compiled.value.step == 0) {
      return run(
          values_.integer(compiled.value, threads[0]) >= 0 ? compiled.body : compiled.otherwise,
          threads);
    }
    Threads taken;
    Threads others;
    for (const int thread : threads) {
      (values_.integer(compiled.value, thread) >= 0 ? taken : others).push_back(thread);
    }
    run(compiled.body, taken);
    run(compiled.otherwise, others);
  }

  void read_data(const CompiledStatement& compiled, const Threads& threads) {
    const Element* data = values_.evaluate(compiled.stored, threads, {});
    for (const int thread : threads) {
      if (data[thread].poison)
        memory_.require_sound(data[thread], fmt::format("thread {} takes an index", thread));
      const int64_t value = tensor::to_integer(compiled.statement->stored->type, data[thread].bits);
      require_in_range(compiled.statement->variable, value);
      indices_.set(compiled.variable, thread, value);
    }
    indices_.update(compiled.variable.level, threads);
  }

  void run_allocation(const CompiledStatement& compiled, const Threads& threads) {
    const int buffer = compiled.statement->buffer;
    const int64_t share = private_share(kernel_.buffers[buffer], dispatch_.lanes);
    for (const int thread : threads) {
      memory_.allocate(buffer, share * values_.integer(compiled.value, thread), thread);
      if (kernel_.buffers[buffer].space == MemorySpace::workgroup) return;
    }
  }

  void prepare_writes(const CompiledStatement& store, const Threads& threads) {
    const Element* values = values_.evaluate(store.stored, threads, store.guards);
    for (const int thread : threads) {
      if (!values_.all_hold(store.guards, thread)) continue;
      writes_.push_back({thread, values_.integer(store.value, thread), values[thread]});
      if (meter_ != nullptr) meter_->note(*store.statement, writes_.back().index, thread);
    }
  }

  void commit_writes(const Statement& store) {
    for (auto& [thread, index, value] : writes_) {
      if (store.reducer != tensor::Reducer::none) {
        value = values_.combine(store.reducer, store.stored->type,
                                memory_.load(store.buffer, index, thread), value);
      }
      memory_.store(store.buffer, index, thread, value);
    }
    if (meter_ != nullptr) meter_->finish(store, std::ssize(writes_));
    writes_.clear();
  }

  void start_copies(const CompiledStatement& copy, const Threads& threads) {
    for (const int thread : threads) {
      std::optional<int64_t> source;
      if (!only_fills(*copy.statement) && values_.all_hold(copy.guards, thread)) {
        source = values_.integer(copy.source, thread);
      }
      copies_.start(*copy.statement, source, values_.integer(copy.value, thread), thread);
    }
  }

  void run_in_subgroups(const CompiledStatement& compiled, const Threads& threads) {
    std::map<int, Threads> subgroups;
    for (const int thread : threads)
      subgroups[lane_number(thread) / dispatch_.lanes].push_back(thread);
    for (const auto& [number, members] : subgroups) {
      if (std::ssize(members) != dispatch_.lanes) {
        throw Fault(
            fmt::format("only {} threads of subgroup {} reach a matrix", members.size(), number));
      }
      std::vector<int64_t> places;
      for (const Index& index : compiled.matrices) {
        places.push_back(values_.integer(index, members[0]));
        for (const int thread : members) {
          if (values_.integer(index, thread) == places.back()) continue;
          throw Fault(fmt::format("the threads of subgroup {} name different matrices", number));
        }
      }
      run_matrix(kernel_, memory_, *compiled.statement, places, members);
    }
  }

  void run_collective(const Statement& collective, int lanes) {
    const int buffer = collective.buffer;
    for (int64_t index = 0; index < collective.value.offset(); ++index) {
      for (int first = 0; first < kernel_.threads; first += lanes) {
        const int end = std::min(first + lanes, kernel_.threads);
        Element result = memory_.load(buffer, index, lane_number(first));
        for (int lane = first + 1; lane < end; ++lane) {
          result = values_.combine(collective.reducer, kernel_.buffers[buffer].type, result,
                                   memory_.load(buffer, index, lane_number(lane)));
        }
        for (int lane = first; lane < end; ++lane)
          memory_.store(buffer, index, lane_number(lane), result);
      }
    }
  }

  const Kernel& kernel_;
  const Dispatch& dispatch_;
  Meter* meter_;
  Threads everyone_;
  Indices indices_;
  Memory memory_;
  Copies copies_{memory_};
  Values values_;
  Index thread_;
  std::vector<CompiledStatement> body_;
  std::vector<Write> writes_;
  int64_t task_ = 0;
  std::vector<int64_t> iterations_;  ///< Each thread's.
  int64_t most_iterations_ = 0;
};

Outcome run_tasks(const Kernel& kernel, const Dispatch& dispatch, int64_t first, int64_t end,
                  Meter* meter) {
  verify(kernel);
  if (kernel.threads == 0 || dispatch.lanes < fewest_lanes ||
      std::ssize(dispatch.addresses) != kernel.argument_count() ||
      dispatch.scalars.size() != kernel.scalars.size() ||
      dispatch.tasks > std::numeric_limits<int32_t>::max() / kernel.threads) {
    internal_error("kernel '{}' cannot be interpreted with this dispatch", kernel.name);
  }
  std::string place;
  try {
    Interpreter interpreter(kernel, dispatch, meter);
    for (int64_t task = first; task < end; ++task) {
      place = fmt::format(", workgroup {}", task);
      interpreter.run_workgroup(task);
    }
    return interpreter.outcome();
  } catch (const Fault& fault) {
    internal_error("kernel '{}'{}: {}", kernel.name, place, fault.what());
  }
}

}  // namespace
}  // namespace interpreter

Outcome interpret(const Kernel& kernel, const Dispatch& dispatch) {
  return interpreter::run_tasks(kernel, dispatch, 0, dispatch.tasks, nullptr);
}

Traffic measure(const Kernel& kernel, const Dispatch& dispatch, int64_t task) {
  interpreter::Meter meter(kernel, dispatch);
  interpreter::run_tasks(kernel, dispatch, task, task + 1, &meter);
  return meter.traffic();
}

}  // namespace anyshape::kernel
