#include "native/finalize/binary.h"

#include <algorithm>
#include <set>
#include <spirv-tools/libspirv.hpp>

#include "base/error.h"
#include "module/spirv_image.h"
#include "native/finalize/validate.h"

namespace anyshape::native::finalizer {
namespace {

constexpr spv_target_env newest_environment = SPV_ENV_VULKAN_1_3;

struct Parsed {
  Instruction instruction;
  spv_ext_inst_type_t set = SPV_EXT_INST_TYPE_NONE;
  size_t end = 0;
};

spv_result_t keep_instruction(void* list, const spv_parsed_instruction_t* raw) {
  auto& parsed = *static_cast<std::vector<Parsed>*>(list);
  Instruction instruction{static_cast<spv::Op>(raw->opcode), raw->type_id, raw->result_id};
  instruction.position = parsed.empty() ? module::spirv_header_words : parsed.back().end;
  for (const spv_parsed_operand_t& operand : std::span(raw->operands, raw->num_operands)) {
    const uint32_t* first = raw->words + operand.offset;
    if (operand.type == SPV_OPERAND_TYPE_ID || operand.type == SPV_OPERAND_TYPE_SCOPE_ID ||
        operand.type == SPV_OPERAND_TYPE_MEMORY_SEMANTICS_ID) {
      instruction.ids.push_back(*first);
    } else if (operand.type != SPV_OPERAND_TYPE_TYPE_ID &&
               operand.type != SPV_OPERAND_TYPE_RESULT_ID) {
      instruction.literals.insert(instruction.literals.end(), first, first + operand.num_words);
    }
  }
  const size_t end = instruction.position + raw->num_words;
  parsed.push_back({std::move(instruction), raw->ext_inst_type, end});
  return SPV_SUCCESS;
}

std::vector<Parsed> parse(std::span<const uint32_t> words) {
  const spvtools::Context context(newest_environment);
  std::vector<Parsed> parsed;
  if (spvBinaryParse(context.CContext(), &parsed, words.data(), words.size(), nullptr,
                     keep_instruction, nullptr) != SPV_SUCCESS) {
    internal_error("valid SPIR-V could not be parsed");
  }
  return parsed;
}

bool has_no_meaning(const Parsed& parsed) {
  switch (parsed.instruction.op) {
    case spv::OpNop:
    case spv::OpSource:
    case spv::OpSourceContinued:
    case spv::OpSourceExtension:
    case spv::OpName:
    case spv::OpMemberName:
    case spv::OpString:
    case spv::OpLine:
    case spv::OpNoLine:
    case spv::OpModuleProcessed:
    case spv::OpDecorateString:
    case spv::OpMemberDecorateString:
    // These are ignored: an unsupported feature is refused at the instruction that uses it.
    case spv::OpCapability:
    case spv::OpExtension:
    case spv::OpExtInstImport:
    case spv::OpMemoryModel:
      return true;
    case spv::OpExtInst:
      return parsed.set == SPV_EXT_INST_TYPE_NONSEMANTIC_SHADER_DEBUGINFO_100 ||
             parsed.set == SPV_EXT_INST_TYPE_NONSEMANTIC_CLSPVREFLECTION ||
             parsed.set == SPV_EXT_INST_TYPE_NONSEMANTIC_UNKNOWN;
    default:
      return false;
  }
}

// With `follows_merges`, a header's merge block and continue target are visited first, so that they
// follow the construct's body in reverse postorder.
std::vector<Id> postorder(const Function& function, bool follows_merges) {
  std::vector<Id> order;
  std::set<Id> seen;
  std::vector<std::pair<Id, bool>> pending{{function.first_block, false}};
  while (!pending.empty()) {
    const auto [label, is_finished] = pending.back();
    pending.pop_back();
    if (is_finished) order.push_back(label);
    if (is_finished || !seen.insert(label).second) continue;
    pending.emplace_back(label, true);
    const std::vector<Instruction>& block = function.blocks.at(label);
    for (const Id next : successors(block.back())) pending.emplace_back(next, false);
    if (!follows_merges || block.size() < 2) continue;
    const Instruction& merge = block[block.size() - 2];
    if (merge.op == spv::OpLoopMerge) pending.emplace_back(merge.ids[1], false);
    if (merge.op == spv::OpLoopMerge || merge.op == spv::OpSelectionMerge) {
      pending.emplace_back(merge.ids[0], false);
    }
  }
  return order;
}

}  // namespace

Binary::Binary(std::string name, std::span<const uint32_t> words)
    : name_(std::move(name)), form_(to_known_form(words)) {
  validate(form_.words, fmt::format("the SPIR-V of the kernel '{}'", name_));
  for (Parsed& parsed : parse(form_.words)) {
    Instruction& instruction = parsed.instruction;
    instruction.is_async_copy =
        instruction.op == spv::OpExtInst && instruction.ids[0] == form_.async_copy_set;
    if (has_no_meaning(parsed) && !instruction.is_async_copy) continue;
    if (const uint32_t type = form_.bfloat16_type; type != 0) {
      instruction.is_bfloat16 = instruction.result == type;
      if (instruction.op != spv::OpTypeCooperativeMatrixNV &&
          (instruction.type == type || std::ranges::count(instruction.ids, type) > 0)) {
        refuse(instruction, "bfloat16 is only the component of matrices");
      }
    }
    if (const auto id = form_.left_out.find(instruction.position); id != form_.left_out.end()) {
      instruction.ids.push_back(id->second);
    }
    if (form_.scalings.contains(instruction.result)) instruction.op = spv::OpFMul;
    if (form_.signed_products.contains(instruction.result)) instruction.literals.push_back(1);
    if (instruction.op == spv::OpExtInst) {
      if (parsed.set != SPV_EXT_INST_TYPE_GLSL_STD_450 && !instruction.is_async_copy)
        refuse(instruction);
      instruction.ids.erase(instruction.ids.begin());
    }
    add(std::move(instruction));
  }
}

void Binary::add(Instruction instruction) {
  switch (instruction.op) {
    case spv::OpDecorate:
      decorations_[{instruction.ids[0], instruction.literals[0], -1}] = instruction;
      return declarations_.push_back(std::move(instruction));
    case spv::OpMemberDecorate:
      decorations_[{instruction.ids[0], instruction.literals[1], instruction.literals[0]}] =
          instruction;
      return declarations_.push_back(std::move(instruction));
    case spv::OpFunction:
      open_function_ = &functions_[instruction.result];
      return;
    case spv::OpFunctionParameter:
      return open_function_->parameters.push_back(instruction.result);
    case spv::OpLabel:
      open_block_ = instruction.result;
      if (open_function_->first_block == 0) open_function_->first_block = open_block_;
      return;
    case spv::OpFunctionEnd:
      return;
    default:
      if (is_collective(instruction.op) || is_subgroup_barrier(instruction)) {
        has_subgroup_operations_ = true;
      }
      ++use_counts_[instruction.type];
      for (const Id id : instruction.ids) ++use_counts_[id];
      (open_function_ == nullptr ? declarations_ : open_function_->blocks[open_block_])
          .push_back(std::move(instruction));
  }
}

// A scope that is a specialisation constant is assumed to be the subgroup.
bool Binary::is_subgroup_barrier(const Instruction& instruction) const {
  if (instruction.op != spv::OpControlBarrier) return false;
  const auto scope = std::ranges::find(declarations_, instruction.ids[0], &Instruction::result);
  return scope == declarations_.end() || scope->op != spv::OpConstant ||
         scope->literals[0] == spv::ScopeSubgroup;
}

const Instruction* Binary::decoration(Id target, spv::Decoration kind) const {
  const auto found = decorations_.find({target, kind, -1});
  return found == decorations_.end() ? nullptr : &found->second;
}

std::optional<uint32_t> Binary::decorated(Id target, spv::Decoration kind, int member) const {
  const auto found = decorations_.find({target, kind, member});
  if (found == decorations_.end()) return std::nullopt;
  return found->second.literals.back();
}

int Binary::use_count(Id id) const {
  const auto found = use_counts_.find(id);
  return found == use_counts_.end() ? 0 : found->second;
}

void Binary::refuse(const Instruction& instruction, std::string_view reason) const {
  std::string text;
  spvtools::SpirvTools(newest_environment)
      .Disassemble(form_.words.data(), form_.words.size(), &text,
                   SPV_BINARY_TO_TEXT_OPTION_SHOW_BYTE_OFFSET);
  const size_t end = text.find(fmt::format(" ; 0x{:08x}", sizeof(uint32_t) * instruction.position));
  std::string shown = std::string("Op") + spvOpcodeString(instruction.op);
  if (end != std::string::npos) {
    const size_t start = text.rfind('\n', end) + 1;
    shown = text.substr(start, end - start);
  }
  // Name the instruction as the module has it.
  if (const size_t vendor = shown.find("NV ");
      vendor != std::string::npos && !form_.left_out.empty()) {
    shown.replace(vendor, std::string::npos, "KHR");
  }
  fail(ErrorCode::unsupported, "the kernel '{}' cannot be finalised: '{}' is not supported{}{}",
       name_, shown, reason.empty() ? "" : ": ", reason);
}

bool is_subgroup_operation(spv::Op op) {
  return op >= spv::OpGroupNonUniformElect && op <= spv::OpGroupNonUniformQuadSwap;
}

bool is_collective(spv::Op op) {
  return is_subgroup_operation(op) || op == spv::OpCooperativeMatrixLoadNV ||
         op == spv::OpCooperativeMatrixStoreNV || op == spv::OpCooperativeMatrixMulAddNV;
}

std::span<const Id> successors(const Instruction& terminator) {
  if (terminator.op == spv::OpBranch) return terminator.ids;
  const bool chooses = terminator.op == spv::OpBranchConditional || terminator.op == spv::OpSwitch;
  return chooses ? std::span(terminator.ids).subspan(1) : std::span<const Id>();
}

std::vector<Id> structured_order(const Function& function) {
  const std::vector<Id> reached = postorder(function, false);
  const std::set<Id> is_reached(reached.begin(), reached.end());
  std::vector<Id> order = postorder(function, true);
  std::erase_if(order, [&](Id label) { return !is_reached.contains(label); });
  std::ranges::reverse(order);
  return order;
}

}  // namespace anyshape::native::finalizer
