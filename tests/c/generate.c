/* Continues two prompts with the decoder that it is given, and prints each token. */

#include <anyshape/anyshape.h>
#include <stdio.h>
#include <stdlib.h>

static void expect(anyshape_code got, anyshape_code wanted) {
  if (got == wanted) return;
  (void)fprintf(stderr, "%s: %s\n", anyshape_code_name(got), anyshape_last_error());
  _Exit(1);
}

int main(int count, char** words) {
  if (count != 3) return 2;
  anyshape_generator* generator = NULL;
  expect(anyshape_generator_open(words[1], NULL, 9, &generator), ANYSHAPE_OK);
  if (anyshape_generator_context_length(generator) != 9) return 1;
  const int64_t first[] = {4, 5, 6};
  const int64_t second[] = {7};
  const int64_t* prompts[] = {first, second};
  const size_t lengths[] = {3, 1};
  const size_t none = 0;
  size_t prompt = 0;
  int64_t token = 0;

  expect(anyshape_generator_start(generator, 1, prompts, &none, 5), ANYSHAPE_INVALID_INPUT);
  expect(anyshape_generator_start(generator, 1, NULL, lengths, 5), ANYSHAPE_INVALID_INPUT);
  expect(anyshape_generator_set_sampling(generator, 1, 0, 2), ANYSHAPE_INVALID_INPUT);
  expect(anyshape_generator_start(generator, 2, prompts, lengths, 5), ANYSHAPE_OK);
  anyshape_generator_set_cancelled(generator, 1);
  expect(anyshape_generator_next(generator, NULL, &token), ANYSHAPE_CANCELLED);
  anyshape_generator_set_cancelled(generator, 0);

  const int64_t stop = strtol(words[2], NULL, 10);
  expect(anyshape_generator_set_stop_tokens(generator, 1, &stop), ANYSHAPE_OK);
  expect(anyshape_generator_set_sampling(generator, 3, 20, 0.95), ANYSHAPE_OK);
  expect(anyshape_generator_set_seed(generator, 11), ANYSHAPE_OK);
  expect(anyshape_generator_start(generator, 2, prompts, lengths, 7), ANYSHAPE_OK);
  for (;;) {
    expect(anyshape_generator_next(generator, &prompt, &token), ANYSHAPE_OK);
    if (token < 0) break;
    printf("%zu %d\n", prompt, (int)token);
  }
  anyshape_generator_destroy(generator);
  return 0;
}
