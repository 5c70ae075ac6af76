#pragma once

// The examples at the end of the `--help` pages. A test runs each line that starts with "
// anyshape", in order.

namespace anyshape::cli::help {

inline constexpr const char* all = R"(Examples:
  anyshape compile model.onnx -o model.anyshape
  anyshape run model.anyshape --input x=x.npy --output-dir outputs
  anyshape bench model.anyshape --dim batch=8
  anyshape inspect model.anyshape --html model.html
  anyshape run --help

The exit status is 0 for success, 1 for a failure, and 2 for wrong usage.)";

inline constexpr const char* compile = R"(Examples:
  # One file for every size, on this machine's CPUs and on any GPU
  anyshape compile model.onnx -o model.anyshape
  # For the runtime library alone
  anyshape compile model.onnx -o small.anyshape --target cpu --strip
  # For another machine, and one batch size
  anyshape compile model.onnx -o arm.anyshape --target aarch64 --fix-dim batch=1)";

inline constexpr const char* finalize = R"(Examples:
  # Add code for an NVIDIA and an AMD GPU; neither need be present
  anyshape finalize model.anyshape -o gpus.anyshape --target sm_80 --target gfx942)";

inline constexpr const char* run = R"(Examples:
  # Write each output as outputs/NAME.npy
  anyshape run model.onnx --input x=x.npy --output-dir outputs
  # On made-up inputs, and on a GPU
  anyshape run model.onnx --dim batch=4 --device vulkan)";

inline constexpr const char* verify = R"(Examples:
  # Against the evaluator, on small made-up inputs
  anyshape verify model.onnx
  # Against data/input_0.pb and data/output_0.pb
  anyshape verify model.onnx --data data
  # Against the onnxruntime that Python has, with a tolerance of your own
  anyshape verify model.onnx --against onnxruntime --rtol 1e-2 --atol 1e-4)";

inline constexpr const char* bench = R"(Examples:
  anyshape bench model.onnx --dim batch=8 --threads 1
  # Time each kernel, for `anyshape inspect --profile`
  anyshape bench model.onnx --dim batch=8 --profile --json > profile.json)";

inline constexpr const char* inspect = R"(Examples:
  # The plan, and the memory that a batch of 8 takes
  anyshape inspect model.onnx --dim batch=8
  # A page of the graph, the loop nests, the arena and what `anyshape bench` measured
  anyshape inspect model.onnx --html model.html --profile profile.json
  # The shaders, as code/spirv.N.spv
  anyshape inspect model.onnx --target spirv --extract code)";

inline constexpr const char* devices = R"(Examples:
  anyshape devices --json)";

inline constexpr const char* cache = R"(Examples:
  anyshape cache
  anyshape cache --trim 500MB
  anyshape cache --clear)";

}  // namespace anyshape::cli::help
