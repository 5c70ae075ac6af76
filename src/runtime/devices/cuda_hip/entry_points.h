#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// The part of the CUDA driver API and of HIP that is used, declared here so that building needs
// neither vendor's kit. tests/runtime/driver_mock/vendor_check.cpp checks it against their headers.

namespace anyshape::runtime::cuda_hip {

/// CUresult or hipError_t. The codes that both have mean the same.
using Result = int;
/// A context, module, function, stream, event, graph or node.
using Handle = void*;
/// CUdeviceptr, or a pointer in HIP, which is passed in the same way.
using Address = uint64_t;

/// CUDA_KERNEL_NODE_PARAMS_v1.
struct KernelNode {
  Handle function;
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> threads;
  unsigned shared_bytes;
  void** parameters;
  void** extra;
};

// X(member, CUDA's symbol, HIP's symbol, parameters). Each returns a Result.
#define ANYSHAPE_DRIVER_FUNCTIONS(X)                                                               \
  X(initialize, cuInit, hipInit, (unsigned flags))                                                 \
  X(get_version, cuDriverGetVersion, hipDriverGetVersion, (int* version))                          \
  X(count_devices, cuDeviceGetCount, hipGetDeviceCount, (int* count))                              \
  X(get_device, cuDeviceGet, hipDeviceGet, (int* device, int index))                               \
  X(get_name, cuDeviceGetName, hipDeviceGetName, (char* name, int capacity, int device))           \
  X(get_memory, cuDeviceTotalMem_v2, hipDeviceTotalMem, (size_t* bytes, int device))               \
  X(get_attribute, cuDeviceGetAttribute, hipDeviceGetAttribute,                                    \
    (int* value, int attribute, int device))                                                       \
  X(allocate, cuMemAlloc_v2, hipMalloc, (Address * address, size_t bytes))                         \
  X(free, cuMemFree_v2, hipFree, (Address address))                                                \
  X(allocate_pinned, cuMemHostAlloc, hipHostMalloc, (void** memory, size_t bytes, unsigned flags)) \
  X(free_pinned, cuMemFreeHost, hipHostFree, (void* memory))                                       \
  X(get_pointer_attribute, cuPointerGetAttribute, hipPointerGetAttribute,                          \
    (void* value, int attribute, Address address))                                                 \
  X(upload, cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync,                                              \
    (Address to, const void* from, size_t bytes, Handle stream))                                   \
  X(download, cuMemcpyDtoHAsync_v2, hipMemcpyDtoHAsync,                                            \
    (void* to, Address from, size_t bytes, Handle stream))                                         \
  X(copy, cuMemcpyDtoDAsync_v2, hipMemcpyDtoDAsync,                                                \
    (Address to, Address from, size_t bytes, Handle stream))                                       \
  X(fill, cuMemsetD8Async, hipMemsetD8Async,                                                       \
    (Address to, unsigned char value, size_t bytes, Handle stream))                                \
  X(load_module, cuModuleLoadDataEx, hipModuleLoadDataEx,                                          \
    (Handle * module, const void* image, unsigned option_count, int* options, void** values))      \
  X(unload_module, cuModuleUnload, hipModuleUnload, (Handle module))                               \
  X(get_function, cuModuleGetFunction, hipModuleGetFunction,                                       \
    (Handle * function, Handle module, const char* name))                                          \
  X(launch, cuLaunchKernel, hipModuleLaunchKernel,                                                 \
    (Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned threads_x,       \
     unsigned threads_y, unsigned threads_z, unsigned shared_bytes, Handle stream,                 \
     void** parameters, void** extra))                                                             \
  X(create_stream, cuStreamCreate, hipStreamCreateWithFlags, (Handle * stream, unsigned flags))    \
  X(destroy_stream, cuStreamDestroy_v2, hipStreamDestroy, (Handle stream))                         \
  X(wait, cuStreamSynchronize, hipStreamSynchronize, (Handle stream))                              \
  X(poll, cuStreamQuery, hipStreamQuery, (Handle stream))                                          \
  X(wait_for_all, cuCtxSynchronize, hipDeviceSynchronize, ())                                      \
  X(wait_for_event, cuEventSynchronize, hipEventSynchronize, (Handle event))                       \
  X(follow_event, cuStreamWaitEvent, hipStreamWaitEvent,                                           \
    (Handle stream, Handle event, unsigned flags))                                                 \
  X(create_event, cuEventCreate, hipEventCreateWithFlags, (Handle * event, unsigned flags))        \
  X(destroy_event, cuEventDestroy_v2, hipEventDestroy, (Handle event))                             \
  X(record_event, cuEventRecord, hipEventRecord, (Handle event, Handle stream))                    \
  X(get_elapsed, cuEventElapsedTime, hipEventElapsedTime,                                          \
    (float* milliseconds, Handle start, Handle end))

// X(member, symbol, type) of what only one of them has. HIP has graphs too, but describes a
// kernel's node differently. These symbols take the first version of that description.
#define ANYSHAPE_GRAPH_FUNCTIONS(X)                                         \
  X(create, cuGraphCreate, Result(Handle* graph, unsigned flags))           \
  X(destroy, cuGraphDestroy, Result(Handle graph))                          \
  X(add_node, cuGraphAddKernelNode,                                         \
    Result(Handle* node, Handle graph, const Handle* earlier, size_t count, \
           const KernelNode* kernel))                                       \
  X(instantiate, cuGraphInstantiateWithFlags,                               \
    Result(Handle* instance, Handle graph, uint64_t flags))                 \
  X(destroy_instance, cuGraphExecDestroy, Result(Handle instance))          \
  X(update_node, cuGraphExecKernelNodeSetParams,                            \
    Result(Handle instance, Handle node, const KernelNode* kernel))         \
  X(launch, cuGraphLaunch, Result(Handle instance, Handle stream))

#define ANYSHAPE_CUDA_FUNCTIONS(X)                                                                 \
  X(get_error_name, cuGetErrorName, Result(Result error, const char** name))                       \
  X(retain_context, cuDevicePrimaryCtxRetain, Result(Handle* context, int device))                 \
  X(release_context, cuDevicePrimaryCtxRelease_v2, Result(int device))                             \
  X(get_function_attribute, cuFuncGetAttribute,                                                    \
    Result(int* value, int attribute, Handle function))                                            \
  X(set_function_attribute, cuFuncSetAttribute, Result(Handle function, int attribute, int value)) \
  X(push_context, cuCtxPushCurrent_v2, Result(Handle context))                                     \
  X(pop_context, cuCtxPopCurrent_v2, Result(Handle* context))

#define ANYSHAPE_HIP_FUNCTIONS(X)                               \
  X(get_error_name, hipGetErrorName, const char*(Result error)) \
  X(get_current, hipGetDevice, Result(int* device))             \
  X(set_current, hipSetDevice, Result(int device))              \
  X(get_properties, hipGetDevicePropertiesR0600, Result(void* properties, int device))

inline constexpr unsigned non_blocking_stream = 1;
inline constexpr unsigned untimed_event = 2;
inline constexpr int device_of_pointer_attribute = 9;
inline constexpr Result invalid_value = 1;
inline constexpr Result not_ready = 600;
/// CUDA's legacy default stream, or HIP's null stream.
inline constexpr std::nullptr_t default_stream = nullptr;

/// The keys of a launch's `extra`.
inline constexpr uintptr_t parameters_key = 1;
inline constexpr uintptr_t parameter_bytes_key = 2;

/// The numbers on which the two differ.
struct Numbers {
  uintptr_t end_key;
  int is_integrated_attribute;
  int most_workgroups_attribute;    ///< On the x axis.
  int most_shared_bytes_attribute;  ///< After `Driver::allow_shared_bytes`.
  int compute_units_attribute;
};
inline constexpr Numbers cuda_numbers{0, 18, 5, 97, 16};
inline constexpr Numbers hip_numbers{3, 16, 29, 74, 63};

inline constexpr int cuda_major_attribute = 75;
inline constexpr int cuda_minor_attribute = 76;
inline constexpr int cuda_static_shared_bytes_attribute = 1;
inline constexpr int cuda_most_dynamic_shared_bytes_attribute = 8;
inline constexpr int cuda_error_log_option = 5;
inline constexpr int cuda_error_log_bytes_option = 6;

/// The size of hipDeviceProp_tR0600, and where its `gcnArchName` lies.
inline constexpr size_t hip_properties_bytes = 1472;
inline constexpr size_t hip_architecture_offset = 1160;

}  // namespace anyshape::runtime::cuda_hip
