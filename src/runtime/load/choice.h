#pragma once

#include <optional>
#include <string>

#include "runtime/load/open.h"

namespace anyshape::runtime {

/// Whom a program is wanted for.
struct Request {
  target::Target machine;
  /// Code for an older member of its family will not do.
  bool is_exact = false;
  /// A graph can be compiled, so it may be preferred to code that would run.
  bool may_compile = false;
};

/// The request of the device called `device`.
Request request_of_device(std::string_view device);

/// The way from a source to a program: one of the first three.
struct Choice {
  /// The module, cut down to the program that the machine runs.
  std::optional<module::Module> ready;
  /// What to compile for the machine.
  std::optional<Compilable> graph;
  /// The module, cut down to its `spirv` program, which has to be finalised.
  std::optional<module::Module> portable;

  bool is_stripped = false;  ///< The source has no graph.
  std::string reason;        ///< Why nothing is `ready`.
  std::string remedy;        ///< The command that would make it so.
};

/// A machine takes its own code, else its family's, else the portable program. A CPU prefers the
/// graph to that, since a GPU's schedules are slow there; and so does a device with cooperative
/// matrices, for a model with float16 in it. Throws an `unsupported` error that lists
/// what the module offers if there is no way.
Choice choose(const Source& source, const Request& request, const module::CompileOptions& options);

/// Whether ANYSHAPE_FORCE_SPIRV is set.
bool is_spirv_forced();

/// A module's graph, with `added` on top of the options that it was compiled by.
Compilable graph_of(const module::Graph& graph, const module::CompileOptions& added);

}  // namespace anyshape::runtime
