#include "module/arguments.h"

#include "base/align.h"

namespace anyshape::module {

ArgumentLayout lay_out_arguments(int address_count, std::span<const DType> scalars) {
  ArgumentLayout layout{.address_count = address_count,
                        .bytes = ArgumentLayout::address_offset(address_count)};
  for (const DType type : scalars) {
    const int offset = align_up(layout.bytes, size_of(type));
    layout.scalars.push_back({type, offset});
    layout.bytes = offset + size_of(type);
  }
  return layout;
}

}  // namespace anyshape::module
