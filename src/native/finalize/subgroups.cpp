#include "native/finalize/subgroups.h"

#include <algorithm>
#include <map>

#include "native/arithmetic.h"
#include "native/finalize/built_ins.h"
#include "native/finalize/operations.h"
#include "native/finalize/subgroup_types.h"

namespace anyshape::native::finalizer {
namespace {

using tensor::Reducer;
using tensor::ScalarOp;

struct Combiner {
  ScalarOp op;
  bool is_signed = false;
};

const std::map<spv::Op, Combiner>& combiners() {
  static const std::map<spv::Op, Combiner> table{
      {spv::OpGroupNonUniformIAdd, {ScalarOp::add}},
      {spv::OpGroupNonUniformFAdd, {ScalarOp::add}},
      {spv::OpGroupNonUniformIMul, {ScalarOp::mul}},
      {spv::OpGroupNonUniformFMul, {ScalarOp::mul}},
      {spv::OpGroupNonUniformSMin, {ScalarOp::min, true}},
      {spv::OpGroupNonUniformUMin, {ScalarOp::min}},
      {spv::OpGroupNonUniformFMin, {ScalarOp::min}},
      {spv::OpGroupNonUniformSMax, {ScalarOp::max, true}},
      {spv::OpGroupNonUniformUMax, {ScalarOp::max}},
      {spv::OpGroupNonUniformFMax, {ScalarOp::max}},
      {spv::OpGroupNonUniformBitwiseAnd, {ScalarOp::bit_and}},
      {spv::OpGroupNonUniformLogicalAnd, {ScalarOp::bit_and}},
      {spv::OpGroupNonUniformBitwiseOr, {ScalarOp::bit_or}},
      {spv::OpGroupNonUniformLogicalOr, {ScalarOp::bit_or}},
      {spv::OpGroupNonUniformBitwiseXor, {ScalarOp::bit_xor}},
      {spv::OpGroupNonUniformLogicalXor, {ScalarOp::bit_xor}},
  };
  return table;
}

/// One instruction, on the threads that have reached it together.
class Subgroup {
 public:
  Subgroup(const Code& code, TargetHooks& hooks, const Thread& thread, const Operation& operation)
      : code_(code),
        hooks_(hooks),
        operation_(operation),
        lanes_(hooks.lanes()),
        lane_(code.binary(LLVMURem, thread.index, code.int32(lanes_))),
        all_(code.int64(~uint64_t{0} >> (64 - lanes_))),
        active_(hooks.converge()) {}

  std::optional<Parts> emit() {
    if (combiners().contains(operation_.op)) return arithmetic();
    const auto argument = [&] { return code_.resize(operand(2)[0], 32); };
    switch (operation_.op) {
      case spv::OpGroupNonUniformElect:
        return Parts{code_.compare(LLVMIntEQ, lane_, code_.lowest_bit(active_))};
      case spv::OpGroupNonUniformAll:
        return Parts{all_hold(operand(1)[0])};
      case spv::OpGroupNonUniformAny:
        return Parts{code_.is_set(hooks_.ballot(active_, operand(1)[0]))};
      case spv::OpGroupNonUniformAllEqual:
        return Parts{all_equal()};
      case spv::OpGroupNonUniformBallot:
        return emit_mask_words(code_, hooks_.ballot(active_, operand(1)[0]));
      case spv::OpGroupNonUniformInverseBallot:
        return Parts{bit_of_ballot(lane_)};
      case spv::OpGroupNonUniformBallotBitExtract:
        return Parts{bit_of_ballot(argument())};
      case spv::OpGroupNonUniformBallotBitCount:
        return as_result(code_.elementwise(
            "llvm.ctpop", {code_.binary(LLVMAnd, given_ballot(), contributors(lanes_))}));
      case spv::OpGroupNonUniformBallotFindLSB:
        return as_result(code_.lowest_bit(given_ballot()));
      case spv::OpGroupNonUniformBallotFindMSB:
        return as_result(code_.highest_bit(given_ballot()));
      case spv::OpGroupNonUniformBroadcastFirst:
        return values_at(code_.lowest_bit(active_));
      case spv::OpGroupNonUniformBroadcast:
      case spv::OpGroupNonUniformShuffle:
        return values_at(argument());
      case spv::OpGroupNonUniformShuffleXor:
        return values_at(code_.binary(LLVMXor, lane_, argument()));
      case spv::OpGroupNonUniformShuffleUp:
        return values_at(code_.binary(LLVMSub, lane_, argument()));
      case spv::OpGroupNonUniformShuffleDown:
        return values_at(code_.binary(LLVMAdd, lane_, argument()));
      case spv::OpGroupNonUniformQuadBroadcast:
        return values_at(code_.binary(LLVMAdd, first_of_cluster(4), argument()));
      case spv::OpGroupNonUniformQuadSwap:
        return values_at(
            code_.binary(LLVMXor, lane_, code_.binary(LLVMAdd, argument(), code_.int32(1))));
      default:
        return std::nullopt;
    }
  }

 private:
  /// The first is the scope.
  const Value& operand(size_t position) const { return operation_.operands[position]; }

  Parts as_result(Ir number) const {
    return {code_.resize(number, 8 * size_of(operation_.type->scalar), true)};
  }

  Ir within_subgroup(Ir lane) const { return code_.binary(LLVMAnd, lane, code_.int32(lanes_ - 1)); }
  Ir first_of_cluster(int size) const { return code_.binary(LLVMAnd, lane_, code_.int32(-size)); }

  Ir has_bit(Ir mask, Ir lane) const {
    return code_.resize(code_.binary(LLVMLShr, mask, code_.resize(within_subgroup(lane), 64)), 1);
  }

  Ir given_ballot() const {
    Ir high = code_.binary(LLVMShl, code_.resize(operand(1)[1], 64), code_.int64(32));
    return code_.binary(LLVMAnd, code_.binary(LLVMOr, code_.resize(operand(1)[0], 64), high), all_);
  }

  Ir bit_of_ballot(Ir lane) const { return has_bit(given_ballot(), lane); }

  Ir value_at(Ir value, Ir lane) {
    return exchange(value,
                    [&](Ir word) { return hooks_.shuffle(active_, word, within_subgroup(lane)); });
  }

  // The value of the lane whose number differs in `bit`, a power of two. Every lane must be active.
  Ir value_across(Ir value, int bit) {
    if (!hooks_.has_butterfly(bit)) {
      return value_at(value, code_.binary(LLVMXor, lane_, code_.int32(bit)));
    }
    return exchange(value, [&](Ir word) { return hooks_.butterfly(word, bit); });
  }

  Ir exchange(Ir value, const std::function<Ir(Ir)>& move_word) {
    Ir bits = code_.resize(code_.to_bits(value), 64);
    Ir result = code_.int64(0);
    for (int low = 0; low < Code::width_of(LLVMTypeOf(value)); low += 32) {
      Ir word = code_.resize(code_.binary(LLVMLShr, bits, code_.int64(low)), 32);
      word = code_.resize(move_word(word), 64);
      result = code_.binary(LLVMOr, result, code_.binary(LLVMShl, word, code_.int64(low)));
    }
    return code_.from_bits(result, LLVMTypeOf(value));
  }

  Parts values_at(Ir lane) {
    return map_parts(operand(1).parts.size(),
                     [&](size_t part) { return value_at(operand(1)[part], lane); });
  }

  Ir all_hold(Ir condition) {
    return code_.compare(LLVMIntEQ, hooks_.ballot(active_, condition), active_);
  }

  Ir all_equal() {
    const Parts first = values_at(code_.lowest_bit(active_));
    Ir is_same = code_.constant(code_.type(DType::boolean), 1);
    for (size_t part = 0; part < first.size(); ++part) {
      Ir is_equal = emit_arithmetic(code_, ScalarOp::equal, DType::boolean,
                                    type_of(first[part], false), {first[part], operand(1)[part]});
      is_same = code_.binary(LLVMAnd, is_same, is_equal);
    }
    return all_hold(is_same);
  }

  bool is_scan() const {
    return operation_.literals[0] == spv::GroupOperationInclusiveScan ||
           operation_.literals[0] == spv::GroupOperationExclusiveScan;
  }
  bool is_exclusive() const { return operation_.literals[0] == spv::GroupOperationExclusiveScan; }

  /// The lanes, active or not, that go into this thread's result.
  Ir contributors(int cluster) const {
    if (!is_scan()) {
      return code_.binary(LLVMShl, code_.int64(~uint64_t{0} >> (64 - cluster)),
                          code_.resize(first_of_cluster(cluster), 64));
    }
    Ir end = code_.binary(LLVMShl, code_.int64(is_exclusive() ? 1 : 2), code_.resize(lane_, 64));
    return code_.binary(LLVMSub, end, code_.int64(1));
  }

  Ir identity(Ir model) const {
    const auto [op, is_signed] = combiners().at(operation_.op);
    if (op == ScalarOp::bit_and) return LLVMConstAllOnes(LLVMTypeOf(model));
    if (op == ScalarOp::bit_or || op == ScalarOp::bit_xor) return LLVMConstNull(LLVMTypeOf(model));
    const Reducer reducer = op == ScalarOp::add   ? Reducer::sum
                            : op == ScalarOp::mul ? Reducer::product
                            : op == ScalarOp::min ? Reducer::min
                                                  : Reducer::max;
    return code_.constant(LLVMTypeOf(model),
                          tensor::identity(reducer, type_of(model, is_signed))->bits);
  }

  Ir combine(Ir a, Ir b) const {
    // These ignore a NaN operand.
    if (operation_.op == spv::OpGroupNonUniformFMin) {
      return code_.elementwise("llvm.minnum", {a, b});
    }
    if (operation_.op == spv::OpGroupNonUniformFMax) {
      return code_.elementwise("llvm.maxnum", {a, b});
    }
    const auto [op, is_signed] = combiners().at(operation_.op);
    const DType type = type_of(a, is_signed);
    return emit_arithmetic(code_, op, type, type, {a, b});
  }

  // A reduction or scan in log₂ steps of shuffles. Every lane must be active.
  Ir in_doubling_steps(Ir value, int cluster) {
    const auto has_earlier = [&](int step) {
      return code_.compare(LLVMIntUGE, lane_, code_.int32(step));
    };
    const auto earlier = [&](int step) {
      return value_at(value, code_.binary(LLVMSub, lane_, code_.int32(step)));
    };
    for (int step = 1; step < cluster; step *= 2) {
      if (is_scan()) {
        Ir combined = combine(earlier(step), value);
        value = code_.select(has_earlier(step), combined, value);
      } else {
        value = combine(value, value_across(value, step));
      }
    }
    if (!is_exclusive()) return value;
    Ir before = earlier(1);
    return code_.select(has_earlier(1), before, identity(value));
  }

  void lane_by_lane(Ir value, int cluster, Ir result) {
    Ir wanted = contributors(cluster);
    code_.write(identity(value), result);
    code_.for_each_bit(active_, [&](Ir lane) {
      Ir other = value_at(value, lane);
      Ir before = code_.read(result);
      code_.write(code_.select(has_bit(wanted, lane), combine(before, other), before), result);
    });
  }

  std::optional<Parts> arithmetic() {
    int cluster = lanes_;
    if (operation_.literals[0] == spv::GroupOperationClusteredReduce) {
      if (operation_.operands.size() < 3 || LLVMIsAConstantInt(operand(2)[0]) == nullptr) {
        return std::nullopt;
      }
      cluster = std::clamp<uint64_t>(operand(2).number(), 1, lanes_);
    } else if (!is_scan() && operation_.literals[0] != spv::GroupOperationReduce) {
      return std::nullopt;
    }
    return map_parts(operand(1).parts.size(), [&](size_t part) {
      Ir value = operand(1)[part];
      if (active_ == all_) return in_doubling_steps(value, cluster);
      Ir result = code_.variable(LLVMTypeOf(value));
      code_.branch(
          code_.compare(LLVMIntEQ, active_, all_),
          [&] { code_.write(in_doubling_steps(value, cluster), result); },
          [&] { lane_by_lane(value, cluster, result); });
      return code_.read(result);
    });
  }

  const Code& code_;
  TargetHooks& hooks_;
  const Operation& operation_;
  int lanes_;
  Ir lane_;
  Ir all_;
  Ir active_;
};

}  // namespace

std::optional<Parts> emit_subgroup_operation(const Code& code, TargetHooks& hooks,
                                             const Thread& thread, const Operation& operation) {
  check_subgroup_types(operation);
  return with_float16_widened(code, operation, [&](const Operation& wide) {
    return Subgroup(code, hooks, thread, wide).emit();
  });
}

}  // namespace anyshape::native::finalizer
