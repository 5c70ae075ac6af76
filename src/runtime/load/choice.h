#pragma once

#include <optional>
#include <string>

#include "runtime/load/open.h"

namespace anyshape::runtime {

/// The machine for which a program is wanted.
struct Request {
  target::Target machine;
  /// Refuses code for an older member of the machine's family.
  bool is_exact = false;
  /// A compiler is available, so compiling the graph may be preferred to code that would run.
  bool may_compile = false;
};

/// The request of the device called `device`.
Request request_of_device(std::string_view device);

/// How to get a program from a source: one of the first three members is set.
struct Choice {
  /// The module, cut down to the program that the machine runs.
  std::optional<module::Module> ready;
  /// What to compile for the machine.
  std::optional<Compilable> graph;
  /// The module, cut down to a portable program, which has to be finalised.
  std::optional<module::Module> portable;

  bool is_stripped = false;  ///< The source has no graph.
  std::string reason;        ///< Why nothing is `ready`.
  std::string remedy;        ///< The command that would make it so.
};

/// A machine takes code for its own target, else for its family, else a portable program: the one
/// for its matrices, or `spirv`. A CPU compiles the graph rather than take such a program, since
/// GPU schedules are slow there. So does a GPU with matrices, for a model with float16 in it.
/// Throws an `unsupported` error that lists what the module offers if nothing fits.
Choice choose(const Source& source, const Request& request, const module::CompileOptions& options);

/// Whether ANYSHAPE_FORCE_SPIRV is set.
bool is_spirv_forced();

/// A module's graph, with `added` on top of the options that it was compiled by.
Compilable graph_of(const module::Graph& graph, const module::CompileOptions& added);

}  // namespace anyshape::runtime
