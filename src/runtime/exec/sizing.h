#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/exec/segment.h"

namespace anyshape::runtime {

/// A flat Plan at one size of its inputs. A Plan with steps has only `grown_lengths`.
struct SizedPlan : SizedSegment {
  std::vector<std::vector<int64_t>> output_shapes;
  std::vector<int64_t> output_bytes;
  std::vector<int64_t> grown_lengths;  ///< Of each Growth.
};

/// Works out all that the sizes of a Plan's inputs decide. It needs no device, so it serves for any
/// target.
class Sizer {
 public:
  /// The arguments must outlive this, and the Plan must have been verified.
  Sizer(const module::Plan& plan, std::span<const module::KernelEntry> kernels,
        const module::Signature& signature, int threads);
  Sizer(const Sizer&) = delete;
  Sizer& operator=(const Sizer&) = delete;

  const InputBinder& binder() const { return symbols_.binder(); }
  const Symbols& symbols() const { return symbols_; }
  /// All of a flat Plan, and none of any other.
  const Segment& segment() const { return segment_; }

  /// Runs the checks. `symbol_values` are as the binder gives them, and nothing grows in place.
  SizedPlan size(std::span<const int64_t> symbol_values) const;
  /// The same, with the Growths' symbols too, in the storage of `sized`. For `latest` see
  /// Segment::size.
  void size(std::span<const int64_t> symbol_values, SizedPlan& sized,
            const SizedPlan* latest) const;
  /// For a Plan with steps, once they have given the other symbols their values.
  void size_outputs(std::span<const int64_t> symbol_values, SizedPlan& sized) const;

  int64_t peak_live_bytes(const SizedPlan& sized) const { return segment_.peak_live_bytes(sized); }

 private:
  const module::Plan& plan_;
  Symbols symbols_;
  Formulas check_formulas_;
  std::vector<Formulas::CheckSlots> checks_;
  Formulas::Slots grown_lengths_;
  Formulas output_formulas_;
  std::vector<Formulas::Slots> output_shapes_;
  Segment segment_;
};

}  // namespace anyshape::runtime
