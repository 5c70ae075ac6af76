// run_onnx MODEL DEVICE ROWS...
//
// As run_module.c, but in C++ and with the compiler: MODEL may be an ONNX file, which is compiled
// for DEVICE on the first start, and found in the disk cache on the next.

#include <anyshape/anyshape.hpp>
#include <iostream>
#include <string>
#include <vector>

namespace {

void run_rows(const anyshape::Model& model, anyshape::Run& run, int64_t rows) {
  const anyshape::Port input = model.inputs().at(0);
  const int64_t columns = input.shape.at(1);
  std::vector<float> values(rows * columns);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i) / 8;

  run.set_input(input.name, {rows, columns}, values);
  run.execute();

  const anyshape::Output output = run.output(model.outputs().at(0).name);
  for (const float value : output.values<float>()) std::cout << value << ' ';
  std::cout << '\n';
}

}  // namespace

int main(int count, char** words) {
  if (count < 3) {
    std::cerr << "usage: run_onnx MODEL DEVICE ROWS...\n";
    return 2;
  }
  try {
    const anyshape::Model model(words[1],
                                anyshape::Options().builder(anyshape_compiler()).device(words[2]));
    anyshape::Run run(model);
    for (int word = 3; word < count; ++word) run_rows(model, run, std::stoll(words[word]));
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
