#include "kernel/verify.h"

#include <algorithm>

#include "base/error.h"
#include "kernel/copies.h"
#include "kernel/matrices.h"
#include "kernel/workgroup.h"
#include "sym/text.h"
#include "tensor/verify.h"

namespace anyshape::kernel {
namespace {

/// What is in scope at one point of a kernel. A block gets its own copy.
class BlockVerifier : tensor::Verifier {
 public:
  explicit BlockVerifier(const Kernel& kernel) : kernel_(kernel) {
    enter("the signature");
    for (int buffer = 0; buffer < kernel.argument_count(); ++buffer) {
      require(kernel.buffers[buffer].is_argument(), "arguments must come first");
      buffers_.insert(buffer);
    }
    for (const sym::Expr& scalar : kernel.scalars) define(scalar);
    require(kernel.threads >= 0, "the number of threads is negative");
    if (kernel.threads > 0) define(subgroup_count());
  }

  void verify_block(const Block& block) const {
    BlockVerifier inner = *this;
    for (const Statement& statement : block) inner.verify_statement(statement);
  }

 private:
  void enter(std::string_view part) { place = fmt::format("kernel '{}', {}", kernel_.name, part); }

  void enter(std::string_view action, int buffer) {
    const bool exists = static_cast<size_t>(buffer) < kernel_.buffers.size();
    enter(fmt::format("{} '{}'", action, exists ? kernel_.buffers[buffer].name : "?"));
    if (!exists) fail(fmt::format("there is no buffer {}", buffer));
  }

  void define(const sym::Expr& variable) {
    require(variable.is_symbol(), "a variable must be a symbol");
    if (!symbols.insert(variable.name()).second) {
      fail(fmt::format("'{}' is already defined", variable.name()));
    }
  }

  const Buffer& use(int buffer, bool as_matrices = false) const {
    if (!buffers_.contains(buffer)) {
      const bool exists = static_cast<size_t>(buffer) < kernel_.buffers.size();
      fail(fmt::format("buffer '{}' is not in scope",
                       exists ? kernel_.buffers[buffer].name : std::to_string(buffer)));
    }
    const Buffer& used = kernel_.buffers[buffer];
    require(
        as_matrices || !used.matrices || has_fragments(used) || used.space != MemorySpace::private_,
        "a subgroup's matrices have no elements that a thread could name");
    return used;
  }

  void verify_statement(const Statement& statement) {
    switch (statement.kind) {
      case StatementKind::loop:
        BlockVerifier(*this).verify_loop(statement);
        break;
      case StatementKind::branch:
        enter("a branch");
        verify(statement.value);
        verify_block(statement.body);
        verify_block(statement.otherwise);
        break;
      case StatementKind::let:
        enter(fmt::format("let '{}'", sym::to_string(statement.variable)));
        verify(statement.value);
        if (statement.stored) verify_data(statement.stored);
        define(statement.variable);
        break;
      case StatementKind::allocate:
        verify_allocation(statement);
        break;
      case StatementKind::store:
        verify_store(statement);
        break;
      case StatementKind::prefetch:
        enter("a prefetch of", statement.buffer);
        use(statement.buffer);
        verify(statement.value);
        break;
      case StatementKind::barrier:
        enter("a barrier");
        require_threads();
        break;
      case StatementKind::reduce:
      case StatementKind::subgroup_reduce:
        verify_collective(statement);
        break;
      case StatementKind::matrix:
        verify_matrix(statement);
        break;
      case StatementKind::copy:
        verify_copy(statement);
        break;
      case StatementKind::commit:
      case StatementKind::wait:
        enter("a commit or a wait");
        require_whole_workgroup();
        require(statement.value.is_constant() && statement.value.offset() >= 0,
                "its number of groups must be a constant, and not negative");
        break;
    }
  }

  void require_threads() const { require(kernel_.threads > 0, "the kernel has no threads"); }

  void require_whole_workgroup() const {
    require_threads();
    require(!is_in_thread_loop_, "it must be outside thread loops");
  }

  void verify_collective(const Statement& collective) {
    enter("a reduction across threads of", collective.buffer);
    require_whole_workgroup();
    const Buffer& buffer = use(collective.buffer);
    require(buffer.space == MemorySpace::private_, "the buffer must be private");
    require(collective.value.is_constant(), "its number of elements must be constant");
    require(collective.reducer != tensor::Reducer::none, "it needs a reducer");
    require(collective.kind == StatementKind::reduce || subgroups_reduce(buffer.type),
            "subgroups reduce only f32, i32 and u32");
  }

  void verify_loop(const Statement& loop) {
    enter(fmt::format("the loop over '{}'", sym::to_string(loop.variable)));
    verify(loop.value);
    define(loop.variable);
    if (loop.loop == LoopKind::task) {
      require(kernel_.body.size() == 1 && &loop == kernel_.body.data(),
              "a task loop must be the one outermost statement");
    } else if (loop.loop != LoopKind::serial) {
      require(loop.value.is_constant(), "its extent must be constant");
    }
    if (loop.loop == LoopKind::thread) {
      require_whole_workgroup();
      require(loop.value.offset() <= kernel_.threads,
              "it has more iterations than there are threads");
      is_in_thread_loop_ = true;
      define(subgroup_index());
      define(is_elected());
    }
    for (const Statement& inner : loop.body) {
      require(loop.loop != LoopKind::vector || inner.kind == StatementKind::store,
              "a vector loop holds only stores");
    }
    verify_block(loop.body);
  }

  void verify_allocation(const Statement& allocation) {
    enter("the allocation of", allocation.buffer);
    require(buffers_.insert(allocation.buffer).second, "the buffer is already in scope");
    if (kernel_.buffers[allocation.buffer].space == MemorySpace::workgroup) {
      require_whole_workgroup();
    } else if (kernel_.threads > 0) {
      require(allocation.value.is_constant(),
              "a thread's private memory must have a constant size");
    }
    sym::for_each_symbol(allocation.value, [&](const sym::Atom& symbol) {
      const auto is_it = [&](const sym::Expr& scalar) { return scalar.name() == symbol->name; };
      if (std::none_of(kernel_.scalars.begin(), kernel_.scalars.end(), is_it)) {
        fail(fmt::format("its size depends on '{}', which the host does not pass", symbol->name));
      }
    });
  }

  void verify_store(const Statement& store) {
    enter("a store to", store.buffer);
    require(store.stored != nullptr && store.stored->type == use(store.buffer).type,
            "it needs a value of the buffer's type");
    require(kernel_.threads == 0 || is_in_thread_loop_ ||
                use(store.buffer).space == MemorySpace::private_,
            "outside thread loops only private buffers may be written");
    verify(store.value);
    for (const sym::Expr& guard : store.guards) verify(guard);
    verify_value(store.stored);
  }

  void verify_matrix(const Statement& matrix) {
    enter("a matrix stored to", matrix.buffer);
    require(is_in_thread_loop_ && matrix.stored != nullptr, "it needs a thread loop and a value");
    use(matrix.buffer, true);
    verify(matrix.value);
    verify_value(matrix.stored, true);
    if (const auto problem = matrix_problem(kernel_, matrix); !problem.empty()) fail(problem);
  }

  void verify_copy(const Statement& copy) {
    enter("a copy to", copy.buffer);
    require(is_in_thread_loop_ && copy.stored != nullptr, "it needs a thread loop and a source");
    use(copy.buffer);
    verify(copy.value);
    verify_value(copy.stored);
    if (const auto problem = copy_problem(kernel_, copy); !problem.empty()) fail(problem);
  }

  void verify_data(const tensor::Scalar& value) const {
    require(value->type == DType::i32 || value->type == DType::u32 || value->type == DType::i64,
            "its data must be i32, u32 or i64");
    require(kernel_.threads == 0 || is_in_thread_loop_, "it reads data outside a thread loop");
    verify_value(value);
  }

  void verify_value(const tensor::Scalar& value, bool as_matrices = false) const {
    verify(value, [&](const tensor::ScalarNode& load) {
      const Buffer& source = use(load.source, as_matrices);
      if (load.type != source.type || load.indices.size() != 1) {
        fail(fmt::format("a load of '{}' needs that buffer's type and one index", source.name));
      }
    });
  }

  const Kernel& kernel_;
  std::set<int> buffers_;
  bool is_in_thread_loop_ = false;
};

}  // namespace

void verify(const Kernel& kernel) { BlockVerifier(kernel).verify_block(kernel.body); }

}  // namespace anyshape::kernel
