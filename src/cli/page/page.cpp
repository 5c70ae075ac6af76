#include "cli/page/page.h"

#include <filesystem>

#include "base/os/files.h"
#include "base/version.h"
#include "cli/linked_compiler.h"
#include "cli/page/facts.h"
#include "kernel/text.h"
#include "module/plan_text.h"

namespace anyshape::cli {
namespace {

// Binds each symbol that is known before a run starts, and lists those of the inputs.
Json bind_symbols(const Subject& subject, const Sizes& given, std::span<const int64_t> sizes,
                  sym::Values& values) {
  values[std::string(module::threads_symbol)] = subject.threads();
  for (const module::Growth& growth : subject.program().run.growths) {
    values[growth.in_place.name()] = 0;
    values[growth.spare.name()] = 0;
  }
  Json list = Json::array();
  for (size_t i = 0; i < sizes.size(); ++i) {
    const auto& [symbol, input, axis] = subject.sizer().binder().symbols()[i];
    values[symbol.name()] = sizes[i];
    list.append(Json::object({{"symbol", symbol.name()},
                              {"name", dimension_name(subject.signature(), input, axis)},
                              {"size", sizes[i]},
                              {"is_guess", !given[i]}}));
  }
  return list;
}

// No file keeps shapes or loops, so the graph is planned again. Another release may have planned it
// otherwise.
std::optional<compiler::PlannedProgram> plan_again(const Subject& subject,
                                                   const module::CompileOptions& added) {
  if (subject.is_stripped()) return std::nullopt;
  const module::Program& shown = subject.program();
  const auto [onnx, options] = runtime::compilable(subject.source(), added);
  compiler::PlannedProgram planned =
      linked_compiler().plan(onnx, options, portable_form(shown.target));
  if (to_string(planned.program.run) != to_string(shown.run)) return std::nullopt;
  return planned;
}

// In JSON only a string can hold a "<". Escaping it means that it cannot end the script element or
// open a comment.
std::string as_script_text(const Json& facts) {
  std::string text;
  for (const char letter : facts.dump(-1)) {
    text += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  }
  return text;
}

}  // namespace

std::string make_page(const Subject& subject, const Sizes& given,
                      const std::optional<SavedProfile>& profile, const Arguments& arguments) {
  const std::vector<int64_t> sizes =
      complete_sizes(subject.sizer(), subject.signature(), given, typical_sizes);
  Json facts =
      Json::object({{"version", version()},
                    {"file", std::filesystem::path(arguments.model).filename().string()},
                    {"is_stripped", subject.is_stripped()},
                    {"threads", subject.program().target.is_gpu() ? Json() : subject.threads()},
                    {"profile", profile ? profile->json() : Json()}});
  for (auto& [key, value] : subject.summary(subject.measure({sizes.begin(), sizes.end()}))) {
    facts.set(key, std::move(value));
  }

  sym::Values values;
  facts.set("symbols", bind_symbols(subject, given, sizes, values));
  const module::Plan& plan = subject.program().run;
  facts.set("buffers", buffer_facts(plan, values));
  facts.set("work", work_facts(plan, values));
  facts.set("steps", step_facts(plan));
  facts.set("arenas", arena_facts(plan, values));
  if (const auto planned = plan_again(subject, arguments.options.compile)) {
    facts.set("groups", group_facts(planned->groups, values));
    facts.set("loop_nests", Json::array(planned->kernels, [](const kernel::Kernel& kernel) {
                return kernel::to_string(kernel);
              }));
  }

  constexpr std::string_view slot = "@FACTS@";
  std::string page(page_template);
  return page.replace(page.find(slot), slot.size(), as_script_text(facts));
}

}  // namespace anyshape::cli
