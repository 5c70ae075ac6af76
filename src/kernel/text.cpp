#include "kernel/text.h"

#include <algorithm>

#include "base/error.h"
#include "sym/parse.h"
#include "sym/text.h"
#include "tensor/text/scalar_text.h"
#include "tensor/text/text.h"

namespace anyshape::kernel {
namespace {

std::string assignment_text(tensor::Reducer reducer) {
  if (reducer == tensor::Reducer::none) return "=";
  if (reducer == tensor::Reducer::sum) return "+=";
  if (reducer == tensor::Reducer::product) return "*=";
  return fmt::format("{}=", tensor::reducer_name(reducer));
}

class KernelPrinter {
 public:
  explicit KernelPrinter(const Kernel& kernel) : kernel_(kernel) {
    for (const Buffer& buffer : kernel.buffers) {
      const std::string stem = sym::as_name(buffer.name);
      std::string name = stem;
      for (int twin = 1; std::count(names_.begin(), names_.end(), name) > 0; ++twin) {
        name = fmt::format("{}.{}", stem, twin);
      }
      names_.push_back(std::move(name));
    }
  }

  std::string print() {
    text_ = fmt::format("kernel {}(", kernel_.name.empty() ? "" : sym::as_name(kernel_.name));
    for (int buffer = 0; buffer < kernel_.argument_count(); ++buffer) {
      text_ += (buffer == 0 ? "" : ", ") + declaration(buffer, MemorySpace::host);
    }
    for (const sym::Expr& scalar : kernel_.scalars) {
      text_ += &scalar == kernel_.scalars.data() ? "; " : ", ";
      text_ += sym::declaration_text(scalar.name(), scalar.range());
    }
    text_ += ")";
    if (kernel_.threads != 0) text_ += fmt::format(" threads {}", kernel_.threads);
    print(kernel_.body);
    return text_ + "\n";
  }

 private:
  std::string declaration(int buffer, MemorySpace usual) const {
    const auto& [name, type, space, matrices] = kernel_.buffers.at(buffer);
    return fmt::format("{}: {}{}", names_[buffer],
                       space == usual ? "" : fmt::format("{} ", tensor::space_name(space)),
                       short_name(type));
  }

  std::string text_of(const tensor::Scalar& value) const {
    return tensor::to_string(value, [&](int buffer) { return names_.at(buffer); });
  }

  void new_line() { text_ += "\n" + std::string(2 * depth_, ' '); }

  void print(const Block& block) {
    text_ += " {";
    ++depth_;
    for (const Statement& statement : block) {
      new_line();
      print(statement);
    }
    --depth_;
    new_line();
    text_ += "}";
  }

  void print(const Statement& statement) {
    const std::string value = sym::to_string(statement.value);
    switch (statement.kind) {
      case StatementKind::loop:
        text_ += fmt::format("for {} in {}", sym::to_string(statement.variable), value);
        if (statement.loop != LoopKind::serial) {
          text_ += fmt::format(" {}", kind_name(statement.loop));
        }
        print(statement.body);
        break;
      case StatementKind::branch:
        text_ += "if " + sym::condition_text(statement.value);
        print(statement.body);
        if (statement.otherwise.empty()) break;
        text_ += " else";
        print(statement.otherwise);
        break;
      case StatementKind::let:
        if (statement.stored) {
          text_ += fmt::format(
              "let {} := {}",
              sym::declaration_text(statement.variable.name(), statement.variable.range()),
              text_of(statement.stored));
        } else {
          text_ += fmt::format("let {} = {}", sym::to_string(statement.variable), value);
        }
        break;
      case StatementKind::allocate:
        text_ += fmt::format("allocate {}[{}]",
                             declaration(statement.buffer, MemorySpace::private_), value);
        if (const auto& matrices = kernel_.buffers[statement.buffer].matrices) {
          text_ += fmt::format(" matrices {}, {}", matrices->rows, matrices->columns);
          if (matrices->has_fragments) text_ += " fragments";
          if (matrices->half == DType::bf16) text_ += " bf16";
          if (matrices->row_stride == 0) break;
          text_ += fmt::format(" strides {}, {}", matrices->row_stride, matrices->column_stride);
        }
        break;
      case StatementKind::matrix:
      case StatementKind::copy:
        text_ += statement.kind == StatementKind::copy ? "copy " : "matrix ";
        [[fallthrough]];
      case StatementKind::store:
        text_ += fmt::format("{}[{}] {} {}", names_.at(statement.buffer), value,
                             assignment_text(statement.reducer), text_of(statement.stored));
        if (!statement.guards.empty()) text_ += " if " + sym::conditions_text(statement.guards);
        break;
      case StatementKind::prefetch:
        text_ += fmt::format("prefetch {}[{}]{}", names_.at(statement.buffer), value,
                             statement.reuse == Reuse::none ? " once" : "");
        break;
      case StatementKind::barrier:
        text_ += "barrier";
        break;
      case StatementKind::commit:
        text_ += "commit";
        break;
      case StatementKind::wait:
        text_ += "wait " + value;
        break;
      case StatementKind::subgroup_reduce:
        text_ += "subgroup_";
        [[fallthrough]];
      case StatementKind::reduce:
        text_ += fmt::format("reduce {} {}[{}]", tensor::reducer_name(statement.reducer),
                             names_.at(statement.buffer), value);
        if (statement.cluster != 0) text_ += fmt::format(" cluster {}", statement.cluster);
        break;
    }
  }

  const Kernel& kernel_;
  std::vector<std::string> names_;
  std::string text_;
  size_t depth_ = 0;
};

}  // namespace

std::string_view kind_name(LoopKind kind) {
  switch (kind) {
    case LoopKind::serial:
      return "serial";
    case LoopKind::task:
      return "task";
    case LoopKind::thread:
      return "thread";
    case LoopKind::unrolled:
      return "unrolled";
    case LoopKind::vector:
      return "vector";
  }
  internal_error("unknown kind of loop {}", static_cast<int>(kind));
}

std::string to_string(const Kernel& kernel) { return KernelPrinter(kernel).print(); }

}  // namespace anyshape::kernel
