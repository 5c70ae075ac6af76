#include "base/failure.h"

#include <new>

#include "base/printable.h"

namespace anyshape {

Error current_failure() {
  try {
    throw;
  } catch (const Error& error) {
    return {error.code(), printable(error.what(), "\n\t")};
  } catch (const std::bad_alloc&) {
    return {ErrorCode::out_of_memory, "out of memory"};
  } catch (const std::exception& error) {
    return {ErrorCode::internal, std::string("internal error: ") + error.what()};
  } catch (...) {
    return {ErrorCode::internal, "internal error: an unknown exception"};
  }
}

std::string_view code_name(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_model:
      return "invalid_model";
    case ErrorCode::invalid_input:
      return "invalid_input";
    case ErrorCode::unsupported:
      return "unsupported";
    case ErrorCode::out_of_memory:
      return "out_of_memory";
    case ErrorCode::device_unavailable:
      return "device_unavailable";
    case ErrorCode::device_lost:
      return "device_lost";
    case ErrorCode::cancelled:
      return "cancelled";
    case ErrorCode::internal:
      break;
  }
  return "internal";
}

}  // namespace anyshape
