// Compiles only if runtime/devices/cuda_hip/entry_points.h agrees with a vendor's own header.
// tests/python/test_gpu_drivers.py compiles it with CHECK_CUDA or CHECK_HIP, where it finds one.

#if defined(CHECK_CUDA) || defined(CHECK_HIP)

#ifdef CHECK_CUDA
#include <cuda.h>
// The header gives these names to later versions, and declares the first only for its own use.
#undef cuGraphAddKernelNode
#undef cuGraphExecKernelNodeSetParams
CUresult cuGraphAddKernelNode(CUgraphNode*, CUgraph, const CUgraphNode*, size_t,
                              const CUDA_KERNEL_NODE_PARAMS_v1*);
CUresult cuGraphExecKernelNodeSetParams(CUgraphExec, CUgraphNode,
                                        const CUDA_KERNEL_NODE_PARAMS_v1*);
#else
#define __HIP_DISABLE_CPP_FUNCTIONS__  // Its overloads would hide the exported functions.
#include <hip/hip_runtime_api.h>
#endif

#include <type_traits>

#include "runtime/devices/cuda_hip/entry_points.h"

using namespace anyshape::runtime::cuda_hip;

// A handle, an address and a pointer to anything are all 64 bits in an integer register.
template <typename Ours, typename Theirs>
constexpr bool is_passed_alike() {
  using OurTarget = std::remove_pointer_t<Ours>;
  if constexpr (std::is_pointer_v<Ours> && !std::is_void_v<OurTarget>) {
    return std::is_pointer_v<Theirs> && is_passed_alike<OurTarget, std::remove_pointer_t<Theirs>>();
  } else {
    return sizeof(Ours) == sizeof(Theirs) &&
           std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
  }
}

template <typename OurResult, typename... Ours, typename TheirResult, typename... Theirs>
constexpr bool is_called_alike(OurResult (*)(Ours...), TheirResult (*)(Theirs...)) {
  return is_passed_alike<OurResult, TheirResult>() && (is_passed_alike<Ours, Theirs>() && ...);
}

#define CHECK_FUNCTION(member, symbol, type) \
  static_assert(is_called_alike(std::add_pointer_t<type>(), &(symbol)));

#ifdef CHECK_CUDA
#define CHECK_SHARED(member, cuda, hip, parameters) CHECK_FUNCTION(member, cuda, Result parameters)
ANYSHAPE_CUDA_FUNCTIONS(CHECK_FUNCTION)
ANYSHAPE_GRAPH_FUNCTIONS(CHECK_FUNCTION)
static_assert(offsetof(KernelNode, grid) == offsetof(CUDA_KERNEL_NODE_PARAMS_v1, gridDimX));
static_assert(offsetof(KernelNode, threads) == offsetof(CUDA_KERNEL_NODE_PARAMS_v1, blockDimX));
static_assert(offsetof(KernelNode, shared_bytes) ==
              offsetof(CUDA_KERNEL_NODE_PARAMS_v1, sharedMemBytes));
static_assert(offsetof(KernelNode, extra) == offsetof(CUDA_KERNEL_NODE_PARAMS_v1, extra));
static_assert(untimed_event == CU_EVENT_DISABLE_TIMING);
static_assert(device_of_pointer_attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
static_assert(invalid_value == CUDA_ERROR_INVALID_VALUE && not_ready == CUDA_ERROR_NOT_READY);
static_assert(non_blocking_stream == CU_STREAM_NON_BLOCKING);
static_assert(parameters_key == CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT);
static_assert(parameter_bytes_key == CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT);
static_assert(cuda_numbers.end_key == CU_LAUNCH_PARAM_END_AS_INT);
static_assert(cuda_numbers.is_integrated_attribute == CU_DEVICE_ATTRIBUTE_INTEGRATED);
static_assert(cuda_numbers.most_workgroups_attribute == CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X);
static_assert(cuda_numbers.most_shared_bytes_attribute ==
              CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
static_assert(cuda_static_shared_bytes_attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
static_assert(cuda_most_dynamic_shared_bytes_attribute ==
              CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
static_assert(cuda_numbers.compute_units_attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(cuda_major_attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(cuda_minor_attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(cuda_error_log_option == CU_JIT_ERROR_LOG_BUFFER);
static_assert(cuda_error_log_bytes_option == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
#else
#define CHECK_SHARED(member, cuda, hip, parameters) CHECK_FUNCTION(member, hip, Result parameters)
ANYSHAPE_HIP_FUNCTIONS(CHECK_FUNCTION)
static_assert(non_blocking_stream == hipStreamNonBlocking);
static_assert(untimed_event == hipEventDisableTiming);
static_assert(device_of_pointer_attribute == HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
static_assert(invalid_value == hipErrorInvalidValue && not_ready == hipErrorNotReady);
static_assert(hip_numbers.is_integrated_attribute == hipDeviceAttributeIntegrated);
static_assert(hip_numbers.most_workgroups_attribute == hipDeviceAttributeMaxGridDimX);
static_assert(hip_numbers.most_shared_bytes_attribute == hipDeviceAttributeMaxSharedMemoryPerBlock);
static_assert(hip_numbers.compute_units_attribute == hipDeviceAttributeMultiprocessorCount);
static_assert(hip_properties_bytes == sizeof(hipDeviceProp_tR0600));
static_assert(hip_architecture_offset == offsetof(hipDeviceProp_tR0600, gcnArchName));
#endif
ANYSHAPE_DRIVER_FUNCTIONS(CHECK_SHARED)

// HIP's keys are pointers, which a constant expression cannot compare.
int main() {
#ifdef CHECK_HIP
  return reinterpret_cast<uintptr_t>(HIP_LAUNCH_PARAM_BUFFER_POINTER) != parameters_key ||
         reinterpret_cast<uintptr_t>(HIP_LAUNCH_PARAM_BUFFER_SIZE) != parameter_bytes_key ||
         reinterpret_cast<uintptr_t>(HIP_LAUNCH_PARAM_END) != hip_numbers.end_key;
#endif
}

#endif
