#include "ptx/module.h"

#include <algorithm>
#include <cstring>
#include <sstream>

#include "ptx/instructions/families.h"

namespace anyshape::ptx {
namespace {

const Opcodes& opcodes_for(const Statement& statement) {
  const auto merged = [](Opcodes first) {
    for (Opcodes family :
         {access_opcodes(), async_copy_opcodes(), collective_opcodes(), compare_opcodes(),
          control_opcodes(), convert_opcodes(), bit_opcodes(), matrix_opcodes(), move_opcodes()}) {
      first.merge(family);
    }
    return first;
  };
  static const Opcodes on_floats = merged(float_opcodes());
  static const Opcodes on_integers = merged(integer_opcodes());
  const auto type = parse_type(statement.opcode.substr(statement.opcode.rfind('.') + 1));
  return type && type->is_float() ? on_floats : on_integers;
}

Kernel decode(const Source& source, const Entry& entry, const Globals& globals) {
  Kernel kernel{.name = entry.name, .required_threads = entry.required_threads};
  Symbols symbols(source, entry, globals, kernel);
  Decoder decoder(kernel, symbols);
  std::vector<uint32_t> starts;  // A statement may become several instructions.
  for (const Statement& statement : entry.statements) {
    starts.push_back(kernel.instructions.size());
    const Opcodes& opcodes = opcodes_for(statement);
    const auto found = opcodes.find(decoder.begin(statement));
    if (found == opcodes.end()) decoder.refuse("the instruction is not known");
    found->second(decoder);
    decoder.end();
  }
  starts.push_back(kernel.instructions.size());
  kernel.instructions.push_back({.kind = Instruction::Kind::exit});
  for (Instruction& instruction : kernel.instructions) {
    if (instruction.kind == Instruction::Kind::branch) {
      instruction.target = starts[instruction.target];
    }
  }
  return kernel;
}

}  // namespace

Module::Module(std::string text) : text_(std::move(text)) {
  const Source source = parse(text_);
  Globals globals;
  for (const Variable& variable : source.variables) {
    if (variable.space != Space::global) continue;
    std::byte* data = storage_.emplace_back(variable.bytes + variable.alignment).data();
    data += -reinterpret_cast<uintptr_t>(data) % variable.alignment;
    globals[variable.name] = variables_.add({data, variable.bytes});
    for (const uint64_t value : variable.initial_values) {
      std::memcpy(data, &value, variable.type.bytes());
      data += variable.type.bytes();
    }
  }
  for (const Entry& entry : source.entries) kernels_.push_back(decode(source, entry, globals));
}

const Kernel* Module::find_kernel(std::string_view name) const {
  const auto found = std::ranges::find(kernels_, name, &Kernel::name);
  return found == kernels_.end() ? nullptr : &*found;
}

std::string Module::line(uint32_t number) const {
  std::istringstream lines(text_);
  std::string line;
  for (uint32_t i = 0; i < number; ++i) std::getline(lines, line);
  std::istringstream words(line);
  std::string result;
  for (std::string word; words >> word;) result += (result.empty() ? "" : " ") + word;
  return result;
}

}  // namespace anyshape::ptx
