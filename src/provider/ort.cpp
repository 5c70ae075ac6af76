#include "provider/ort.h"

#include "base/error.h"

namespace anyshape::provider::ort {

void check(Status* status) {
  if (const OwnedStatus owned{status}) {
    fail(ErrorCode::unsupported, "ONNX Runtime says: {}", message_of(status));
  }
}

}  // namespace anyshape::provider::ort
