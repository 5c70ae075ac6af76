#include "runtime/devices/cuda_hip/driver.h"

#include "base/error.h"
#include "base/os/machine.h"
#include "base/os/threads.h"

namespace anyshape::runtime::cuda_hip {
namespace {

// The names are CUDA's.
ErrorCode code_of(Result result) {
  switch (result) {
    case 2:  // OUT_OF_MEMORY
      return ErrorCode::out_of_memory;
    case 9:    // HIP's InvalidConfiguration
    case 200:  // INVALID_IMAGE
    case 209:  // NO_BINARY_FOR_GPU
    case 218:  // INVALID_PTX
    case 221:  // JIT_COMPILER_NOT_FOUND
    case 222:  // UNSUPPORTED_PTX_VERSION
    case 223:  // JIT_COMPILATION_DISABLED
    case 303:  // SHARED_OBJECT_INIT_FAILED
    case 701:  // LAUNCH_OUT_OF_RESOURCES
    case 801:  // NOT_SUPPORTED
      return ErrorCode::unsupported;
    case 500:  // NOT_FOUND
      return ErrorCode::invalid_model;
    case 214:  // ECC_UNCORRECTABLE
    case 220:  // NVLINK_UNCORRECTABLE
    case 226:  // CONTAINED
    case 700:  // ILLEGAL_ADDRESS
    case 702:  // LAUNCH_TIMEOUT
    case 709:  // CONTEXT_IS_DESTROYED
    case 710:  // ASSERT
    case 714:  // HARDWARE_STACK_ERROR
    case 715:  // ILLEGAL_INSTRUCTION
    case 716:  // MISALIGNED_ADDRESS
    case 717:  // INVALID_ADDRESS_SPACE
    case 718:  // INVALID_PC
    case 719:  // LAUNCH_FAILED
      return ErrorCode::device_lost;
    case 1:    // INVALID_VALUE
    case 201:  // INVALID_CONTEXT
    case 400:  // INVALID_HANDLE
      return ErrorCode::internal;
    default:
      return ErrorCode::device_unavailable;
  }
}

const Driver& started(std::unique_ptr<Driver> driver) {
  constexpr Result no_device = 100;
  constexpr Result invalid_device = 101;  // What HIP says instead.
  const Result result = driver->api.initialize.function(0);
  if (result == 0) return *driver.release();
  fail(ErrorCode::device_unavailable, "the {} driver {} ({} failed with {})", driver->title,
       result == no_device || result == invalid_device ? "finds no GPU" : "does not start",
       driver->api.initialize.symbol, driver->error_name(result));
}

}  // namespace

const Driver& Driver::get(Vendor vendor) {
  const os::ForkDelay until_started;
  if (vendor == Vendor::cuda) {
    static const Driver& cuda = started(load_cuda());
    return cuda;
  }
  static const Driver& hip = started(load_hip());
  return hip;
}

Driver::Driver(std::string_view title, Numbers numbers, std::span<const char* const> libraries,
               const char* symbol, std::string_view remedy)
    : title(title), numbers(numbers), generation_(os::fork_generation()) {
  if (libraries.empty()) {
    fail(ErrorCode::device_unavailable, "{} is not supported on this system; use vulkan", title);
  }
  std::string first_problem;
  for (const char* library : libraries) {
    try {
      os::load_symbol(library, symbol);
      library_ = library;
      return;
    } catch (const Error& error) {
      if (first_problem.empty()) first_problem = error.what();
    }
  }
  fail(ErrorCode::device_unavailable, "there is no {} driver ({}); {}", title, first_problem,
       remedy);
}

void* Driver::address_of(const char* symbol) const {
  try {
    return os::load_symbol(library_, symbol);
  } catch (const Error&) {
    fail(ErrorCode::device_unavailable, "the {} driver '{}' is too old: it lacks {}", title,
         library_, symbol);
  }
}

void Driver::check(Result result, std::string_view symbol, std::string_view detail) const {
  if (result == 0) return;
  const ErrorCode code = code_of(result);
  const std::string failure = fmt::format("{} failed with {}{}{}", symbol, error_name(result),
                                          detail.empty() ? "" : ": ", detail);
  switch (code) {
    case ErrorCode::out_of_memory:
      fail(code, "the {} device ran out of memory ({})", title, failure);
    case ErrorCode::device_lost:
      fail(code, "the {} device was lost ({}); start the process again", title, failure);
    case ErrorCode::internal:
      internal_error("{}", failure);
    default:
      fail(code, "the {} driver refuses: {}", title, failure);
  }
}

int Driver::attribute(int number, int device) const {
  int value = 0;
  call(api.get_attribute, &value, number, device);
  return value;
}

bool Driver::is_inherited() const { return generation_ != os::fork_generation(); }

void Driver::refuse_if_inherited() const {
  if (!is_inherited()) return;
  fail(ErrorCode::device_unavailable,
       "{} cannot be used in a process forked from one that has used it; start the process afresh, "
       "as multiprocessing's 'spawn' does",
       title);
}

}  // namespace anyshape::runtime::cuda_hip
