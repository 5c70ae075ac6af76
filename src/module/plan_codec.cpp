// `fields` lists each structure's members once, for both the Encoder and the Decoder. Changing a
// list changes the file format: raise `format_version`, and go on reading the older lists.
//
// An integer is a zigzag varint. A string or a list is its length and then its items. A symbolic
// integer is its list of terms and then its constant, and a term is its coefficient and a list of
// atoms.

#include "module/plan_codec.h"

#include <concepts>
#include <map>
#include <type_traits>

#include "base/error.h"

namespace anyshape::module {
namespace {

template <typename Actual, typename Wanted>
concept Is = std::same_as<std::remove_const_t<Actual>, Wanted>;

void fields(auto& code, Is<Port> auto& port) { code(port.name, port.type, port.shape); }

void fields(auto& code, Is<Check> auto& check) {
  code(check.condition, check.origin, check.message, check.values);
}

void fields(auto& code, Is<Buffer> auto& buffer) {
  code(buffer.kind, buffer.index, buffer.bytes, buffer.space, buffer.first_use, buffer.last_use);
}

void fields(auto& code, Is<Address> auto& address) {
  code(address.buffer, address.byte_offset, address.first_byte, address.end_byte,
       address.is_written);
}

void fields(auto& code, Is<Dispatch> auto& dispatch) {
  code(dispatch.kernel, dispatch.addresses, dispatch.scalars, dispatch.tasks,
       dispatch.scratch_bytes, dispatch.iterations, dispatch.index_origins, dispatch.origins,
       dispatch.family, dispatch.is_copy, dispatch.copy_reason, dispatch.operations,
       dispatch.bytes_read, dispatch.bytes_written);
}

void fields(auto& code, Is<Step> auto& step) {
  code(step.kind, step.first, step.end, step.to, step.from, step.symbols, step.values, step.check,
       step.blocks);
}

void fields(auto& code, Is<Growth> auto& growth) {
  code(growth.axis, growth.length, growth.in_place, growth.spare, growth.inputs, growth.outputs);
}

void fields(auto& code, Is<Plan> auto& plan) {
  code(plan.inputs, plan.outputs, plan.checks, plan.buffers, plan.dispatches, plan.steps,
       plan.growths);
}

void fields(auto& code, Is<ArgumentLayout::Scalar> auto& scalar) {
  code(scalar.type, scalar.offset);
}

void fields(auto& code, Is<KernelEntry> auto& kernel) {
  code(kernel.symbol, kernel.arguments.address_count, kernel.arguments.scalars,
       kernel.arguments.bytes);
}

void fields(auto& code, Is<Program> auto& program) {
  code(program.prepare, program.run, program.kernels);
}

void fields(auto& code, Is<sym::Term> auto& term) { code(term.coefficient, term.factors); }

void fields(auto& code, Is<sym::AtomNode> auto& atom) {
  code(atom.kind, atom.name, atom.range.min, atom.range.max, atom.operands);
}

template <typename Value>
concept Number = std::is_integral_v<Value> || std::is_enum_v<Value>;

class Encoder {
 public:
  void operator()(const auto&... values) { (put(values), ...); }
  Bytes finish() { return Bytes::own(std::move(bytes_)); }

 private:
  // Zigzag, then seven bits a byte.
  void put_integer(int64_t value) {
    uint64_t bits = static_cast<uint64_t>(value) << 1U;
    if (value < 0) bits = ~bits;
    for (; bits >= 0x80; bits >>= 7U) bytes_.push_back(static_cast<std::byte>(bits | 0x80U));
    bytes_.push_back(static_cast<std::byte>(bits));
  }

  template <typename Value>
  void put(const Value& value) {
    if constexpr (Number<Value>) {
      put_integer(static_cast<int64_t>(value));
    } else {
      fields(*this, value);
    }
  }

  template <typename Item>
  void put(const std::vector<Item>& items) {
    put(items.size());
    for (const Item& item : items) put(item);
  }

  void put(const std::string& text) {
    put(text.size());
    for (const char letter : text) bytes_.push_back(static_cast<std::byte>(letter));
  }

  void put(const sym::Expr& expr) {
    put(expr.terms().size());
    for (const sym::Term& term : expr.terms()) put(term);
    put(expr.offset());
  }

  // An atom is spelled out once, after −1, and from then on is its position in the table.
  void put(const sym::Atom& atom) {
    if (const auto known = atoms_.find(atom); known != atoms_.end()) {
      put(known->second);
      return;
    }
    put(-1);
    put(*atom);
    atoms_.emplace(atom, atoms_.size());
  }

  struct AtomOrder {
    bool operator()(const sym::Atom& a, const sym::Atom& b) const { return compare(a, b) < 0; }
  };
  std::map<sym::Atom, size_t, AtomOrder> atoms_;
  std::vector<std::byte> bytes_;
};

class Decoder {
 public:
  explicit Decoder(const Bytes& bytes) : rest_(bytes.text()) {}
  void operator()(auto&... values) { (get(values), ...); }
  void finish() const { require(rest_.empty()); }

 private:
  static void require(bool condition) {
    if (!condition) fail(ErrorCode::invalid_model, "a plan is malformed");
  }

  int64_t get_integer() {
    uint64_t bits = 0;
    for (unsigned shift = 0;; shift += 7) {
      require(!rest_.empty() && shift < 64);
      const auto byte = static_cast<uint8_t>(rest_.front());
      rest_.remove_prefix(1);
      bits |= static_cast<uint64_t>(byte & 0x7fU) << shift;
      if (byte < 0x80) break;
    }
    return static_cast<int64_t>((bits & 1U) != 0 ? ~(bits >> 1U) : bits >> 1U);
  }

  size_t get_count() {
    const auto count = static_cast<size_t>(get_integer());
    require(count <= rest_.size());
    return count;
  }

  template <typename Value>
  void get(Value& value) {
    if constexpr (Number<Value>) {
      const int64_t number = get_integer();
      value = static_cast<Value>(number);
      require(static_cast<int64_t>(value) == number && is_known(value));
    } else {
      fields(*this, value);
    }
  }

  static bool is_known(std::integral auto /*any*/) { return true; }
  static bool is_known(DType type) { return dtype_from_onnx(static_cast<int>(type)).has_value(); }
  static bool is_known(BufferKind kind) {
    return kind >= BufferKind::input && kind <= BufferKind::pooled;
  }
  static bool is_known(StepKind kind) {
    return kind >= StepKind::run && kind <= StepKind::host_call;
  }
  static bool is_known(MemorySpace space) {
    return space >= MemorySpace::host && space <= MemorySpace::private_;
  }
  static bool is_known(sym::AtomKind kind) {
    return kind >= sym::AtomKind::symbol && kind <= sym::AtomKind::select;
  }

  template <typename Item>
  void get(std::vector<Item>& items) {
    for (size_t count = get_count(); count > 0; --count) get(items.emplace_back());
  }

  void get(Step& step) {
    require(++depth_ < deepest);
    fields(*this, step);
    --depth_;
  }

  void get(std::string& text) {
    const size_t size = get_count();
    text = rest_.substr(0, size);
    rest_.remove_prefix(size);
  }

  void get(sym::Expr& expr) {
    std::vector<sym::Term> terms;
    get(terms);
    expr = sym::Expr(std::move(terms), get_integer());
  }

  void get(sym::Atom& atom) {
    const int64_t position = get_integer();
    if (position >= 0) {
      require(position < std::ssize(atoms_));
      atom = atoms_[position];
      return;
    }
    require(++depth_ < deepest);
    sym::AtomNode node;
    get(node);
    --depth_;
    atom = atoms_.emplace_back(rebuild(std::move(node)));
  }

  static sym::Atom rebuild(sym::AtomNode node) {
    const size_t count = node.operands.size();
    if (node.kind == sym::AtomKind::symbol) {
      require(count == 0 && node.range.min < node.range.max);
      return sym::symbol(std::move(node.name), node.range).terms()[0].factors[0];
    }
    require(node.kind == sym::AtomKind::broadcast
                ? count >= 2
                : count == (node.kind == sym::AtomKind::select ? 3 : 2));
    return sym::make_atom(node.kind, std::move(node.operands));
  }

  static constexpr int deepest = 1000;
  std::string_view rest_;
  std::vector<sym::Atom> atoms_;
  int depth_ = 0;
};

}  // namespace

Bytes encode_plans(const Program& program) {
  Encoder encoder;
  encoder(program);
  return encoder.finish();
}

Program decode_plans(const Bytes& bytes) {
  Program program;
  Decoder decoder(bytes);
  decoder(program);
  decoder.finish();
  return program;
}

}  // namespace anyshape::module
