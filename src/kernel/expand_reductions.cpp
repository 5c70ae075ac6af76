#include <algorithm>

#include "kernel/workgroup.h"

namespace anyshape::kernel {
namespace {

using tensor::Reducer;

// A statement's variable must be a symbol even if it has one value.
sym::Expr variable(const std::string& name, int64_t extent) {
  return sym::symbol("fold." + name, {0, std::max<int64_t>(extent - 1, 1)});
}

/// Expands a workgroup reduction. Every thread combines the same partial results in the same order,
/// so all get the same bits.
class Expander {
 public:
  Expander(Kernel& kernel, const Statement& reduction)
      : kernel_(kernel),
        own_(reduction.buffer),
        partials_(static_cast<int>(kernel.buffers.size())),
        type_(kernel.buffers[own_].type),
        reducer_(reduction.reducer),
        elements_(reduction.value.offset()),
        element_(variable("element", elements_)),
        thread_(variable("thread", kernel.threads)) {}

  Block expand() {
    if (kernel_.threads == 1 || elements_ == 0) return {};
    if (!subgroups_reduce(type_)) return {through_memory()};
    Statement in_subgroups = reduce(own_, elements_, reducer_);
    in_subgroups.kind = StatementKind::subgroup_reduce;
    if (most_subgroups(kernel_) == 1) return {in_subgroups};
    return {in_subgroups, across_subgroups()};
  }

 private:
  tensor::Scalar load(int buffer, const sym::Expr& index) const {
    return tensor::load(buffer, type_, {index});
  }

  Statement allocate_partials(int64_t elements) {
    kernel_.buffers.push_back(
        {kernel_.buffers[own_].name + ".partials", type_, MemorySpace::workgroup});
    return allocate(partials_, elements);
  }

  Statement for_each_element(Statement statement) const {
    return loop(LoopKind::unrolled, element_, elements_, {std::move(statement)});
  }

  Statement across_subgroups() {
    const int most = most_subgroups(kernel_);
    const sym::Expr part = variable("part", most - 1);
    const auto of = [&](const sym::Expr& subgroup) { return subgroup * elements_ + element_; };
    const Statement publish = store(partials_, of(subgroup_index()), load(own_, element_),
                                    Reducer::none, {is_elected() - 1});
    return branch(
        subgroup_count() - 2,
        {allocate_partials(most * elements_),
         loop(LoopKind::thread, thread_, kernel_.threads, {for_each_element(publish)}),
         for_each_element(store(own_, element_, load(partials_, of(0)))),
         loop(LoopKind::serial, part, subgroup_count() - 1,
              {for_each_element(store(own_, element_, load(partials_, of(part + 1)), reducer_))})});
  }

  // Reduces through workgroup memory, one element at a time so that little of it is needed. The
  // threads' values form a square matrix. A few threads reduce its columns into its first row, and
  // then every thread reduces that row.
  Statement through_memory() {
    const int threads = kernel_.threads;
    int columns = 2;
    while (columns * columns < threads) ++columns;
    const int rows = (threads + columns - 1) / columns;
    const sym::Expr row = variable("row", rows - 1);
    const sym::Expr column = variable("column", columns);
    const sym::Expr below = (row + 1) * columns + column;
    const tensor::Scalar value_below = tensor::guarded_load(
        partials_, {below}, {threads - 1 - below}, tensor::identity(reducer_, type_));
    return loop(LoopKind::serial, element_, elements_,
                {allocate_partials(threads),
                 loop(LoopKind::thread, thread_, threads,
                      {store(partials_, thread_, load(own_, element_))}),
                 loop(LoopKind::thread, column, columns,
                      {loop(LoopKind::serial, row, rows - 1,
                            {store(partials_, column, value_below, reducer_)})}),
                 store(own_, element_, load(partials_, 0)),
                 loop(LoopKind::serial, column, columns - 1,
                      {store(own_, element_, load(partials_, column + 1), reducer_)})});
  }

  Kernel& kernel_;
  int own_;
  int partials_;
  DType type_;
  Reducer reducer_;
  int64_t elements_;
  sym::Expr element_;
  sym::Expr thread_;
};

void expand_in(Block& block, Kernel& kernel) {
  Block result;
  for (Statement& statement : block) {
    if (statement.kind == StatementKind::reduce) {
      for (Statement& step : Expander(kernel, statement).expand())
        result.push_back(std::move(step));
      continue;
    }
    expand_in(statement.body, kernel);
    expand_in(statement.otherwise, kernel);
    result.push_back(std::move(statement));
  }
  block = std::move(result);
}

}  // namespace

void expand_reductions(Kernel& kernel) { expand_in(kernel.body, kernel); }

}  // namespace anyshape::kernel
