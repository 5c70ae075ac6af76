#include "base/version.h"

namespace anyshape {

const char* version() { return ANYSHAPE_VERSION_TEXT; }

}  // namespace anyshape
