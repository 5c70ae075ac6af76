#include "tensor/spaces.h"

#include "base/error.h"
#include "tensor/statements.h"
#include "tensor/text/text.h"

namespace anyshape::tensor {

std::optional<MemorySpace> infer_space(const Function& function, Value value, const SpaceSite& site,
                                       const SpaceOf& space_of) {
  if (site.explicit_space) return site.explicit_space;
  if (const Value source = space_source(function, value); source >= 0) {
    const std::optional<MemorySpace> inherited = space_of(source);
    const bool is_staging = function[value].kind == OpKind::compute && site.compute_space &&
                            inherited != site.compute_space;
    if (inherited && !is_staging) return inherited;
  }
  return site.default_space;
}

std::string uninferred_space(std::string_view tensor) {
  return fmt::format("{}: could not infer memory space", tensor);
}

Value space_source(const Function& function, Value value) {
  const Op& op = function[value];
  if (op.kind == OpKind::compute) {
    const bool is_copy =
        op.reducer == Reducer::none && op.body->op == ScalarOp::load && op.body->operands.empty();
    return is_copy ? op.body->source : -1;
  }
  const bool has_source = op.kind == OpKind::view || op.kind == OpKind::alias ||
                          op.kind == OpKind::alloc || writes_destination(op);
  return has_source && !op.operands.empty() ? op.operands[0] : -1;
}

std::optional<MemorySpace> space_named(std::string_view name) {
  for (const MemorySpace space :
       {MemorySpace::host, MemorySpace::device, MemorySpace::workgroup, MemorySpace::private_}) {
    if (space_name(space) == name) return space;
  }
  return std::nullopt;
}

}  // namespace anyshape::tensor
