#pragma once

#include <functional>

#include "native/builder.h"

namespace anyshape::native::finalizer {

/// The alignment of variables and of workgroup memory, enough for a vector of four doubles.
inline constexpr uint32_t block_alignment = 32;

/// A Builder that also writes variables and structured control flow.
class Code : public Builder {
 public:
  explicit Code(const std::string& name, bool converts_float16 = false)
      : Builder(name), converts_float16_(converts_float16) {}

  /// Adds a function that never unwinds, and moves the insertion point to its body.
  Ir start_function(const std::string& name, LLVMTypeRef result,
                    std::vector<LLVMTypeRef> parameters);
  Ir call(Ir function, std::vector<Ir> arguments) const;

  /// Runs `emit` in the function's entry block, and then restores the insertion point.
  Ir at_entry(const std::function<Ir()>& emit) const;

  LLVMTypeRef void_type() const { return LLVMVoidTypeInContext(context()); }
  LLVMTypeRef bytes_type(uint64_t count) const;
  /// Memory of the thread's own, allocated at the function's entry.
  Ir variable(LLVMTypeRef type) const;
  Ir variable_with(Ir initial) const;
  Ir read(Ir variable) const;
  /// These assume a scalar's natural alignment.
  Ir read(LLVMTypeRef type, Ir pointer) const;
  Ir write(Ir value, Ir pointer) const;
  Ir offset(Ir pointer, uint64_t bytes) const;
  /// `index` is signed. The constant part of an address stays last, where it becomes the immediate
  /// of an instruction and accesses can share the rest.
  Ir offset(Ir pointer, Ir index, uint64_t stride) const;
  /// Promises that nothing writes what `load` reads while the kernel runs.
  void mark_invariant(Ir load) const;
  /// Promises that the i32 result of `call` is below `end`.
  Ir mark_below(Ir call, uint32_t end) const;

  /// One element stands for itself.
  Ir vector_of(const std::vector<Ir>& elements) const;
  std::vector<Ir> elements_of(Ir vector) const;
  /// Inline assembly with no results or several, which is neither removed nor moved.
  std::vector<Ir> assembly(std::string_view text, std::string_view constraints,
                           std::vector<LLVMTypeRef> results, std::vector<Ir> operands) const;
  /// Inline assembly whose one result depends only on its operands.
  Ir pure_assembly(std::string_view text, std::string_view constraints, LLVMTypeRef result,
                   std::vector<Ir> operands) const;

  /// Whether the target has instructions that convert between f16 and f32.
  bool converts_float16() const { return converts_float16_; }

  /// False on a CPU, where a module's kernel gets the caller's memory however it is aligned.
  bool has_aligned_buffers = true;
  /// The target's estimate of 2^x for an f32. Hooks set it for a module's kernel, which has
  /// expanded each exp that needs more; see kernel/math/estimates.h.
  std::function<Ir(Ir)> estimate_exp2;

  /// The constant `value`, with the integer type of `model`.
  static Ir like(Ir model, int64_t value);
  static int width_of(LLVMTypeRef type);
  Ir resize(Ir integer, int width, bool is_signed = false) const;
  /// Any scalar or address as an integer of its width, and back.
  Ir to_bits(Ir value) const;
  Ir from_bits(Ir bits, LLVMTypeRef type) const;
  Ir is_set(Ir integer) const;
  /// The position of a bit as an i32, which is −1 if none is set.
  Ir lowest_bit(Ir integer) const;
  Ir highest_bit(Ir integer) const;

  LLVMBasicBlockRef new_block() const;
  void continue_in(LLVMBasicBlockRef block) const;
  void branch(Ir condition, const std::function<void()>& then,
              const std::function<void()>& otherwise = {}) const;
  /// Runs `body` once, and again for as long as it gives true.
  void repeat(const std::function<Ir()>& body) const;
  /// `body` for each i32 from 0 to `count` − 1, and at least for 0.
  void for_each(uint32_t count, const std::function<void(Ir)>& body) const;
  /// Runs `body` for the position of each set bit of `mask`, from the lowest. `mask` is not 0.
  void for_each_bit(Ir mask, const std::function<void(Ir)>& body) const;

 private:
  void set_metadata(Ir instruction, std::string_view kind, std::vector<Ir> values) const;

  bool converts_float16_;
  Ir function_ = nullptr;
};

}  // namespace anyshape::native::finalizer
