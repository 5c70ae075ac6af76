#include "native/finalize/extensions.h"

#include <algorithm>
#include <cstring>
#include <spirv/unified1/spirv.hpp>
#include <string>
#include <utility>

#include "module/spirv_image.h"
#include "target/async_copies.h"
#include "target/target.h"

namespace anyshape::native::finalizer {
namespace {

using Words = std::vector<uint32_t>;

constexpr size_t id_bound_position = 3;

// Of SPV_KHR_cooperative_matrix and SPV_NV_cooperative_matrix2, which older headers lack.
enum : uint32_t { op_type = 4456, op_load, op_store, op_multiply_add, op_length };
constexpr uint32_t all_signed = 0xF;
constexpr uint32_t conversions_capability = 5431;

Words literal(std::string_view text) {
  Words words(text.size() / sizeof(uint32_t) + 1);
  std::memcpy(words.data(), text.data(), text.size());
  return words;
}

class Rewriter {
 public:
  explicit Rewriter(std::span<const uint32_t> header) {
    form_.words.assign(header.begin(), header.end());
  }

  /// False if the instruction is to stay as it is.
  bool rewrite(uint32_t op, Words operands) {
    switch (op) {
      case spv::OpCapability:
        if (operands.size() == 1 &&
            std::ranges::count(target::bfloat16_capabilities, operands[0]) > 0) {
          return append(op, {spv::CapabilityFloat16});
        }
        if (operands != Words{target::matrix_capability} &&
            operands != Words{conversions_capability}) {
          return false;
        }
        return append(op, {spv::CapabilityCooperativeMatrixNV});
      case spv::OpExtension:
        if (operands != literal("SPV_KHR_cooperative_matrix")) return false;
        // Types that differ only in their use become equal.
        append(op, literal("SPV_VALIDATOR_ignore_type_decl_unique"));
        return append(op, literal("SPV_NV_cooperative_matrix"));
      case spv::OpExtInstImport:
        return import(std::move(operands));
      case spv::OpTypeFloat:
        if (operands.size() != 3 || operands[1] != 16 || operands[2] != target::bfloat16_encoding ||
            form_.bfloat16_type != 0) {
          return false;
        }
        form_.bfloat16_type = operands[0];
        return append(op, {operands[0], 16});
      case op_type:
        return declare_type(std::move(operands));
      case op_load:
        return access(spv::OpCooperativeMatrixLoadNV, std::move(operands), 3);
      case op_store:
        return access(spv::OpCooperativeMatrixStoreNV, std::move(operands), 2);
      case op_multiply_add:
        // The optional last operand has flags for integer matrices.
        if (operands.size() == 6 && operands.back() == all_signed) {
          form_.signed_products.insert(operands[1]);
          operands.pop_back();
        }
        if (operands.size() == 6 && operands.back() == 0) operands.pop_back();
        return append(spv::OpCooperativeMatrixMulAddNV, operands);
      case spv::OpFMul:
        if (operands.size() < 2 || !matrix_types_.contains(operands[0])) return false;
        form_.scalings.insert(operands[1]);
        return append(spv::OpFAdd, operands);
      case op_length:
        return append(spv::OpCooperativeMatrixLengthNV, operands);
      default:
        return false;
    }
  }

  void keep(std::span<const uint32_t> words) {
    form_.words.insert(form_.words.end(), words.begin(), words.end());
  }

  KnownForm take() { return std::move(form_); }

 private:
  bool append(uint32_t op, const Words& operands) {
    form_.words.push_back(((operands.size() + 1) << spv::WordCountShift) | op);
    keep(operands);
    return true;
  }

  // Extensions come before the first import.
  bool import(Words operands) {
    if (!std::exchange(has_import_, true)) {
      append(spv::OpExtension, literal("SPV_KHR_non_semantic_info"));
    }
    if (operands.empty() ||
        !std::ranges::equal(std::span(operands).subspan(1), literal(target::async_copy_set))) {
      return false;
    }
    form_.async_copy_set = operands[0];
    operands = literal(std::string("NonSemantic.") + target::async_copy_set);
    operands.insert(operands.begin(), form_.async_copy_set);
    return append(spv::OpExtInstImport, operands);
  }

  bool declare_type(Words operands) {
    if (operands.size() != 6) return false;
    if (some_bool_ == 0) {
      const uint32_t type = form_.words[id_bound_position]++;
      some_bool_ = form_.words[id_bound_position]++;
      append(spv::OpTypeBool, {type});
      append(spv::OpConstantFalse, {type, some_bool_});
    }
    matrix_types_.insert(operands[0]);
    form_.left_out[form_.words.size()] = operands.back();
    operands.pop_back();
    return append(spv::OpTypeCooperativeMatrixNV, operands);
  }

  // A layout and a stride become a stride and a bool.
  bool access(spv::Op op, Words operands, size_t layout) {
    if (operands.size() < layout + 2) return false;
    form_.left_out[form_.words.size()] = operands[layout];
    operands[layout] = std::exchange(operands[layout + 1], some_bool_);
    return append(op, operands);
  }

  KnownForm form_;
  std::set<uint32_t> matrix_types_;
  uint32_t some_bool_ = 0;
  bool has_import_ = false;
};

// Calls `visit` for each whole instruction, and returns the words that are left.
template <typename Visit>
std::span<const uint32_t> for_each_instruction(std::span<const uint32_t> rest, Visit visit) {
  while (!rest.empty()) {
    const size_t length = rest[0] >> spv::WordCountShift;
    if (length == 0 || length > rest.size()) break;
    visit(rest[0] & spv::OpCodeMask, rest.first(length));
    rest = rest.subspan(length);
  }
  return rest;
}

}  // namespace

KnownForm to_known_form(std::span<const uint32_t> words) {
  if (words.size() < module::spirv_header_words) return {{words.begin(), words.end()}};
  Rewriter rewriter(words.first(module::spirv_header_words));
  rewriter.keep(for_each_instruction(words.subspan(module::spirv_header_words),
                                     [&](uint32_t op, std::span<const uint32_t> all) {
                                       if (!rewriter.rewrite(op, {all.begin() + 1, all.end()}))
                                         rewriter.keep(all);
                                     }));
  return rewriter.take();
}

}  // namespace anyshape::native::finalizer
