// anyshape-traffic: plans a model for a GPU target, finds the dispatches that hold most of its
// arithmetic at one size, and counts their memory accesses in the checking interpreter.

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <deque>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/os/files.h"
#include "base/os/memory.h"
#include "compiler/backend.h"
#include "compiler/pipeline.h"
#include "interpreter/interpret.h"
#include "kernel/matrices.h"
#include "kernel/text.h"
#include "module/compute_units.h"
#include "module/spirv_image.h"
#include "native/finalize/finalize.h"
#include "onnx/import/import.h"
#include "runtime/load/source.h"

namespace anyshape::report {
namespace {

using nlohmann::json;

constexpr const char* usage =
    "usage: anyshape-traffic MODEL.onnx FOLDER PERCENT heavy|all [OPTION]... [INPUT=N,N,...]...\n"
    "Prints JSON on the dispatches that hold PERCENT of the arithmetic. Writes the code of their\n"
    "kernels, or of all, into FOLDER. Each input with an open dimension needs its shape.\n"
    "  --target=T         spirv, which is finalised for three GPUs, or one such as sm_80\n"
    "  --fp16             compile with precision fp16\n"
    "  --compute-units=N  of the device, which the choice of tiles goes by\n"
    "  --no-accesses      do not run the interpreter\n";

struct Options {
  target::Target target = target::parse_target("spirv");
  module::CompileOptions compile;
  int64_t compute_units = module::nominal_compute_units;
  bool counts_accesses = true;
  std::vector<std::string> shapes;
};

int64_t parse_number(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || value < 0) {
    fail(ErrorCode::invalid_input, "'{}' is not a size", text);
  }
  return value;
}

Options parse_options(std::span<const std::string> words) {
  Options options;
  for (const std::string& word : words) {
    const std::string_view value = std::string_view(word).substr(word.find('=') + 1);
    if (word.starts_with("--target=")) {
      options.target = target::parse_target(value);
    } else if (word.starts_with("--compute-units=")) {
      options.compute_units = parse_number(value);
    } else if (word == "--fp16") {
      options.compile.precision = module::Precision::fp16;
    } else if (word == "--no-accesses") {
      options.counts_accesses = false;
    } else {
      options.shapes.push_back(word);
    }
  }
  if (!options.target.is_gpu() || options.compute_units < 1) {
    fail(ErrorCode::invalid_input, "it needs a GPU target, with at least one compute unit");
  }
  return options;
}

compiler::PlannedProgram plan_model(const std::string& path, const Options& options) {
  const runtime::Source source = runtime::open_source(path);
  tensor::Function function = onnx::import_model({source.bytes, source.open_external}).function;
  compiler::optimize(function, options.compile.precision);
  return compiler::plan_program(std::move(function), portable_form(options.target),
                                options.compile);
}

sym::Values bind_sizes(const module::Plan& plan, const Options& options) {
  if (!plan.steps.empty()) fail(ErrorCode::unsupported, "the model has control flow");
  sym::Values sizes{{std::string(module::threads_symbol), options.compute_units}};
  for (const module::Growth& growth : plan.growths) {
    sizes[growth.in_place.name()] = sizes[growth.spare.name()] = 0;
  }
  for (const std::string& text : options.shapes) {
    const size_t mark = text.rfind('=');
    const auto port = std::ranges::find(plan.inputs, text.substr(0, mark), &module::Port::name);
    if (mark == std::string::npos || port == plan.inputs.end() ||
        std::count(text.begin() + static_cast<int64_t>(mark), text.end(), ',') + 1 !=
            std::ssize(port->shape)) {
      fail(ErrorCode::invalid_input, "'{}' is not the shape of an input", text);
    }
    size_t first = mark + 1;
    for (const sym::Expr& extent : port->shape) {
      const size_t end = std::min(text.find(',', first), text.size());
      const int64_t size = parse_number(std::string_view(text).substr(first, end - first));
      if (extent.is_symbol()) sizes.emplace(extent.name(), size);
      if (sym::evaluate(extent, sizes) != size) {
        fail(ErrorCode::invalid_input, "'{}' contradicts the model or another input", text);
      }
      first = end + 1;
    }
  }
  for (const module::Port& port : plan.inputs) {
    for (const sym::Expr& extent : port.shape) {
      if (extent.is_symbol() && !sizes.contains(extent.name())) {
        fail(ErrorCode::invalid_input, "input '{}' needs a shape", port.name);
      }
    }
  }
  for (const module::Check& check : plan.checks) {
    if (sym::evaluate(check.condition, sizes) < 0) {
      fail(ErrorCode::invalid_input, "{} does not take these shapes", check.origin);
    }
  }
  return sizes;
}

/// The dispatches of one group, and how many identical groups the run has.
struct GroupWork {
  std::vector<const module::Dispatch*> dispatches;
  int64_t operations = 0;  ///< Of all those times.
  int count = 0;
};

// From the most arithmetic to the least.
std::vector<GroupWork> find_work(const module::Plan& plan, const sym::Values& sizes) {
  std::vector<GroupWork> groups;
  for (const module::Dispatch& dispatch : plan.dispatches) {
    if (sym::evaluate(dispatch.tasks, sizes) == 0) continue;
    // The first dispatch of a group reports the arithmetic of all.
    const int64_t operations = sym::evaluate(dispatch.operations, sizes);
    if (operations > 0 || groups.empty() ||
        groups.back().dispatches[0]->origins != dispatch.origins) {
      groups.push_back({.operations = operations});
    }
    groups.back().dispatches.push_back(&dispatch);
  }
  std::map<std::vector<int64_t>, GroupWork> distinct;
  for (const GroupWork& group : groups) {
    std::vector<int64_t> key{group.operations};
    for (const module::Dispatch* dispatch : group.dispatches) {
      key.push_back(dispatch->kernel);
      for (const sym::Expr& scalar : dispatch->scalars) key.push_back(sym::evaluate(scalar, sizes));
    }
    GroupWork& work = distinct.try_emplace(key, GroupWork{group.dispatches}).first->second;
    work.operations += group.operations;
    ++work.count;
  }
  groups.clear();
  for (auto& entry : distinct) groups.push_back(std::move(entry.second));
  std::ranges::stable_sort(groups, std::greater(), &GroupWork::operations);
  return groups;
}

// Of the first and the last workgroup, which has the ragged edges. All data is zeros.
json measure(const kernel::Kernel& kernel, const module::Dispatch& dispatch,
             const sym::Values& sizes) {
  const auto value = [&](const sym::Expr& expr) { return sym::evaluate(expr, sizes); };
  kernel::Dispatch call{.tasks = value(dispatch.tasks),
                        .workgroup_bytes = value(dispatch.scratch_bytes)};
  for (const sym::Expr& scalar : dispatch.scalars) call.scalars.push_back(value(scalar));
  std::vector<std::shared_ptr<std::byte>> pages;
  std::deque<kernel::DeviceBlock> blocks;
  for (const module::Address& address : dispatch.addresses) {
    const auto bytes = static_cast<size_t>(value(address.end_byte));
    pages.push_back(os::allocate_pages(std::max<size_t>(bytes, 1)));
    blocks.push_back({{pages.back().get(), bytes}, std::vector<bool>(bytes, true)});
    call.addresses.push_back({&blocks.back(), value(address.byte_offset), value(address.first_byte),
                              value(address.end_byte), address.is_written});
  }
  json workgroups = json::array();
  for (const int64_t task : std::set<int64_t>{0, call.tasks - 1}) {
    const kernel::Traffic traffic = kernel::measure(kernel, call, task);
    workgroups.push_back({{"accesses", traffic.accesses},
                          {"bytes_used", traffic.bytes_used},
                          {"bytes_fetched", traffic.bytes_fetched},
                          {"bytes_stored", traffic.bytes_stored},
                          {"bank_ways", traffic.bank_ways},
                          {"multiply_adds", traffic.multiply_adds},
                          {"operand_bytes", traffic.operand_bytes}});
  }
  return workgroups;
}

// How the operands of `matrix` statements lie in workgroup memory.
json matrix_operands(const kernel::Kernel& kernel) {
  std::set<std::pair<int, bool>> layouts;
  kernel::visit(kernel.body, [&](const kernel::Statement& statement) {
    if (statement.kind != kernel::StatementKind::matrix ||
        statement.stored->op != tensor::ScalarOp::mul) {
      return;
    }
    for (const int side : {0, 1}) {
      for (const tensor::Scalar& load : tensor::loads_in(statement.stored->operands[side])) {
        const kernel::Buffer& buffer = kernel.buffers[load->source];
        if (buffer.space != MemorySpace::workgroup || !buffer.matrices) continue;
        const kernel::Matrices& own = *buffer.matrices;
        const int pitch = std::max(own.row_stride, own.column_stride);
        layouts.emplace(pitch * size_of(buffer.type) / kernel::components_a_word(buffer),
                        (side == 0 ? own.column_stride : own.row_stride) == 1);
      }
    }
  });
  json operands = json::array();
  for (const auto& [pitch, runs_along_k] : layouts) {
    operands.push_back({{"pitch_bytes", pitch}, {"runs_along_k", runs_along_k}});
  }
  return operands;
}

bool sums_products(const kernel::Kernel& kernel) {
  bool found = false;
  kernel::visit(kernel.body, [&](const kernel::Statement& statement) {
    found = found || (statement.reducer == tensor::Reducer::sum && statement.stored &&
                      statement.stored->op == tensor::ScalarOp::mul);
  });
  return found;
}

json describe(const kernel::Kernel& kernel, const module::Dispatch& dispatch,
              const sym::Values& sizes) {
  return {{"kernel", kernel.name},
          {"family", dispatch.family},
          {"tasks", sym::evaluate(dispatch.tasks, sizes)},
          {"threads", kernel.threads},
          {"workgroup_bytes", sym::evaluate(dispatch.scratch_bytes, sizes)},
          {"sums_products", sums_products(kernel)},
          {"matrix_operands", matrix_operands(kernel)}};
}

void write_code(compiler::PlannedProgram planned, const std::set<int>& chosen,
                const target::Target& target, const std::filesystem::path& folder) {
  module::Program& program = planned.program;
  compiler::add_code(program, planned.kernels);
  std::vector<module::KernelEntry> entries;
  for (const int number : chosen) {
    const std::string& symbol = entries.emplace_back(program.kernels[number]).symbol;
    const std::vector<uint32_t> words = module::read_shader(program.image, symbol);
    os::write_file(folder / (symbol + ".spv"),
                   {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(uint32_t)});
    os::write_file(folder / (symbol + ".txt"), kernel::to_string(planned.kernels[number]));
  }
  program.kernels = std::move(entries);
  std::vector<std::string> names{target.name};
  if (target.is_portable()) names = {"gfx942", "gfx1100", "sm_90"};
  for (const std::string& name : names) {
    const target::Target gpu = target::parse_target(name);
    const bool is_ptx = gpu.architecture == target::Architecture::nvptx;
    os::write_file(folder / (name + (is_ptx ? ".ptx" : ".hsaco")),
                   native::finalize(program, gpu).text());
  }
}

void run(std::span<const std::string> words) {
  const Options options = parse_options(words.subspan(4));
  compiler::PlannedProgram planned = plan_model(words[0], options);
  const int64_t percent = parse_number(words[2]);
  const sym::Values sizes = bind_sizes(planned.program.run, options);
  const std::vector<GroupWork> all = find_work(planned.program.run, sizes);
  int64_t total = 0;
  for (const GroupWork& work : all) total += work.operations;

  json dispatches = json::array();
  std::set<int> chosen;
  int64_t covered = 0;
  for (const GroupWork& work : all) {
    if (percent < 100 && covered * 100 >= total * percent) break;
    covered += work.operations;
    for (const module::Dispatch* dispatch : work.dispatches) {
      const kernel::Kernel& kernel = planned.kernels[dispatch->kernel];
      json entry = describe(kernel, *dispatch, sizes);
      if (options.counts_accesses) entry["workgroups"] = measure(kernel, *dispatch, sizes);
      entry["group"] = &work - all.data();
      entry["count"] = work.count;
      entry["operations"] = dispatch == work.dispatches[0] ? work.operations : 0;
      dispatches.push_back(std::move(entry));
      chosen.insert(dispatch->kernel);
    }
  }
  for (int number = 0; words[3] == "all" && number < std::ssize(planned.kernels); ++number) {
    chosen.insert(number);
  }
  os::make_folder(words[1]);
  write_code(std::move(planned), chosen, options.target, words[1]);
  fmt::print("{}\n", json{{"operations", total}, {"dispatches", dispatches}}.dump());
}

}  // namespace
}  // namespace anyshape::report

int main(int count, char** words) try {
  const std::vector<std::string> arguments(words + 1, words + count);
  if (arguments.size() < 4 || (arguments[3] != "heavy" && arguments[3] != "all")) {
    std::fputs(anyshape::report::usage, stderr);
    return 2;
  }
  anyshape::report::run(arguments);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
