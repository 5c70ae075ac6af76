#include "cli/onnxruntime.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "base/os/files.h"
#include "base/os/temporary.h"
#include "cli/tensor_file.h"

namespace anyshape::cli {
namespace {

constexpr const char* script = R"(
import os, sys
origin, folder, *names = sys.argv[1:]
sys.path = [path for path in sys.path if path]  # No module comes from the working folder.
try:
    import numpy, onnxruntime
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.add_session_config_entry("session.model_external_initializers_file_folder_path",
                                     os.path.dirname(os.path.abspath(origin)))
    with open(f"{folder}/model", "rb") as file:
        session = onnxruntime.InferenceSession(file.read(), options, ["CPUExecutionProvider"])
    feed = {name: numpy.load(f"{folder}/input_{i}.npy") for i, name in enumerate(names)}
    for i, output in enumerate(session.run(None, feed)):
        numpy.save(f"{folder}/output_{i}.npy", output, allow_pickle=False)
except Exception as error:
    with open(f"{folder}/error", "w", encoding="utf-8") as file:
        file.write(" ".join(str(error).split()))
)";

void run_to_the_end(std::vector<std::string> words) {
  std::vector<char*> pointers(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  pid_t child = 0;
  if (const int error =
          posix_spawnp(&child, pointers[0], nullptr, nullptr, pointers.data(), environ)) {
    fail(ErrorCode::unsupported, "cannot start '{}': {}; set ANYSHAPE_PYTHON", words[0],
         std::strerror(error));
  }
  int status = 0;
  if (waitpid(child, &status, 0) != child || status != 0) {
    fail(ErrorCode::unsupported, "'{}' ended without onnxruntime's answer", words[0]);
  }
}

}  // namespace

std::vector<Array> run_in_onnxruntime(const Bytes& model, const std::string& origin,
                                      const Feed& feed, size_t outputs) {
  const os::TemporaryFolder folder;
  const auto file = [&](const char* kind, size_t number) {
    return fmt::format("{}/{}_{}.npy", folder.path(), kind, number);
  };
  const char* chosen = std::getenv("ANYSHAPE_PYTHON");
  const std::string python = chosen == nullptr ? "python3" : chosen;
  std::vector<std::string> words{python, "-c", script, origin, folder.path()};
  os::write_file(os::path_in(folder.path(), "model"), model.text());
  for (size_t number = 0; const auto& [name, array] : feed) {
    write_npy(file("input", number++), array);
    words.push_back(name);
  }
  run_to_the_end(std::move(words));
  if (const std::string error = os::path_in(folder.path(), "error"); os::exists(error)) {
    fail(ErrorCode::unsupported, "onnxruntime did not run the model in '{}': {}", python,
         os::InputFile(error, ErrorCode::unsupported).read().text());
  }
  std::vector<Array> arrays(outputs);
  for (size_t i = 0; i < outputs; ++i) arrays[i] = read_tensor_file(file("output", i));
  return arrays;
}

}  // namespace anyshape::cli
