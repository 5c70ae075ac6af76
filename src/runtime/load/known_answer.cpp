#include "runtime/load/known_answer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <map>
#include <random>

#include "base/error.h"
#include "base/fingerprint.h"
#include "base/os/threads.h"
#include "module/kernel_code.h"
#include "runtime/load/cache.h"
#include "runtime/model.h"

namespace anyshape::runtime {
namespace {

// A sum of this many products of the elements below stays under 256, and so is exact in bfloat16.
constexpr int64_t longest_side = 255;

struct Square {
  explicit Square(int64_t side) : side(side), elements(side * side) {}

  int64_t side;
  std::vector<float> elements;
};

Square small_integers(int64_t side, std::minstd_rand& random) {
  Square square(side);
  for (float& element : square.elements) element = static_cast<float>(random() % 3) - 1;
  return square;
}

Square transposed(const Square& a) {
  Square result(a.side);
  for (int64_t i = 0; i < a.side; ++i) {
    for (int64_t j = 0; j < a.side; ++j)
      result.elements[i * a.side + j] = a.elements[j * a.side + i];
  }
  return result;
}

Square product(const Square& a, const Square& b) {
  const int64_t side = a.side;
  Square result(side);
  for (int64_t i = 0; i < side; ++i) {
    for (int64_t k = 0; k < side; ++k) {
      const float factor = a.elements[i * side + k];
      for (int64_t j = 0; j < side; ++j) {
        result.elements[i * side + j] += factor * b.elements[k * side + j];
      }
    }
  }
  return result;
}

// Matrix hardware need not round as IEEE 754 does, but a term that is lost or misplaced changes a
// sum by a whole number.
bool matches(const Array& actual, const Square& expected) {
  std::vector<float> elements(expected.elements.size());
  if (actual.bytes.size != elements.size() * sizeof(float)) return false;
  std::memcpy(elements.data(), actual.bytes.data, actual.bytes.size);
  return std::ranges::equal(elements, expected.elements,
                            [](float a, float b) { return std::abs(a - b) < 0.5F; });
}

int64_t side_of(const module::Signature& signature) {
  const bool has_ports = signature.inputs.size() == 2 && signature.outputs.size() == 2 &&
                         !signature.inputs[0].shape.empty();
  const int64_t side = has_ports ? signature.inputs[0].shape[0].size : 0;
  if (side < 1 || side > longest_side) {
    fail(ErrorCode::invalid_model, "the module's known-answer test is malformed");
  }
  return side;
}

bool run_test(const module::Module& test, const std::shared_ptr<Device>& device) {
  const int64_t side = side_of(test.signature);
  const std::array shape{side, side};
  std::minstd_rand random;  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  const Square a = small_integers(side, random);
  const Square b = small_integers(side, random);
  const std::array<Input, 2> inputs{
      {{.name = test.signature.inputs[0].name, .shape = shape, .data = a.elements.data()},
       {.name = test.signature.inputs[1].name, .shape = shape, .data = b.elements.data()}}};
  const std::vector<Array> outputs = Model(test.signature, test.programs[0], device).run(inputs);
  const Square p = product(a, b);
  return matches(outputs.at(0), product(p, a)) &&
         matches(outputs.at(1), product(transposed(p), transposed(b)));
}

bool verdict_on_disk(const std::string& key, const std::function<bool()>& run) {
  const std::string folder = default_cache_folder();
  std::string verdict = load_verdict(folder, key);
  if (verdict.empty()) {
    verdict = run() ? "right" : "wrong";
    store_verdict(folder, key, verdict);
  }
  return verdict == "right";
}

bool reads_weight(const module::Plan& plan, int64_t index) {
  return std::ranges::any_of(plan.buffers, [&](const module::Buffer& buffer) {
    return buffer.kind == module::BufferKind::weight && buffer.index == index;
  });
}

// The compiler keeps no other weight that is unread, so a model's data cannot pose as a test.
bool has_test(const module::Program& program) {
  const int64_t last = std::ssize(program.weights) - 1;
  return program.target.matrices && last >= 0 && !reads_weight(program.prepare, last) &&
         !reads_weight(program.run, last) && module::is_module(program.weights.back());
}

}  // namespace

void attach_known_answer_test(module::Program& program, const module::Module& test) {
  if (has_test(program)) program.weights.pop_back();
  program.weights.push_back(module::module_file(test));
}

std::optional<module::Module> known_answer_test(const module::Program& program) {
  if (!has_test(program)) return std::nullopt;
  module::Module test = module::read_module(program.weights.back());
  if (test.programs.size() != 1 || test.programs[0].program.target.name != program.target.name) {
    fail(ErrorCode::invalid_model, "the module's known-answer test is for another target");
  }
  return test;
}

bool passes_known_answer_test(const module::Program& program,
                              const std::shared_ptr<Device>& device) {
  const std::optional<module::Module> test = known_answer_test(program);
  if (!test) return true;
  const std::string key =
      fingerprint_list({device->identity(), fingerprint(program.weights.back())});
  // Never destroyed, since a thread may still be opening a model when the process exits.
  static auto& verdicts = *new std::map<std::string, bool>;
  {
    const std::lock_guard lock(os::fork_safe_mutex());
    if (const auto found = verdicts.find(key); found != verdicts.end()) return found->second;
  }
  const bool is_right = verdict_on_disk(key, [&] { return run_test(*test, device); });
  const std::lock_guard lock(os::fork_safe_mutex());
  if (verdicts.emplace(key, is_right).second && !is_right) {
    std::fprintf(stderr,
                 "anyshape: warning: device '%s' gave wrong answers in a test of the matrix "
                 "instructions of %s, so they are not used; please report this, with the output of "
                 "`anyshape devices`\n",
                 device->name().c_str(), program.target.name.c_str());
  }
  return is_right;
}

}  // namespace anyshape::runtime
