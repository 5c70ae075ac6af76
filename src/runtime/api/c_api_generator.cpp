#include "runtime/api/c_api.h"
#include "runtime/generate/generator.h"

using namespace anyshape;
using runtime::guarded;
using runtime::required;

struct anyshape_generator {
  runtime::Generator generator;
  runtime::GenerationOptions options;
  std::atomic<bool> cancelled = false;
};

anyshape_code anyshape_generator_open(const char* path, const anyshape_options* options,
                                      int64_t context_length, anyshape_generator** generator) {
  return guarded([&] {
    required(generator, "generator");
    const runtime::Source source =
        runtime::open_source(required(path, "path"), runtime::Copies::cached);
    *generator = new anyshape_generator{{source, runtime::or_default(options), context_length}};
  });
}

void anyshape_generator_destroy(anyshape_generator* generator) { delete generator; }

int64_t anyshape_generator_context_length(const anyshape_generator* generator) {
  const int64_t length = generator == nullptr ? 0 : generator->generator.context_length();
  return length == runtime::unlimited ? 0 : length;
}

anyshape_code anyshape_generator_set_sampling(anyshape_generator* generator, double temperature,
                                              int64_t top_k, double top_p) {
  return guarded([&] {
    runtime::Sampling& sampling = required(generator, "generator")->options.sampling;
    const runtime::Sampling wanted{temperature, top_k, top_p, sampling.seed};
    require_valid(wanted);
    sampling = wanted;
  });
}

anyshape_code anyshape_generator_set_seed(anyshape_generator* generator, uint64_t seed) {
  return guarded([&] { required(generator, "generator")->options.sampling.seed = seed; });
}

anyshape_code anyshape_generator_set_stop_tokens(anyshape_generator* generator, size_t count,
                                                 const int64_t* tokens) {
  return guarded([&] {
    required(generator, "generator")->options.stop_tokens =
        runtime::list_of(tokens, count, "tokens");
  });
}

anyshape_code anyshape_generator_start(anyshape_generator* generator, size_t count,
                                       const int64_t* const* prompts, const size_t* lengths,
                                       int64_t max_tokens) {
  return guarded([&] {
    runtime::GenerationOptions options = required(generator, "generator")->options;
    options.max_tokens = max_tokens;
    std::vector<runtime::Tokens> copies;
    copies.reserve(count);
    for (size_t i = 0; i < count; ++i) {
      copies.push_back(runtime::list_of(required(prompts, "prompts")[i],
                                        required(lengths, "lengths")[i], "prompts"));
    }
    generator->generator.start(std::move(copies), std::move(options));
  });
}

anyshape_code anyshape_generator_next(anyshape_generator* generator, size_t* prompt,
                                      int64_t* token) {
  return guarded([&] {
    required(generator, "generator");
    required(token, "token");
    const auto next = generator->generator.next(&generator->cancelled);
    *token = next ? next->token : -1;
    if (next && prompt != nullptr) *prompt = next->sequence;
  });
}

void anyshape_generator_set_cancelled(anyshape_generator* generator, int cancelled) {
  if (generator != nullptr) generator->cancelled = cancelled != 0;
}
