#include "module/verify.h"

#include <set>

#include "base/error.h"
#include "sym/text.h"

namespace anyshape::module {
namespace {

template <typename Items>
bool indexes(int index, const Items& items) {
  return index >= 0 && static_cast<size_t>(index) < items.size();
}

class PlanVerifier {
 public:
  explicit PlanVerifier(const Plan& plan) : plan_(plan) {}

  void run() {
    for (const Port& port : plan_.inputs) bind(port);
    for (const Port& port : plan_.outputs) {
      for (const sym::Expr& extent : port.shape) require_bound(extent);
    }
    for (const Check& check : plan_.checks) {
      require_bound(check.condition);
      for (const sym::Expr& value : check.values) require_bound(value);
    }
    for (size_t i = 0; i < plan_.buffers.size(); ++i) verify_buffer(i);
    for (size_t i = 0; i < plan_.dispatches.size(); ++i) verify_dispatch(static_cast<int>(i));
  }

 private:
  void bind(const Port& input) {
    for (const sym::Expr& extent : input.shape) {
      if (extent.is_symbol() && extent.name() != threads_symbol) {
        bound_.insert(extent.name());
      } else if (!extent.is_constant() || extent.offset() < 0) {
        internal_error("plan: input '{}' has the extent {}", input.name, sym::to_string(extent));
      }
    }
  }

  void require_bound(const sym::Expr& expr) const {
    sym::for_each_symbol(expr, [&](const sym::Atom& symbol) {
      if (symbol->name != threads_symbol && !bound_.contains(symbol->name)) {
        internal_error("plan: no input binds '{}' in {}", symbol->name, sym::to_string(expr));
      }
    });
  }

  void verify_buffer(size_t position) const {
    const Buffer& buffer = plan_.buffers[position];
    require_bound(buffer.bytes);
    if ((buffer.kind == BufferKind::input && !indexes(buffer.index, plan_.inputs)) ||
        (buffer.kind == BufferKind::output && !indexes(buffer.index, plan_.outputs))) {
      internal_error("plan: buffer {} names port {}, which does not exist", position, buffer.index);
    }
    if (buffer.kind == BufferKind::arena && buffer.first_use > buffer.last_use) {
      internal_error("plan: buffer {} dies before it is made", position);
    }
  }

  void verify_dispatch(int position) const {
    const Dispatch& dispatch = plan_.dispatches[position];
    for (const Address& address : dispatch.addresses) {
      if (!indexes(address.buffer, plan_.buffers)) {
        internal_error("plan: dispatch {} uses buffer {}, which does not exist", position,
                       address.buffer);
      }
      const Buffer& buffer = plan_.buffers[address.buffer];
      if (buffer.kind == BufferKind::arena &&
          (position < buffer.first_use || position > buffer.last_use)) {
        internal_error("plan: dispatch {} uses buffer {} outside its lifetime", position,
                       address.buffer);
      }
      require_bound(address.byte_offset);
      require_bound(address.first_byte);
      require_bound(address.end_byte);
      if (address.is_written && buffer.kind != BufferKind::arena &&
          buffer.kind != BufferKind::output) {
        internal_error("plan: dispatch {} writes buffer {}, which is read-only", position,
                       address.buffer);
      }
    }
    for (const sym::Expr& scalar : dispatch.scalars) require_bound(scalar);
    for (const sym::Expr* expr :
         {&dispatch.tasks, &dispatch.scratch_bytes, &dispatch.turns, &dispatch.operations,
          &dispatch.bytes_read, &dispatch.bytes_written}) {
      require_bound(*expr);
    }
  }

  const Plan& plan_;
  std::set<std::string> bound_;
};

void verify_links(const Plan& plan, const Program& program) {
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.kind == BufferKind::weight && !indexes(buffer.index, program.weights)) {
      internal_error("plan: weight {} does not exist", buffer.index);
    }
    if (buffer.kind == BufferKind::prepared &&
        (&plan == &program.prepare || !indexes(buffer.index, program.prepare.outputs))) {
      internal_error("plan: prepared buffer {} does not exist", buffer.index);
    }
  }
  for (const Dispatch& dispatch : plan.dispatches) {
    if (!indexes(dispatch.kernel, program.kernels)) {
      internal_error("plan: kernel {} does not exist", dispatch.kernel);
    }
    const KernelEntry& kernel = program.kernels[dispatch.kernel];
    if (std::ssize(dispatch.addresses) != kernel.arguments.address_count ||
        dispatch.scalars.size() != kernel.arguments.scalars.size()) {
      internal_error("plan: a dispatch does not match the arguments of '{}'", kernel.symbol);
    }
  }
}

void verify_layout(const KernelEntry& kernel) {
  const ArgumentLayout& layout = kernel.arguments;
  bool fits = layout.address_count >= 0 && layout.address_count <= layout.bytes / 8;
  for (const ArgumentLayout::Scalar& scalar : layout.scalars) {
    fits = fits && scalar.offset >= 0 && scalar.offset <= layout.bytes - size_of(scalar.type);
  }
  if (!fits) internal_error("plan: the arguments of '{}' overrun their block", kernel.symbol);
}

}  // namespace

void verify(const Plan& plan) { PlanVerifier(plan).run(); }

void verify(const Program& program) {
  if (!program.prepare.inputs.empty()) internal_error("plan: the prepare Plan has inputs");
  for (const Port& port : program.prepare.outputs) {
    for (const sym::Expr& extent : port.shape) {
      if (!extent.is_constant()) internal_error("plan: a prepared buffer's size is not constant");
    }
  }
  for (const KernelEntry& kernel : program.kernels) verify_layout(kernel);
  for (const Plan* plan : {&program.prepare, &program.run}) {
    verify(*plan);
    verify_links(*plan, program);
  }
}

}  // namespace anyshape::module
