#include "cli/subject.h"

#include <algorithm>

#include "cli/arrays.h"
#include "module/compute_units.h"

namespace anyshape::cli {
namespace {

Json dimension_json(const module::DeclaredDimension& dimension) {
  if (dimension.size >= 0) return dimension.size;
  return dimension.name.empty() ? Json() : dimension.name;
}

Json declared_json(const module::DeclaredTensor& tensor) {
  return tensor_json(tensor.name, tensor.type, Json::array(tensor.shape, dimension_json));
}

Json dispatch_json(const module::Dispatch& dispatch) {
  return Json::object({{"family", dispatch.family},
                       {"kernel", dispatch.kernel},
                       {"is_copy", dispatch.is_copy},
                       {"copy_reason", dispatch.is_copy ? dispatch.copy_reason : Json()},
                       {"nodes", Json::array(dispatch.origins)}});
}

}  // namespace

Json ports_json(const std::vector<module::DeclaredTensor>& ports) {
  return Json::array(ports, declared_json);
}

Subject::Subject(const std::string& path, const std::string& target, int threads,
                 const runtime::Options& options)
    : source_(runtime::open_source(path)) {
  runtime::require_trust(source_, options);
  std::optional<target::Target> wanted;
  if (!target.empty() && target != "cpu") wanted = target::parse_target(target);
  if (module::is_module(source_.bytes)) {
    const module::Module module = module::read_module(source_.bytes);
    in_file_ = module.programs;
    is_stripped_ = !module.graph;
    const auto runs_here = [](const auto& stored) { return runs_on_host(stored.program.target); };
    if (!wanted && is_stripped_ && !in_file_.empty() && std::ranges::none_of(in_file_, runs_here)) {
      wanted = in_file_[0].program.target;
    }
  }
  shown_ = runtime::program_for(source_, wanted, options);
  if (in_file_.empty()) in_file_ = shown_.programs;
  if (program().target.is_gpu()) {
    threads_ = threads > 0 ? threads : module::nominal_compute_units;
  } else {
    threads_ = runtime::thread_count(threads);
  }
  sizer_.emplace(program().run, program().kernels, signature(), threads_);
}

Subject::Figures Subject::measure(const Sizes& sizes) const {
  const module::Plan& plan = program().run;
  std::vector<int64_t> values;
  for (const std::optional<int64_t> size : sizes) {
    if (size) values.push_back(*size);
  }
  const bool given = values.size() == sizes.size();
  const runtime::SizedPlan sized = given ? sizer().size(values) : runtime::SizedPlan();
  const bool known = given && plan.steps.empty();

  Figures figures;
  int64_t dispatches = 0;
  runtime::Work total;
  for (size_t i = 0; i < plan.dispatches.size(); ++i) {
    if (known && sized.dispatches[i].tasks == 0) continue;
    ++dispatches;
    if (plan.dispatches[i].is_copy) figures.copies.push_back(i);
    if (!known) continue;
    total.operations += sized.dispatches[i].operations;
    total.bytes_read += sized.dispatches[i].bytes_read;
    total.bytes_written += sized.dispatches[i].bytes_written;
  }
  const auto if_known = [&](int64_t value) { return known ? std::optional(value) : std::nullopt; };
  figures.numbers = {
      {"kernels", std::ssize(program().kernels)},
      {"code_bytes", program().image.size},
      {"dispatches", dispatches},
      {"copies", std::ssize(figures.copies)},
      {"operations", if_known(total.operations)},
      {"bytes_read", if_known(total.bytes_read)},
      {"bytes_written", if_known(total.bytes_written)},
      {"arena_bytes", if_known(sized.arena_bytes)},
      {"peak_live_bytes", known ? std::optional(sizer().peak_live_bytes(sized)) : std::nullopt}};
  return figures;
}

std::vector<std::pair<std::string, Json>> Subject::summary(const Figures& figures) const {
  const auto target_of = [](const auto& stored) { return stored.program.target.name; };
  std::vector<std::pair<std::string, Json>> members;
  members.emplace_back("inputs", ports_json(signature().inputs));
  members.emplace_back("outputs", ports_json(signature().outputs));
  members.emplace_back("targets", Json::array(in_file_, target_of));
  members.emplace_back("target", program().target.name);
  members.insert(members.end(), figures.numbers.begin(), figures.numbers.end());
  members.emplace_back("plan", Json::array(program().run.dispatches, dispatch_json));
  return members;
}

}  // namespace anyshape::cli
