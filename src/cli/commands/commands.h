#pragma once

#include "cli/flags.h"
#include "cli/report.h"
#include "runtime/load/open.h"

namespace anyshape::cli {

struct Arguments : Flags {
  runtime::Options options;  ///< The flags that the runtime takes, in its form.
};

// Each is in the file of its name, and throws an Error if it fails.
void compile(const Arguments& arguments, Report& report);
void finalize(const Arguments& arguments, Report& report);  ///< In compile.cpp.
void run(const Arguments& arguments, Report& report);
void verify(const Arguments& arguments, Report& report);
void bench(const Arguments& arguments, Report& report);
void inspect(const Arguments& arguments, Report& report);
void cache(const Arguments& arguments, Report& report);
void devices(const Arguments& arguments, Report& report);

}  // namespace anyshape::cli
