#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/exec/sizing.h"
#include "runtime/memory/memory_limit.h"
#include "runtime/memory/output_pool.h"
#include "runtime/tensor.h"

namespace anyshape::runtime {

/// Decides where the kernels of one run find the inputs and outputs that are Tensors.
///
/// Kernels use a Tensor in place if it is row-major, or is a KV cache that grows in place (see
/// module::Growth), and on a GPU is also aligned. Otherwise they use a row-major temporary. An
/// input that may alias an output written in place gets a temporary too, and outputs that may alias
/// each other are delivered in their order. So a run acts as if it read all its inputs first, and
/// then wrote each output in turn.
class TensorPlacer {
 public:
  /// `inputs` are in the Plan's order. The arguments must outlive this, as must its commands.
  TensorPlacer(const module::Plan& plan, const std::shared_ptr<Device>& device,
               std::span<const Input* const> inputs, std::span<const Destination> destinations);

  /// Appends the values of the Growths' symbols.
  void bind_growths(std::vector<int64_t>& symbol_values) const;
  /// Refuses a Tensor of the wrong shape, as far as the sizes of the inputs tell.
  void require_shapes(const SizedPlan& sized) const;

  /// Whether another library has the memory of any of the Tensors.
  bool has_shared() const;

  /// For an input that is not empty.
  uint64_t place_input(size_t input, Queue& queue, Budget& budget);
  uint64_t place_output(size_t output, size_t bytes, OutputPool& pool, const Budget& budget);

  /// Once the run's commands have finished, completes the Tensors. Gives the bytes of new memory.
  size_t deliver(std::span<const Array> outputs, Queue& queue);

 private:
  struct Output {
    const Tensor* given = nullptr;
    bool is_alone = false;  ///< No other output may overlap it.
    bool grows = false;
    DeviceMemory own;  ///< The memory of a temporary, or of a new Tensor.
  };

  void find_overlaps();
  std::optional<int64_t> spare_in_place(const module::Growth& growth) const;
  bool is_written_directly(const Output& output) const;
  void require_shape(size_t output, std::span<const int64_t> shape) const;

  const module::Plan& plan_;
  const std::shared_ptr<Device>& device_;
  std::span<const Input* const> inputs_;
  std::span<const Destination> destinations_;
  std::vector<Output> outputs_;
  // The spare capacity of each Growth that is in place.
  std::vector<std::optional<int64_t>> spares_;
  std::vector<bool> input_grows_;
  std::vector<Tensor> input_temporaries_;
};

}  // namespace anyshape::runtime
