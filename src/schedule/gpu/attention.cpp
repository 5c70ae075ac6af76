// The threads are a grid of 8 by 16. Each has 4 queries, and for those 4 of a block's keys and a
// few of the values.

#include "schedule/gpu/attention.h"

#include <algorithm>
#include <cmath>

#include "kernel/software_pipelining.h"
#include "schedule/gpu/kernels.h"
#include "schedule/gpu/query_block.h"
#include "target/tuning/gpu_schedules.h"

namespace anyshape::schedule::gpu {

using kernel::Block;
using kernel::LoopKind;
using kernel::Statement;
using sym::Expr;
using tensor::Reducer;
using tensor::Scalar;
using tensor::ScalarOp;

namespace {

constexpr int64_t tile_steps = tuning::gpu_tile_k;
constexpr int64_t quad = vector_lanes;
constexpr int64_t threads_across = 16;
constexpr int64_t block_queries = workgroup_threads / threads_across * quad;
constexpr int64_t block_keys = threads_across * quad;
// Rows an odd number of vectors apart start in different banks.
constexpr int64_t query_pitch = block_queries + quad;
constexpr int64_t key_pitch = block_keys + quad;
// What is left of workgroup memory beside a block's weights.
constexpr int64_t most_staged_values = 1024;

using Body = std::function<Block(const Expr& iteration)>;

Statement loop(LoopKind kind, const char* name, const Expr& extent, const Body& body) {
  const int64_t most = extent.range().max;
  const Expr iteration =
      sym::symbol(std::string("attention.") + name,
                  {0, most == sym::Range::highest ? most : std::max<int64_t>(most - 1, 1)});
  const bool is_once = extent == 1 && kind == LoopKind::unrolled;
  return kernel::loop(kind, iteration, extent, body(is_once ? 0 : iteration));
}

Statement unrolled(const char* name, int64_t extent, const Body& body) {
  return loop(LoopKind::unrolled, name, extent, body);
}

Statement lanes(int64_t count, const Body& body) {
  return loop(LoopKind::vector, "lane", count, body);
}

Statement threads(const Body& body) {
  return loop(LoopKind::thread, "thread", workgroup_threads, body);
}

Statement own_queries(const Body& body) { return unrolled("query", quad, body); }

// `count` steps, four to an iteration.
Statement steps(const Expr& count, const Body& body) {
  return loop(LoopKind::serial, "steps", sym::ceil_div(count, quad), [&](const Expr& iteration) {
    return Block{
        unrolled("step", quad, [&](const Expr& step) { return body(quad * iteration + step); })};
  });
}

Expr first_query(const Expr& thread) { return quad * sym::floor_div(thread, threads_across); }
Expr column_of(const Expr& thread) { return sym::mod(thread, threads_across); }

Scalar number(double value) { return tensor::constant(DType::f32, value); }
Scalar at(int buffer, const Expr& index) { return tensor::load(buffer, DType::f32, {index}); }
Scalar exp(const Scalar& x) { return tensor::apply(ScalarOp::exp, {x}); }

/// Writes what one workgroup does, and adds the buffers for that to the kernel.
class Writer {
 public:
  Writer(const Attention& attention, const QueryBlock& block, kernel::Kernel& kernel)
      : block_(block),
        kernel_(kernel),
        features_(attention.features),
        values_(attention.group[attention.product].shape[attention.value_axis].offset()),
        value_lanes_(values_ <= 2 * threads_across ? 2 : quad),
        value_vectors_(sym::ceil_div(values_, threads_across * value_lanes_).offset()),
        own_values_(value_vectors_ * value_lanes_) {
    parts_ = add_buffer("parts", MemorySpace::workgroup);
    greatest_ = add_buffer("greatest", MemorySpace::private_);
    totals_ = add_buffer("totals", MemorySpace::private_);
    sums_ = add_buffer("sums", MemorySpace::private_);
    scores_ = add_buffer("scores", MemorySpace::private_);
  }

  Block write() {
    const Expr needed = block_.needed_keys();
    const Statement blocks =
        loop(LoopKind::serial, "block", sym::ceil_div(needed, block_keys), [&](const Expr& block) {
          const Expr first_key = block * block_keys;
          Block body = find_scores(first_key);
          std::ranges::move(weigh(first_key), std::back_inserter(body));
          std::ranges::move(add_values(first_key, sym::min(needed - first_key, block_keys)),
                            std::back_inserter(body));
          return body;
        });
    return {kernel::allocate(parts_, threads_across * query_pitch),
            kernel::allocate(greatest_, quad),
            kernel::allocate(totals_, quad),
            kernel::allocate(sums_, quad * own_values_),
            fill(greatest_, quad, -INFINITY),
            fill(totals_, quad, 0),
            fill(sums_, quad * own_values_, 0),
            blocks,
            publish(totals_),
            fill(totals_, quad, 0),
            collect(totals_, Reducer::sum),
            store_results()};
  }

 private:
  int add_buffer(std::string name, MemorySpace space) {
    kernel_.buffers.push_back({std::move(name), DType::f32, space});
    return static_cast<int>(kernel_.buffers.size()) - 1;
  }

  static Statement fill(int buffer, int64_t elements, double value) {
    return unrolled("element", elements, [&](const Expr& element) {
      return Block{kernel::store(buffer, element, number(value))};
    });
  }

  // The start of vector number `vector` of an axis that 4 divides, or of its last.
  static Expr vector_start(const Expr& vector, int64_t extent) {
    return quad * sym::min(vector, extent / quad - 1);
  }

  // These two combine a value for each query over the threads that share the query.
  Statement publish(int own) const {
    return threads([&](const Expr& thread) {
      return Block{lanes(quad, [&](const Expr& query) {
        const Expr index = column_of(thread) * query_pitch + first_query(thread) + query;
        return Block{kernel::store(parts_, index, at(own, query))};
      })};
    });
  }

  Statement collect(int own, Reducer reducer) const {
    return threads([&](const Expr& thread) {
      return Block{loop(LoopKind::serial, "part", threads_across, [&](const Expr& part) {
        return Block{lanes(quad, [&](const Expr& query) {
          const Scalar value = at(parts_, part * query_pitch + first_query(thread) + query);
          return Block{kernel::store(own, query, value, reducer)};
        })};
      })};
    });
  }

  // A thread's keys lie 16 apart, so that neighbours read neighbours in a mask and write their
  // weights to different banks. In the tile of keys they are one vector.
  static Expr key_of(const Expr& column, const Expr& own) { return own * threads_across + column; }

  // Copies 16 features of `rows` queries or keys, transposed.
  Statement fetch_features(int tile, int64_t rows, const Expr& iteration,
                           const std::function<Scalar(const Expr&, const Expr&)>& element) const {
    constexpr int64_t vectors = tile_steps / quad;
    constexpr int64_t rows_at_once = workgroup_threads / vectors;
    return threads([&](const Expr& thread) {
      return Block{unrolled("rows", rows / rows_at_once, [&](const Expr& some) {
        const Expr row = some * rows_at_once + sym::floor_div(thread, vectors);
        const Expr vector = sym::mod(thread, vectors);
        const Expr start = vector_start(iteration * vectors + vector, features_);
        return Block{lanes(quad, [&](const Expr& lane) {
          return Block{kernel::store(tile, (quad * vector + lane) * (rows + quad) + row,
                                     element(row, start + lane))};
        })};
      })};
    });
  }

  // The first product, for a block of keys.
  Block find_scores(const Expr& first_key) {
    const int query_tile = add_buffer("queries", MemorySpace::workgroup);
    const int key_tile = add_buffer("keys", MemorySpace::workgroup);
    const auto query_at = [&](const Expr& query, const Expr& feature) {
      return block_.query(query, feature);
    };
    const auto key_at = [&](const Expr& slot, const Expr& feature) {
      const Expr key = first_key + key_of(sym::floor_div(slot, quad), sym::mod(slot, quad));
      return block_.key(key, feature);
    };
    const auto multiply = [&](const Expr& thread, const Expr& step) {
      return own_queries([&](const Expr& query) {
        return Block{lanes(quad, [&](const Expr& key) {
          const Scalar term = at(query_tile, step * query_pitch + first_query(thread) + query) *
                              at(key_tile, step * key_pitch + quad * column_of(thread) + key);
          return Block{kernel::store(scores_, quad * query + key, term, Reducer::sum)};
        })};
      });
    };
    const Body iteration_of_features = [&](const Expr& iteration) {
      const Expr count = features_ % tile_steps == 0
                             ? tile_steps
                             : sym::min(features_ - iteration * tile_steps, tile_steps);
      return Block{kernel::allocate(query_tile, tile_steps * query_pitch),
                   kernel::allocate(key_tile, tile_steps * key_pitch),
                   fetch_features(query_tile, block_queries, iteration, query_at),
                   fetch_features(key_tile, block_keys, iteration, key_at),
                   threads([&](const Expr& thread) {
                     return Block{steps(
                         count, [&](const Expr& step) { return Block{multiply(thread, step)}; })};
                   })};
    };
    return {kernel::allocate(scores_, quad * quad), fill(scores_, quad * quad, 0),
            loop(LoopKind::serial, "features", sym::ceil_div(features_, tile_steps),
                 iteration_of_features)};
  }

  // Turns the products into weights, and brings what has been summed to the same scale.
  Block weigh(const Expr& first_key) {
    const int raised = add_buffer("raised", MemorySpace::private_);
    const int scales = add_buffer("scales", MemorySpace::private_);
    const Statement score = threads([&](const Expr& thread) {
      return Block{own_queries([&](const Expr& query) {
        return Block{kernel::store(raised, query, at(greatest_, query)),
                     unrolled("key", quad, [&](const Expr& own) {
                       const Expr key = first_key + key_of(column_of(thread), own);
                       const Expr slot = quad * query + own;
                       const Scalar value =
                           block_.score(first_query(thread) + query, key, at(scores_, slot));
                       return Block{kernel::store(scores_, slot, value),
                                    kernel::store(raised, query, at(scores_, slot), Reducer::max)};
                     })};
      })};
    });
    const Statement rescale = own_queries([&](const Expr& query) {
      // While all of a row is masked, its weights are 0.
      const Scalar top = at(raised, query);
      const Scalar base =
          tensor::select(tensor::apply(ScalarOp::equal, {top, number(-INFINITY)}), number(0), top);
      const Scalar scale = at(scales, query);
      return Block{kernel::store(scales, query, exp(at(greatest_, query) - base)),
                   kernel::store(greatest_, query, top),
                   kernel::store(totals_, query, scale, Reducer::product),
                   unrolled("value", own_values_,
                            [&](const Expr& value) {
                              return Block{kernel::store(sums_, query * own_values_ + value, scale,
                                                         Reducer::product)};
                            }),
                   unrolled("key", quad, [&](const Expr& key) {
                     const Expr slot = quad * query + key;
                     return Block{kernel::store(scores_, slot, exp(at(scores_, slot) - base)),
                                  kernel::store(totals_, query, at(scores_, slot), Reducer::sum)};
                   })};
    });
    return {kernel::allocate(raised, quad),
            kernel::allocate(scales, quad),
            score,
            publish(raised),
            collect(raised, Reducer::max),
            rescale};
  }

  Expr value_of(const Expr& thread, const Expr& vector, const Expr& lane) const {
    return (vector * threads_across + column_of(thread)) * value_lanes_ + lane;
  }

  // Copies the values of `count` keys.
  Statement fetch_values(int tile, const Expr& first_key, int64_t count) const {
    const int64_t vectors = threads_across * own_values_ / quad;
    const int64_t keys_at_once = workgroup_threads / vectors;
    return threads([&](const Expr& thread) {
      return Block{unrolled("rows", count / keys_at_once, [&](const Expr& some) {
        const Expr row = some * keys_at_once + sym::floor_div(thread, vectors);
        const Expr vector = sym::mod(thread, vectors);
        return Block{lanes(quad, [&](const Expr& lane) {
          const Scalar value = block_.value(first_key + row, vector_start(vector, values_) + lane);
          return Block{kernel::store(tile, quad * (row * vectors + vector) + lane, value)};
        })};
      })};
    });
  }

  // The second product, for the first `count` keys of a block.
  Block add_values(const Expr& first_key, const Expr& count) {
    const int weights = add_buffer("weights", MemorySpace::workgroup);
    const int value_tile = add_buffer("values", MemorySpace::workgroup);
    const int64_t width = threads_across * own_values_;
    const int64_t keys_per_iteration = std::min(tile_steps, most_staged_values / width);
    const Statement share = threads([&](const Expr& thread) {
      return Block{unrolled("key", quad, [&](const Expr& own) {
        return Block{lanes(quad, [&](const Expr& query) {
          const Expr index = key_of(column_of(thread), own) * query_pitch + first_query(thread);
          return Block{kernel::store(weights, index + query, at(scores_, quad * query + own))};
        })};
      })};
    });
    const auto multiply = [&](const Expr& thread, const Expr& key, const Expr& row) {
      return own_queries([&](const Expr& query) {
        return Block{unrolled("vector", value_vectors_, [&](const Expr& vector) {
          return Block{lanes(value_lanes_, [&](const Expr& lane) {
            const Scalar term = at(weights, key * query_pitch + first_query(thread) + query) *
                                at(value_tile, row * width + value_of(thread, vector, lane));
            return Block{kernel::store(sums_, query * own_values_ + vector * value_lanes_ + lane,
                                       term, Reducer::sum)};
          })};
        })};
      });
    };
    const Body iteration_of_keys = [&](const Expr& iteration) {
      const Expr first = iteration * keys_per_iteration;
      return Block{kernel::allocate(value_tile, keys_per_iteration * width),
                   fetch_values(value_tile, first_key + first, keys_per_iteration),
                   threads([&](const Expr& thread) {
                     return Block{steps(keys_per_iteration, [&](const Expr& row) {
                       return Block{multiply(thread, first + row, row)};
                     })};
                   })};
    };
    return {kernel::allocate(weights, block_keys * query_pitch), share,
            loop(LoopKind::serial, "keys", sym::ceil_div(count, keys_per_iteration),
                 iteration_of_keys)};
  }

  Statement store_results() const {
    return threads([&](const Expr& thread) {
      return Block{own_queries([&](const Expr& query) {
        return Block{unrolled("vector", value_vectors_, [&](const Expr& vector) {
          const Expr row = first_query(thread) + query;
          const Statement store = lanes(value_lanes_, [&](const Expr& lane) {
            return Block{block_.store(row, value_of(thread, vector, lane),
                                      at(sums_, query * own_values_ + vector * value_lanes_ + lane),
                                      at(totals_, query))};
          });
          const Expr exists =
              sym::min(block_.queries_left() - 1 - row, values_ - 1 - value_of(thread, vector, 0));
          return Block{kernel::branch(exists, {store})};
        })};
      })};
    });
  }

  const QueryBlock& block_;
  kernel::Kernel& kernel_;
  int64_t features_;
  int64_t values_;
  // A thread has vectors of values, 16 vectors apart.
  int64_t value_lanes_;
  int64_t value_vectors_;
  int64_t own_values_;

  int parts_ = 0;
  // For each of a thread's queries: the greatest score so far, and relative to that the total of
  // its own keys' weights, the weighted sums of its values, and the scores of a block.
  int greatest_ = 0;
  int totals_ = 0;
  int sums_ = 0;
  int scores_ = 0;
};

}  // namespace

kernel::Kernel write_attention(const Attention& attention) {
  kernel::Kernel kernel{
      .name = "kernel", .buffers = QueryBlock::arguments(attention), .threads = workgroup_threads};
  const Expr blocks = QueryBlock::count(attention, block_queries);
  kernel.body = {loop(LoopKind::task, "task", blocks, [&](const Expr& task) {
    const QueryBlock block(attention, block_queries, task);
    return Writer(attention, block, kernel).write();
  })};
  kernel::pipeline_loops(kernel, {"attention.features", "attention.keys"});
  return kernel;
}

}  // namespace anyshape::schedule::gpu
