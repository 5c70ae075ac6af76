#include "language/spaces.h"

#include "tensor/rewrite.h"
#include "tensor/spaces.h"
#include "tensor/statements.h"
#include "tensor/text/text.h"

namespace anyshape::language {

using tensor::Function;
using tensor::Op;
using tensor::Value;

Function with_memory_spaces(std::string_view text, const KernelSource& kernel,
                            MemorySpace own_space, bool must_infer) {
  const Function& written = kernel.function;
  // Parameters and results are the launch's tensors, which lie on its device.
  std::vector<std::optional<MemorySpace>> spaces(written.size());
  for (const Value input : written.inputs()) spaces[input] = own_space;
  for (const tensor::Output& output : written.outputs) spaces[output.value] = own_space;

  bool has_other_space = false;
  Function function = written;
  tensor::rewrite_ops(function, [&](Function& result, Op op, Value value) {
    const Value added = result.add(std::move(op));
    const auto keep_in = [&](MemorySpace space) {
      Op kept = tensor::alloc_copy_op(result, added, space);
      kept.origins = written[value].origins;
      kept.copy_reason = "it has a memory space of its own";
      return result.add(std::move(kept));
    };
    // A result that simplifies to an earlier tensor must not inherit that tensor's space.
    if (spaces[value]) return has_other_space ? keep_in(own_space) : added;

    const Definition& definition = kernel.definitions.at(written[value].name);
    const std::string name = fmt::format("'{}'", definition.name.text);
    tensor::SpaceSite site{.explicit_space = definition.space};
    if (!must_infer) site.default_space = own_space;
    const std::optional<MemorySpace> space =
        tensor::infer_space(written, value, site, [&](Value source) { return spaces[source]; });
    if (!space) {
      throw sym::TextError(
          text, definition.name.text,
          tensor::uninferred_space(name) + "; write 'in device' or 'in host' before its '='");
    }
    if (space > MemorySpace::device) {
      throw sym::TextError(text, definition.name.text,
                           fmt::format("{} can be in {} memory only with a schedule for the target",
                                       name, tensor::space_name(*space)));
    }
    spaces[value] = space;
    has_other_space = has_other_space || space != own_space;
    return definition.space || space != own_space ? keep_in(*space) : added;
  });
  return function;
}

}  // namespace anyshape::language
